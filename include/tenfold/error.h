// The exceptions that Tenfold's C++ API throws. Each message is one line that names the cause.
#pragma once

#include <stdexcept>

namespace tenfold {

/// The base of every failure.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A model, formula, schedule, option or artifact is malformed.
struct InvalidModel : Error {
  using Error::Error;
};

/// The arguments of a call don't fit the model. The model stays usable.
struct InvalidInput : Error {
  using Error::Error;
};

/// The request is valid, but Tenfold or this machine doesn't implement it.
struct Unsupported : Error {
  using Error::Error;
};

/// A bug in Tenfold.
struct InternalError : Error {
  using Error::Error;
};

}  // namespace tenfold

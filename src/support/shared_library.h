// A library that is opened at run time, so that everything builds and runs without it and without its headers.
#pragma once

#include <dlfcn.h>
#include <tenfold/error.h>

#include <string>

namespace tenfold {

/// It is never closed: drivers keep threads of their own.
class SharedLibrary {
 public:
  struct Symbol {
    const char* name;
    void* address;
  };

  /// If it can't be opened, the error is `missing` and the system's reason.
  SharedLibrary(std::string name, const std::string& missing)
      : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Unsupported(missing + " (" + dlerror() + ")");
  }

  /// From now on, a function that the process already has comes first, as it would if the library were linked.
  SharedLibrary preferring_preloaded() && {
    is_linked_ = true;
    return std::move(*this);
  }

  Symbol operator[](const char* symbol) const {
    void* address = is_linked_ ? dlsym(RTLD_DEFAULT, symbol) : nullptr;
    if (address == nullptr) address = dlsym(handle_, symbol);
    if (address == nullptr) throw Unsupported(name_ + " is too old: it lacks " + symbol);
    return {symbol, address};
  }

 private:
  std::string name_;
  void* handle_;
  bool is_linked_ = false;
};

/// A library's function that returns a status, which is 0 for success. `fail` throws the error for any other.
template <void (*fail)(const char* function, int status), class... Parameters>
struct Checked {
  SharedLibrary::Symbol symbol;

  int status(Parameters... arguments) const {
    return reinterpret_cast<int (*)(Parameters...)>(symbol.address)(arguments...);
  }
  void operator()(Parameters... arguments) const {
    if (const int result = status(arguments...)) fail(symbol.name, result);
  }
};

}  // namespace tenfold

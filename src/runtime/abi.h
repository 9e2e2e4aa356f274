// The contract between compiled code and the runtime. Stored artifacts depend on it, so it only ever grows at the end.
#pragma once

#include <cstdint>

namespace tenfold::abi {

struct Call;

/// Runs tasks [begin, end) of a kernel. `scratch` belongs to the calling thread.
using Kernel = void (*)(Call* call, const int64_t* arguments, int64_t begin, int64_t end, void* scratch);

/// One run of one kernel. Its tasks are independent, and their results don't depend on which thread runs them.
struct Launch {
  Kernel kernel;
  const int64_t* arguments;
  int64_t tasks;          ///< May be 0.
  int64_t scratch_bytes;  ///< For each thread.
  int64_t flops;          ///< With `bytes`, tells whether more threads pay, and feeds the profile.
  int64_t bytes;
  int64_t step;    ///< The row of the profile that this launch counts towards.
  int64_t number;  ///< Of the kernel. A GPU goes by that, and its tasks are blocks; `kernel` is then null.
};

/// What compiled code may ask of the runtime. All memory is aligned to `alignment`, except a caller's own output
/// buffer, and is non-null even when empty. A function that returns null or non-zero has recorded why, and the entry
/// function then returns at once.
struct Host {
  /// Returns when all tasks are done: non-zero if the call has failed.
  int64_t (*launch)(Call* call, const Launch* launch);
  /// Memory that lives until the call ends. A size that overflowed arrives as INT64_MAX.
  void* (*allocate)(Call* call, int64_t bytes);
  /// The dense, row-major buffer of an output, whose rank and type the signature gives.
  void* (*allocate_output)(Call* call, int64_t output, const int64_t* shape);
  /// Fails the call as invalid input, from any thread; the first message stays. In `message`, each "{}" stands for the
  /// next of `values`, and "{{" and "}}" for a brace.
  void (*fail)(Call* call, const char* message, const int64_t* values);
  /// The call's block of that number, with at least `bytes`. It may move, but keeps what this call wrote to it.
  void* (*grow)(Call* call, int64_t block, int64_t bytes);
  /// A new non-negative random number.
  int64_t (*random_bits)(Call* call);
  /// With a GPU, all memory but the inputs' shapes is the device's. This waits for the kernels so far, and gives a copy
  /// of an element, which is valid until the next one. A null element is 0.
  const void* (*read)(Call* call, const void* element, int64_t bytes);
};

/// A dense, row-major input. The runtime has checked its type and shape against the signature.
struct Input {
  const void* data;
  const int64_t* shape;
};

/// One call of a model. The runtime keeps its own state behind these fields.
struct Call {
  const Host* host;
  const void* weights;
  const Input* inputs;
  int64_t threads;
};

/// The one symbol that compiled code exports.
using Entry = void (*)(Call* call);
inline constexpr const char* entry_name = "tenfold_main";

inline constexpr int64_t alignment = 64;

}  // namespace tenfold::abi

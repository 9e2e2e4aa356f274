// What differs between the languages of the C family in which kernels can be printed.
#pragma once

#include <string>
#include <string_view>

#include "loops/statement.h"

namespace tenfold::source {

/// Patterns are filled in by {fmt}, with the named fields that each lists.
struct Dialect {
  /// Of a bool, integer, float32 or float64.
  std::string (*type)(DType dtype);
  /// The library's function for a float type, given its name for float64.
  std::string (*math)(std::string_view function, DType dtype);
  /// If so, an index whose bounds allow it has 32 bits, a multiply-add is always fused, and a stored bool is a byte.
  bool is_gpu = false;

  std::string_view helper;           ///< Precedes the definition of a small function.
  std::string_view bitcast;          ///< The body of a function that returns the bits of the {F} `a` as a {T}.
  std::string_view pointer;          ///< A pointer to {T}, for an array that a kernel gets or that lies in scratch.
  std::string_view kernel;           ///< The head of a kernel: {name}, and {parameters}, each after a comma.
  std::string_view task;             ///< The number of the task, within a kernel.
  std::string_view scratch;          ///< The address of the thread's own bytes, within a kernel.
  std::string_view unroll;           ///< The line before a loop that is to be unrolled {count} times.
  std::string_view prefetch;         ///< An expression that fetches element {index} of {array}, or ignores it.
  std::string_view fail;             ///< A statement that ends the call. {arguments} are as for printf.
  std::string_view integer_format;   ///< What stands for a `long long` in those.
  std::string_view end_of_function;  ///< The last statement of a function that succeeds.
};

/// Of a Dialect's fields, it leaves empty those from `kernel` to `scratch`, and from `prefetch` on.
struct GpuDialect : Dialect {
  std::string_view head;            ///< Of a kernel: {name}, {parameters}, and the {threads} of a block.
  std::string_view array;           ///< The parameters for an array {name} of {T}.
  std::string_view find_array;      ///< The statement, if any, that makes {name} point to its first element.
  bool lists_parameters;            ///< Whether a kernel with many takes them as runtime/device_code.h says.
  std::string_view block, thread;   ///< Their numbers.
  std::string_view shared;          ///< Declares {name}, {count} of {T}, at the byte {offset} of the block's memory.
  std::string_view shared_pointer;  ///< A pointer to {T} there.
  std::string_view barrier;
  std::string_view shuffle;  ///< The {value} that another {thread} of the warp has. Empty if there are no warps.
  std::string_view claim;    ///< Sets the int at {flag} to 1, atomically, and says whether it was 0.
};

}  // namespace tenfold::source

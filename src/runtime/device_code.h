// What an artifact holds for a GPU. Its ELF then has only the entry function, which launches these kernels by number.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenfold {

struct DeviceKernel {
  std::string name;
  int64_t threads = 1;  ///< Of a block.
  int64_t shared_bytes = 0;
  std::vector<int64_t> parameters;  ///< The bytes of each scalar, or 0 for an array.
  /// Non-zero if the last two parameters are the runtime's: the failure record, and whose turn it is among its flags.
  int64_t watches = 0;
};

/// OpenCL promises a kernel 1,024 bytes of arguments, and an array takes 16: its buffer and its offset. A kernel with
/// more parameters than fit takes a buffer with a word for each, and then a fixed number of buffers. An array's word is
/// the position of its buffer among those, above its offset.
namespace listed {
inline constexpr size_t above_parameters = 64, buffers = 96;
inline constexpr int offset_bits = 48;
}  // namespace listed

/// A call's failure record is two int32 flags, and then int64s: the number of a message, and the values that it shows.
/// Launches read the flags in turn, and set the other one if they fail or find theirs set. So none reads what it
/// writes.
struct DeviceCode {
  std::string api;     ///< "opencl" or "cuda"; empty if the kernels run on the CPU.
  std::string text;    ///< OpenCL C, or PTX.
  std::string binary;  ///< A cubin.
  std::vector<DeviceKernel> kernels;
  std::vector<std::string> messages;  ///< Of the kernels' checks, as for `abi::Host::fail`.
  int64_t failure_words = 2;
};

}  // namespace tenfold

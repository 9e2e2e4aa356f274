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
  /// Non-zero if the last two parameters are the runtime's: the failure record, and the launch's number, from 1.
  int64_t watches = 0;
};

/// A call's failure record is int64 words: the number of the launch that failed first or else 0, the number of the
/// message, and the values that the message shows.
struct DeviceCode {
  std::string api;     ///< "opencl" or "cuda"; empty if the kernels run on the CPU.
  std::string text;    ///< OpenCL C, or PTX.
  std::string binary;  ///< A cubin.
  std::vector<DeviceKernel> kernels;
  std::vector<std::string> messages;  ///< Of the kernels' checks, as for `abi::Host::fail`.
  int64_t failure_words = 2;
};

}  // namespace tenfold

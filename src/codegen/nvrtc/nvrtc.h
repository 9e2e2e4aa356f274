// CUDA source to machine code through NVRTC, which is opened at run time and needs no GPU or driver.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenfold::nvrtc {

struct Compiled {
  std::string ptx, cubin;
  std::string log;  ///< The assembler's report on each kernel: its registers, and what it spills.
};

/// The GPUs that code is for.
enum class Reach : uint8_t {
  AllLater,       ///< A cubin for the compiler's generation, and PTX for later ones.
  OwnGeneration,  ///< Both may use the instructions that only that generation has.
  OnlyLater,      ///< Just the PTX.
};

class Compiler {
 public:
  /// Takes the system's NVRTC, or else that of NVIDIA's wheel, in one of `package_folders` or beside this package.
  /// Of several, it prefers one that knows the GPU and whose code this machine's driver loads.
  /// `capability` is as in 90 for sm_90.
  Compiler(std::vector<std::string> package_folders, int capability);

  /// As in 1302 for 13.2.
  int version() const;
  /// Fails, and says what to install, if this machine's driver is too old for it.
  void require_that_driver_loads() const;
  Compiled compile(const std::string& source, Reach reach) const;

 private:
  std::string path_;
  int capability_;
};

}  // namespace tenfold::nvrtc

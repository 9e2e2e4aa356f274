// CUDA source to machine code through NVRTC, which is opened at run time and needs no GPU or driver.
#pragma once

#include <string>
#include <vector>

namespace tenfold::nvrtc {

struct Compiled {
  std::string ptx, cubin;
  std::string log;  ///< The assembler's report on each kernel: its registers, and what it spills.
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
  Compiled compile(const std::string& source) const;

 private:
  std::string path_;
  int capability_;
};

}  // namespace tenfold::nvrtc

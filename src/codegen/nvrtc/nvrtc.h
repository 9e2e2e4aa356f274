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
  explicit Compiler(std::vector<std::string> package_folders);

  /// As in 1302 for 13.2.
  int version() const;
  /// `capability` is as in 90 for sm_90.
  Compiled compile(const std::string& source, int capability) const;

 private:
  std::string path_;
};

}  // namespace tenfold::nvrtc

#include "codegen/nvrtc/nvrtc.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <memory>

#include "support/fail.h"
#include "support/lists.h"
#include "support/shared_library.h"

namespace tenfold::nvrtc {
namespace {

[[noreturn]] void fail_call(const char* function, int status) {
  fail<Unsupported>("NVRTC's {} failed with error {}", function, status);
}

template <class... Parameters>
using Function = Checked<fail_call, Parameters...>;

struct Api {
  explicit Api(const std::string& path) : library(path, "cannot open NVRTC") {}

  SharedLibrary library;
  Function<int*, int*> version{library["nvrtcVersion"]};
  Function<int*> count_architectures{library["nvrtcGetNumSupportedArchs"]},
      architectures{library["nvrtcGetSupportedArchs"]};
  Function<void**, const char*, const char*, int, const char**, const char**> create{library["nvrtcCreateProgram"]};
  Function<void*, int, const char* const*> compile{library["nvrtcCompileProgram"]};
  Function<void**> destroy{library["nvrtcDestroyProgram"]};
  Function<void*, size_t*> log_size{library["nvrtcGetProgramLogSize"]}, ptx_size{library["nvrtcGetPTXSize"]},
      cubin_size{library["nvrtcGetCUBINSize"]};
  Function<void*, char*> log{library["nvrtcGetProgramLog"]}, ptx{library["nvrtcGetPTX"]},
      cubin{library["nvrtcGetCUBIN"]};
};

/// In a wheel, this library lies in a package's folder.
std::string own_package_folder() {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&own_package_folder), &own);
  return std::filesystem::path(own.dli_fname).parent_path().parent_path();
}

}  // namespace

Compiler::Compiler(std::vector<std::string> package_folders) {
  std::vector<std::string> candidates = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  for (const std::string& folder : joined(std::move(package_folders), {own_package_folder()})) {
    for (const char* place : {"cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"})
      candidates.push_back(fmt::format("{}/nvidia/{}", folder, place));
  }
  const auto opens = [](const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr; };
  const auto found = std::ranges::find_if(candidates, opens);
  if (found == candidates.end()) {
    fail<Unsupported>(
        "NVRTC is not installed, and compiling for CUDA needs it: `pip install nvidia-cuda-nvrtc`, or put the CUDA "
        "toolkit's libnvrtc.so on the library path");
  }
  path_ = *found;
}

int Compiler::version() const {
  int major = 0, minor = 0;
  Api(path_).version(&major, &minor);
  return 100 * major + minor;
}

Compiled Compiler::compile(const std::string& source, int capability) const {
  const Api api(path_);
  int count = 0;
  api.count_architectures(&count);
  std::vector<int> known(count);
  api.architectures(known.data());
  if (!contains(known, capability)) {
    fail<Unsupported>("NVRTC {}.{} cannot compile for cuda-sm{}: it knows cuda-sm{}", version() / 100, version() % 100,
                      capability, fmt::join(known, ", cuda-sm"));
  }

  void* program = nullptr;
  api.create(&program, source.c_str(), "tenfold.cu", 0, nullptr, nullptr);
  const auto destroy = [&](void** made) { api.destroy.status(made); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  const auto bytes = [&](const auto& measure, const auto& get) {
    size_t size = 0;
    measure(program, &size);
    std::string content(size, '\0');
    get(program, content.data());
    return content;
  };
  const auto text = [&](const auto& measure, const auto& get) { return std::string(bytes(measure, get).c_str()); };

  // Division, roots and denormals follow IEEE unless asked not to. Contraction is the one liberty to turn off.
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  std::vector options = {architecture.c_str(), "--fmad=false", "--disable-warnings", "--ptxas-options=-v"};
  // Tenfold has its own cache, and NVRTC's would start the driver, which a process can't use after a fork.
  if (version() >= 1209) options.push_back("--no-cache");
  if (api.compile.status(program, static_cast<int>(options.size()), options.data()) != 0)
    fail<Unsupported>("NVRTC cannot compile the kernels: {:?}", text(api.log_size, api.log).substr(0, 1000));
  return {text(api.ptx_size, api.ptx), bytes(api.cubin_size, api.cubin), text(api.log_size, api.log)};
}

}  // namespace tenfold::nvrtc

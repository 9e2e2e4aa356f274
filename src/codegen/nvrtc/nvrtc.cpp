#include "codegen/nvrtc/nvrtc.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <memory>

#include "support/fail.h"
#include "support/fork.h"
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

  int version() const {
    int major = 0, minor = 0;
    get_version(&major, &minor);
    return 100 * major + minor;
  }

  std::vector<int> architectures() const {
    int count = 0;
    count_architectures(&count);
    std::vector<int> known(count);
    list_architectures(known.data());
    return known;
  }

  SharedLibrary library;
  Function<int*, int*> get_version{library["nvrtcVersion"]};
  Function<int*> count_architectures{library["nvrtcGetNumSupportedArchs"]},
      list_architectures{library["nvrtcGetSupportedArchs"]};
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

std::vector<std::string> places_to_look(std::vector<std::string> package_folders) {
  std::vector<std::string> places = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  for (const std::string& folder : joined(std::move(package_folders), {own_package_folder()})) {
    for (const char* place : {"cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"})
      places.push_back(fmt::format("{}/nvidia/{}", folder, place));
  }
  return places;
}

/// The CUDA that the driver is for, as in 12 for 12.8, or 0 if there is no driver. Asking does not start it.
int driver_major() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto ask = reinterpret_cast<int (*)(int*)>(driver != nullptr ? dlsym(driver, "cuDriverGetVersion") : nullptr);
  int version = 0;
  return ask != nullptr && ask(&version) == 0 ? version / 1000 : 0;
}

/// A driver loads the cubins of each NVRTC up to its own major version.
bool fits_driver(const Api& api) { return driver_major() == 0 || api.version() / 100 <= driver_major(); }

std::string how_to_install() {
  return fmt::format("`pip install 'tenfold[cuda{}]'`, or put that CUDA toolkit's libnvrtc.so on the library path",
                     driver_major() == 12 ? 12 : 13);
}

}  // namespace

Compiler::Compiler(std::vector<std::string> package_folders, int capability) : capability_(capability) {
  std::string cause;
  for (const std::string& path : places_to_look(std::move(package_folders))) {
    if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
      if (cause.empty() || std::filesystem::exists(path)) cause = dlerror();
      continue;
    }
    const Api api(path);
    const bool knows_gpu = contains(api.architectures(), capability);
    if (path_.empty() || knows_gpu) path_ = path;
    if (knows_gpu && fits_driver(api)) return;
  }
  if (path_.empty())
    fail<Unsupported>("NVRTC is not installed ({}), and compiling for CUDA needs it: {}", cause, how_to_install());
}

int Compiler::version() const { return Api(path_).version(); }

void Compiler::require_that_driver_loads() const {
  if (fits_driver(Api(path_))) return;
  fail<Unsupported>("the NVIDIA driver is for CUDA {}, and cannot load the code of NVRTC {}: {}", driver_major(),
                    version() / 100, how_to_install());
}

Compiled Compiler::compile(const std::string& source) const {
  const ForkDelay in_nvrtc;
  const Api api(path_);
  if (const std::vector<int> known = api.architectures(); !contains(known, capability_)) {
    fail<Unsupported>("NVRTC {}.{} cannot compile for cuda-sm{}: it knows cuda-sm{}", version() / 100, version() % 100,
                      capability_, fmt::join(known, ", cuda-sm"));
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
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability_);
  std::vector options = {architecture.c_str(), "--fmad=false", "--disable-warnings", "--ptxas-options=-v"};
  // Tenfold has its own cache, and NVRTC's would start the driver, which a process can't use after a fork.
  if (version() >= 1209) options.push_back("--no-cache");
  if (api.compile.status(program, static_cast<int>(options.size()), options.data()) != 0)
    fail<Unsupported>("NVRTC cannot compile the kernels: {:?}", text(api.log_size, api.log).substr(0, 1000));
  return {text(api.ptx_size, api.ptx), bytes(api.cubin_size, api.cubin), text(api.log_size, api.log)};
}

}  // namespace tenfold::nvrtc

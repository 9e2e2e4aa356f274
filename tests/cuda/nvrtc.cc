// Its "cubin" and "PTX" are the source itself, after a line that says which they are, for what GPU and of what
// version.
#include <nvrtc.h>

#include <algorithm>
#include <string>

#include "mock.h"

struct _nvrtcProgram {
  std::string source, capability;

  std::string image(const char* kind) const {
    return kind + (" " + capability) + " " + std::to_string(MOCK_NVRTC) + "\n" + source;
  }
};

namespace {

constexpr int architectures[] = {80, 86, 90, 100};

nvrtcResult give(const std::string& text, char* place) { return strcpy(place, text.c_str()), NVRTC_SUCCESS; }
nvrtcResult give(const std::string& text, size_t* size) { return *size = text.size() + 1, NVRTC_SUCCESS; }

}  // namespace

/// No real one has this minor version, so the compile cache keeps them apart.
nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = MOCK_NVRTC, *minor = 99, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = std::size(architectures), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* list) { return std::ranges::copy(architectures, list), NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
  return *program = new _nvrtcProgram{source, ""}, NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  for (int i = 0; i < count; ++i) {
    const std::string_view option = options[i];
    if (!option.starts_with("--gpu-architecture=")) continue;
    program->capability = std::to_string(atoi(&option[option.find('_') + 1]));
  }
  REQUIRE(!program->capability.empty());
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return give("", size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return give("", log); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return give(program->image("ptx"), size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return give(program->image("ptx"), ptx); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return give(program->image("cubin"), size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return give(program->image("cubin"), cubin); }

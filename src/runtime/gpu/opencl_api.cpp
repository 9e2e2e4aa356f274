#include "runtime/gpu/opencl_api.h"

#include <unistd.h>

#include <map>
#include <mutex>
#include <vector>

#include "runtime/message.h"

namespace tenfold::runtime::opencl {
namespace {

/// For the errors that a correct program can meet.
std::string_view meaning_of(int status) {
  switch (status) {
    case -2: return ": the device is not available";
    case -3: return ": the driver has no compiler";
    case -4: return ": the device is out of memory";
    case -5: return ": the device is out of resources";
    case -6: return ": the host is out of memory";
    case -54:
    case -55: return ": a block has too many threads for this device";
    case -63: return ": the launch is too large for this device";
    default: return "";
  }
}

/// What `list(capacity, place, &count)` gives. The status `none` means that there are none.
std::vector<Handle> all_of(const auto& function, int none, auto... subject) {
  uint32_t count = 0;
  const int status = function.status(subject..., 0, nullptr, &count);
  if (status != 0 && status != none) fail(function.symbol.name, status);
  std::vector<Handle> handles(status == 0 ? count : 0);
  if (!handles.empty()) function(subject..., count, handles.data(), nullptr);
  return handles;
}

Context make_context(int number) {
  const std::vector<Handle> platforms = all_of(api().platforms, platform_not_found);
  if (platforms.empty()) refuse<Unsupported>("no OpenCL driver is installed; PoCL is one that runs on the CPU");
  int count = 0;
  for (const uint64_t type : {device_type_gpu, device_type_accelerator, device_type_cpu}) {
    for (Handle platform : platforms) {
      for (Handle device : all_of(api().devices, device_not_found, platform, type)) {
        const intptr_t properties[] = {context_platform, reinterpret_cast<intptr_t>(platform), 0};
        if (count++ == number) return {device, api().make_context(properties, 1, &device, nullptr, nullptr)};
      }
    }
  }
  refuse<Unsupported>("there is no OpenCL device ", number, ": the drivers have ", count);
}

}  // namespace

void fail(const char* function, int status) {
  refuse<Unsupported>("OpenCL's ", function, " failed with error ", status, meaning_of(status));
}

const Api& api() {
  static const Api& opened = *new Api;  // Models may be unloaded while the process exits.
  return opened;
}

void refuse_if_forked() {
  static const pid_t first_user = getpid();
  if (getpid() != first_user) refuse<Unsupported>("OpenCL cannot be used after a fork; start the process with spawn");
}

const Context& Context::of(int number) {
  refuse_if_forked();
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context>;
  const std::lock_guard lock(mutex);
  if (!contexts.contains(number)) contexts.emplace(number, make_context(number));
  return contexts.at(number);
}

uint64_t Context::property(uint32_t which) const {
  uint64_t value = 0;
  api().device_info(device, which, sizeof value, &value, nullptr);
  return value;
}

std::string Context::name() const {
  return text_of([&](auto... rest) { api().device_info(device, device_name, rest...); });
}

}  // namespace tenfold::runtime::opencl

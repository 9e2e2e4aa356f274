#include "runtime/gpu/cuda_api.h"

#include <map>
#include <mutex>

#include "runtime/message.h"

namespace tenfold::runtime::cuda {

Gpu Gpu::of(int number) {
  const int status = api().initialize.status(0);
  if (status == stub_library) refuse<Unsupported>("the NVIDIA driver is not installed (libcuda.so.1 is only a stub)");
  if (status != 0 && status != no_device) fail(api().initialize.symbol.name, status);
  int count = 0;
  if (status == 0) api().count_devices(&count);
  if (number >= count) refuse<Unsupported>("there is no CUDA device ", number, ": the driver has ", count);

  Gpu gpu{number, 0};
  api().get_device(&gpu.device, number);
  return gpu;
}

int Gpu::attribute(int which) const {
  int value = 0;
  api().device_attribute(&value, which, device);
  return value;
}

std::string describe_error(int status) {
  const char* text = nullptr;
  api().error_text.status(status, &text);
  return concatenate("error ", status, ": ", text != nullptr ? text : "unknown");
}

void fail(const char* function, int status) {
  refuse<Unsupported>("CUDA's ", function, " failed with ", describe_error(status));
}

const Api& api() {
  static const Api& opened = *new Api;  // Models may be unloaded while the process exits.
  return opened;
}

const Context& Context::of(int number) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context>;
  const std::lock_guard lock(mutex);
  if (!contexts.contains(number)) {
    Context context{Gpu::of(number), api(), nullptr};
    api().retain_context(&context.handle, context.device);
    contexts.emplace(number, context);
  }
  return contexts.at(number);
}

void Context::order(Handle earlier, Handle later) const {
  const Current current(*this);
  const Owned reached = make_event(*this);
  driver.record_event(reached.get(), earlier);
  driver.follow_event(later, reached.get(), 0);
}

void Context::free(Address memory) const noexcept {
  const Current current(*this);
  driver.wait_for_context.status();
  driver.free.status(memory);
}

Current::~Current() {
  Handle popped = nullptr;
  if (is_pushed_) driver_.pop_context.status(&popped);
}

void Owned::Destroy::operator()(Handle handle) const {
  const Current current(*context);
  function->status(handle);
}

}  // namespace tenfold::runtime::cuda

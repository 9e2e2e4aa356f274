#include "runtime/program.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "runtime/gpu/device_executor.h"
#include "runtime/message.h"
#include "support/lists.h"

namespace tenfold::runtime {
namespace {

/// What a variant needs and this machine lacks.
std::vector<std::string> lacking(const Variant& variant) {
  if (variant.architecture != host_architecture) return {"an " + variant.architecture + " processor"};
  return filtered(variant.features, [](const std::string& feature) { return !contains(host_features(), feature); });
}

Variant first_that_fits(std::vector<Variant> variants) {
  for (Variant& variant : variants) {
    if (lacking(variant).empty()) return std::move(variant);
  }
  refuse<Unsupported>(
      "the artifact is compiled for ", list_of(variants, [](const Variant& v) { return v.cpu; }), " and needs ",
      list_of(lacking(variants.back())),
      ", which this machine lacks; compile it for a list of targets that has one which this machine supports");
}

}  // namespace

Program::Program(FileContents artifact, int threads)
    : artifact_(std::move(artifact)),
      variant_(first_that_fits(read_variants(artifact_.bytes()))),
      code_(std::exchange(variant_.elf, {})),
      thread_limit_(threads == 0 ? INT_MAX : threads) {
  if (threads < 0) refuse<InvalidModel>("cannot run on ", threads, " threads");
}

Program::~Program() {
  for (const std::atomic<Executor*>& slot : idle_) delete slot.load();
}

void Program::with_executor(auto use) const {
  const auto finish = [this](Executor* executor) { give_back(executor); };
  const std::unique_ptr<Executor, decltype(finish)> executor(borrow(), finish);
  use(*executor);
}

void Program::run(std::span<const tenfold_input> inputs, tenfold_output* outputs, tenfold_step_cost* costs) const {
  with_executor([&](Executor& executor) { executor.run(inputs, outputs, costs); });
}

void Program::step(KvCache& cache, std::span<const tenfold_input> inputs, tenfold_output* outputs,
                   tenfold_step_cost* costs) const {
  with_executor([&](Executor& executor) { executor.step(cache, inputs, outputs, costs); });
}

void Program::run_on_stream(std::span<const tenfold_input> inputs, tenfold_output* outputs, void* stream) const {
  if (variant_.device.api != "cuda")
    refuse<InvalidInput>("only a model for CUDA takes a GPU's memory, and this one is for ", quote(variant_.cpu));
  with_executor(
      [&](Executor& executor) { static_cast<DeviceExecutor&>(executor).run_on_stream(inputs, outputs, stream); });
}

void Program::choose_device(int number) const {
  const std::lock_guard lock(device_mutex_);
  if (number == device_number_) return;
  if (number < 0) refuse<InvalidModel>("there is no device ", number);
  if (variant_.device.api.empty()) refuse<InvalidModel>("the model is for the CPU, so it cannot use device ", number);
  if (resident_ != nullptr) refuse<InvalidModel>("the model is on device ", device_number_, " already");
  device_number_ = number;
}

const Resident* Program::resident() const {
  if (variant_.device.api.empty()) return nullptr;
  const std::lock_guard lock(device_mutex_);
  if (resident_ == nullptr) resident_ = std::make_unique<Resident>(variant_, constants(), device_number_);
  return resident_.get();
}

Executor* Program::borrow() const {
  for (std::atomic<Executor*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    std::unique_ptr<Executor> executor(slot.exchange(nullptr));
    // One from before a fork may be for another number of processors.
    const bool is_on_gpu = !variant_.device.api.empty();
    if (executor != nullptr && (is_on_gpu || executor->thread_limit() == threads())) return executor.release();
  }
  if (const Resident* on_gpu = resident()) return new DeviceExecutor(*on_gpu, code_.entry(), constants());
  return new Executor(variant_.signature, code_.entry(), constants(), threads());
}

void Program::give_back(Executor* executor) const {
  executor->trim();
  for (std::atomic<Executor*>& slot : idle_) {
    Executor* empty = nullptr;
    if (slot.compare_exchange_strong(empty, executor)) return;
  }
  delete executor;
}

}  // namespace tenfold::runtime

#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "runtime/cpu.h"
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

int usable_threads(int requested) {
  if (requested < 0) refuse<InvalidModel>("cannot run on ", requested, " threads");
  return requested == 0 ? available_cpus() : std::min(requested, available_cpus());
}

}  // namespace

Program::Program(MappedFile artifact, int threads)
    : artifact_(std::move(artifact)),
      variant_(first_that_fits(read_variants(artifact_.bytes()))),
      code_(std::exchange(variant_.elf, {})),
      threads_(usable_threads(threads)) {}

Program::~Program() {
  for (const std::atomic<Executor*>& slot : idle_) delete slot.load();
}

void Program::run(std::span<const tenfold_input> inputs, tenfold_output* outputs, tenfold_step_cost* costs) const {
  const auto finish = [this](Executor* executor) { give_back(executor); };
  const std::unique_ptr<Executor, decltype(finish)> executor(borrow(), finish);
  executor->run(inputs, outputs, costs);
}

Executor* Program::borrow() const {
  for (std::atomic<Executor*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    if (Executor* executor = slot.exchange(nullptr)) return executor;
  }
  return new Executor(variant_.signature, code_.entry(), artifact_.data.get() + variant_.weight_offset, threads_);
}

void Program::give_back(Executor* executor) const {
  for (std::atomic<Executor*>& slot : idle_) {
    Executor* empty = nullptr;
    if (slot.compare_exchange_strong(empty, executor)) return;
  }
  delete executor;
}

}  // namespace tenfold::runtime

// A schedule as text: for each stage, its place, layout and loops.
#include "expr/print.h"

#include "schedule/schedule.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

std::string describe(const Layout& layout) {
  const auto dimension = [](const Layout::Dimension& d) {
    return fmt::format("{}{}{}", d.axis, d.divisor > 1 ? fmt::format("/{}", d.divisor) : "",
                       d.size > 0 ? fmt::format("%{}", d.size) : "");
  };
  const std::string margins = layout.fill.defined() ? fmt::format(" with margins of {}", layout.fill) : "";
  return fmt::format("[{}]{}", fmt::join(mapped(layout.dimensions, dimension), ", "), margins);
}

std::string describe(const Loop& loop) {
  const std::string kind = loop.kind == LoopKind::Serial ? "" : loop.mode() + " ";
  const std::string buffers = loop.buffers > 1 ? fmt::format(" in {} buffers", loop.buffers) : "";
  return fmt::format("{}{} < {}{}", kind, loop.axis, loop.axis.extent(), buffers);
}

std::string place_of(const Stage& stage) {
  if (stage.folded) return "folded";
  if (stage.host != nullptr) return fmt::format("epilogue of #{}", stage.host->order);
  return stage.consumer != nullptr ? fmt::format("at {} of #{}", stage.level, stage.consumer->order) : "kernel";
}

}  // namespace

std::string to_string(Schedule& schedule) {
  std::string text;
  for (const Stage* stage : schedule.stages()) {
    text += fmt::format("#{} {}: {}{}, {}, layout {}\n", stage->order, stage->name, stage->outputs[0].dtype(),
                        to_string(stage->shape()), place_of(*stage), describe(stage->layout));
    if (stage->formula() != nullptr) text += fmt::format("    {}\n", to_string(stage->formula()->values));
    for (const auto& body : stage->bodies) text += fmt::format("{{\n{}}}\n", to_string(*body));
    if (stage->loops.empty()) continue;
    text +=
        fmt::format("    for {}\n", fmt::join(mapped(stage->loops, [](const Loop& l) { return describe(l); }), ", "));
    if (const auto& t = stage->tensorization) text += fmt::format("    on {} from {}\n", t->unit->name, t->depth);
  }
  return text;
}

}  // namespace tenfold

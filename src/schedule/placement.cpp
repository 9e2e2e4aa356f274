// Where stages are computed: inside a reader's loop, or as the epilogue of a producer.
#include <algorithm>

#include "expr/index.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "schedule/inverse.h"
#include "schedule/schedule.h"
#include "support/lists.h"

namespace tenfold {

void Schedule::compute_at(Stage& stage, Stage& consumer, const Expr& loop) {
  formula_of(stage, "move");
  consumer.position_of(loop);
  for (const Stage* part : joined({&stage}, stage.epilogues)) {
    if (part->is_output || part->is_updated) {
      fail("cannot compute '{}' inside '{}': all of '{}' must be stored; use cache_write, and move the new stage",
           stage.name, consumer.name, part->name);
    }
  }
  if (stage.host != nullptr)
    fail("cannot move '{}': it is an epilogue; move its host, '{}'", stage.name, stage.host->name);
  for (const Stage* outer = &consumer.loop_owner(); outer != nullptr; outer = outer->consumer) {
    if (outer == &stage) fail("cannot compute '{}' inside itself; choose a loop of a reader", stage.name);
  }
  stage.consumer = &consumer;
  stage.level = loop;
}

bool Schedule::try_hoist(Stage& stage, const Stage& earlier) {
  constexpr size_t most_moved = 8;
  const auto is_measured_later = [&](const auto& measure) { return measure.second->order > earlier.order; };
  if (std::ranges::any_of(measures_, is_measured_later)) return false;
  std::vector<Stage*> moved = {&stage};
  for (size_t i = 0; i < moved.size(); ++i) {
    const Stage& next = *moved[i];
    if (&next == &earlier || i == most_moved || !next.is_map() || !next.is_root() || !next.epilogues.empty())
      return false;
    for (Stage* source : producers(next)) {
      if (source->order >= earlier.order) add_unique(moved, source);
    }
  }
  std::ranges::sort(moved, {}, &Stage::order);
  for (const Stage* next : moved)
    stages_.splice(places_.at(&earlier.outputs[0].node()), stages_, places_.at(&next->outputs[0].node()));
  stages();
  return true;
}

void Schedule::epilogue(Stage& stage, Stage& host) {
  stages();
  if (const auto reason = try_epilogue(stage, host)) {
    fail("cannot make '{}' an epilogue of '{}': {}; use compute_at or inline", stage.name, host.name, *reason);
  }
}

std::optional<std::string> Schedule::try_epilogue(Stage& stage, Stage& given_host) {
  Stage& host = given_host.loop_owner();
  if (!stage.is_map() || host.formula() == nullptr) return "both must be formulas, and an epilogue cannot reduce";
  if (!stage.is_root() || !stage.epilogues.empty()) return "it already has a place";
  if (host.consumer != nullptr && (stage.is_output || stage.is_updated)) return "it must be stored whole";

  // The element of the host that each read of the host, or of one of its epilogues, comes from.
  std::vector<Index> sources;
  for (const Stage* source : producers(stage)) {
    if (&source->loop_owner() != &host) {
      if (source->loop_owner().order > host.order)
        return fmt::format("it also reads '{}', which is computed later", source->name);
      continue;
    }
    for (const Expr& element : stage.loads_of(*source)) {
      if (!proven(in_bounds(element->args, source->shape()))) return "it may read outside the host";
      add_unique(sources,
                 source->host ? Rewriter(pair_up(source->axes(), element->args))(source->host_index) : element->args);
    }
  }
  if (sources.size() != 1) return "it must read exactly one element of the host for each of its own";
  const Exprs used = find_all(joined(stage.expressions(), stage.shape()), Op::Var);
  for (const auto& [symbol, measured] : measures_) {
    if (measured->order > host.order && contains(used, symbol)) return "it uses a size that is measured later";
  }
  const auto inverse = invert(sources[0], stage.axes(), host.axes());
  if (!inverse) return fmt::format("its index {} cannot be inverted", to_string(sources[0]));

  stage.host = &host;
  stage.host_index = sources[0];
  stage.index_in_host = inverse->index;
  stage.reads_host = inverse->exists;
  stage.loops.clear();
  host.epilogues.push_back(&stage);
  return std::nullopt;
}

}  // namespace tenfold

#include "plan/in_place.h"

#include <algorithm>

#include "plan/access.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Whether the stage only rearranges, scales or converts `tensor`, and so would be a copy of it.
bool is_view(const Schedule& schedule, const Stage& stage, const Tensor& tensor) {
  constexpr int64_t cheap = 3;
  const auto is_small = [&](const Tensor& input) { return input == tensor || input.size().is(1); };
  const auto takes_formulas = [](const Stage* reader) { return reader->formula() != nullptr && !reader->pinned; };
  return stage.is_map() && !stage.pinned && !stage.is_output && !stage.is_updated && !stage.may_fail() &&
         std::ranges::all_of(stage.inputs, is_small) && instruction_count(stage.formula()->values) <= cheap &&
         std::ranges::all_of(schedule.readers(stage), takes_formulas);
}

}  // namespace

void keep_in_place(Schedule& schedule, const Tensor& output) {
  Stage* given = &schedule[output];
  while (const auto* scatter = std::get_if<Scatter>(&given->definition)) given = &schedule[scatter->data];
  ensure(given->is_updated && !given->is_cache, "scatters update a kept output without a copy");
  given->is_given = given->pinned = true;

  for (bool has_inlined = true; std::exchange(has_inlined, false); schedule.prune()) {
    for (Stage* reader : schedule.readers(schedule[output])) {
      if (!is_view(schedule, *reader, output)) continue;
      schedule.inline_stage(*reader);
      has_inlined = true;
    }
  }
  for (Stage* reader : schedule.readers(schedule[output])) reader->read_in_place.push_back(output);
}

}  // namespace tenfold

#include "schedule/bounds.h"

#include "expr/index.h"
#include "expr/interval.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using Box = std::vector<Interval>;

Range range_between(const Expr& low, const Expr& high) { return {low, high - low + 1}; }

class BoundsInference {
 public:
  BoundsInference(const std::vector<const Stage*>& inside, const Exprs& scope) : scope_(scope) {
    for (const Stage* stage : inside) {
      for (const Tensor& output : stage->outputs) producers_[output.array()] = stage;
    }
  }

  /// Notes all that `reader` reads while its axes take the values `spans`.
  void add_reads(const Stage& reader, const Substitution& spans) {
    Rewriter at(spans);
    for (const Expr& element : reader.loads()) {
      if (producers_.contains(element->array)) add_read(*producers_[element->array], at(element->args));
    }
  }

  Need need_of(const Stage& stage) const {
    const auto found = boxes_.find(&stage);
    Need need;
    for (size_t d = 0; d < stage.shape().size(); ++d) {
      const auto [low, high] = found == boxes_.end() ? Interval{0, -1} : found->second[d];
      const auto& [before, after] = stage.layout.margins[d];
      const Expr last = stage.shape()[d] - 1;
      need.read.push_back(range_between(maximum(low, -before), minimum(high, last + after)));
      need.computed.push_back(range_between(maximum(low, 0), minimum(high, last)));
    }
    return need;
  }

 private:
  void add_read(const Stage& stage, const Index& index) {
    const auto runs = [&](const Expr& var) { return var->estimate == 0 && !contains(scope_, var); };
    Box read;
    for (size_t d = 0; d < index.size(); ++d) {
      const auto& [before, after] = stage.layout.margins[d];
      read.push_back(interval_of(index[d], runs).value_or(Interval{-before, stage.shape()[d] - 1 + after}));
    }
    Box& box = boxes_.try_emplace(&stage, read).first->second;
    for (size_t d = 0; d < box.size(); ++d)
      box[d] = {minimum(box[d].low, read[d].low), maximum(box[d].high, read[d].high)};
  }

  const Exprs& scope_;
  std::unordered_map<ArrayRef, const Stage*> producers_;
  std::unordered_map<const Stage*, Box> boxes_;
};

}  // namespace

std::unordered_map<const Stage*, Need> infer_needs(const Stage& consumer, const Substitution& spans,
                                                   const std::vector<const Stage*>& inside, const Exprs& scope) {
  BoundsInference inference(inside, scope);
  inference.add_reads(consumer, spans);
  for (const Stage* epilogue : consumer.epilogues) {
    inference.add_reads(*epilogue, pair_up(epilogue->axes(), Rewriter(spans)(epilogue->index_in_host)));
  }

  std::unordered_map<const Stage*, Need> needs;
  for (const Stage* stage : inside) {
    const Need& need = needs[stage] = inference.need_of(*stage);
    const Index point = mapped(need.computed, [](const Range& range) { return range.low + axis(range.count); });
    inference.add_reads(*stage, pair_up(stage->axes(), point));
  }
  return needs;
}

Expr capacity_for(const Expr& count, const Expr& limit) {
  // A count such as min(o + 8, n) - max(o, 0) is small only because its ends move together, so try each end alone.
  Expr best = limit;
  const auto consider = [&](const auto& self, const Expr& candidate, int depth) -> void {
    const auto range = interval_of(candidate, [](const Expr& var) { return var->estimate == 0; });
    if (range && (proven(range->high <= best) || (range->high.op() == Op::Const && !proven(best <= range->high))))
      best = range->high;
    for (const Expr& part : depth > 0 ? subexpressions({candidate}) : Exprs()) {
      const auto linear = part.op() == Op::Min || part.op() == Op::Max ? linear_in(candidate, part) : std::nullopt;
      if (!linear || linear->stride.is(0) ||
          (part.op() == Op::Min ? linear->stride->low < 0 : linear->stride->high > 0))
        continue;
      for (const Expr& side : part->args) self(self, linear->stride * side + linear->offset, depth - 1);
      return;
    }
  };
  consider(consider, count, 6);
  return maximum(best, 0);
}

}  // namespace tenfold

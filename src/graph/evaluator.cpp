#include "graph/evaluator.h"

#include <fmt/args.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "support/lists.h"

namespace tenfold {

Evaluator::Register Evaluator::append(Slot slot) {
  slots_.push_back(std::move(slot));
  return registers_[slots_.back().source] = static_cast<Register>(slots_.size() - 1);
}

Evaluator::Register Evaluator::declare(const Expr& variable) {
  if (const auto known = registers_.find(variable); known != registers_.end()) return known->second;
  changed_at_.push_back(clock_);
  return append({{variable.dtype()}, static_cast<int>(changed_at_.size() - 1), INT64_MAX, variable});
}

Evaluator::Registers Evaluator::declare(const Exprs& variables) {
  return mapped(variables, [&](const Expr& variable) { return declare(variable); });
}

Evaluator::Register Evaluator::add(const Expr& e) {
  if (const auto known = registers_.find(e); known != registers_.end()) return known->second;
  if (e.op() == Op::Const) return append({scalar_of(e), 0, INT64_MAX, e});
  if (e.op() == Op::Var) return append({environment_.variable(e), 0, INT64_MAX, e});

  Slot slot = {.source = e, .args = add(e->args)};
  for (const Register arg : slot.args) slot.level = std::max(slot.level, slots_[arg].level);
  if (e.op() == Op::Load) slot.array = environment_.array(e->array);
  return append(std::move(slot));
}

Evaluator::Registers Evaluator::add(const Exprs& list) {
  return mapped(list, [&](const Expr& e) { return add(e); });
}

Ints Evaluator::integers(const Registers& registers) {
  return mapped(registers, [&](Register r) { return get(r).integer; });
}

int64_t Evaluator::position(const HostArray& array, const Registers& index, const std::string& name) {
  int64_t flat = 0;
  for (size_t d = 0; d < index.size(); ++d) {
    const int64_t i = get(index[d]).integer;
    if (i < 0 || i >= array.shape[d]) {
      fail<InvalidInput>("index {} is out of bounds for '{}', whose shape is {}", integers(index), name, array.shape);
    }
    flat = flat * array.shape[d] + i;
  }
  return flat;
}

void Evaluator::compute(Slot& slot) {
  slot.value = apply(slot);
  slot.computed_at = clock_;
}

Scalar Evaluator::apply(const Slot& slot) {
  const Expr& e = slot.source;
  const Registers& args = slot.args;
  switch (e.op()) {
    case Op::Load: return slot.array->at(position(*slot.array, args, e->array->name));
    case Op::Select: return get(args[get(args[0]).integer ? 1 : 2]);
    case Op::Masked: return get(args[0]).integer ? get(args[1]) : Scalar{e.dtype()};
    case Op::Check:
      if (!get(args[0]).integer) fail_with_details(e->text, integers({args.begin() + 2, args.end()}));
      return get(args[1]);
    case Op::Fma: return evaluate(Op::Fma, e.dtype(), std::array{get(args[0]), get(args[1]), get(args[2])});
    default: break;
  }
  Scalar result = get(args[0]);
  if (args.size() == 1) return evaluate(e.op(), e.dtype(), {&result, 1});
  for (size_t i = 1; i < args.size(); ++i) result = evaluate(e.op(), e.dtype(), std::array{result, get(args[i])});
  return result;
}

void fail_with_details(const std::string& message, const Ints& details) {
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  for (const int64_t detail : details) values.push_back(detail);
  try {
    throw InvalidInput(fmt::vformat(message, values));
  } catch (const fmt::format_error&) {
    throw InvalidInput(message);  // A user's message may have stray braces.
  }
}

}  // namespace tenfold

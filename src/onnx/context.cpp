#include "onnx/context.h"

#include "expr/print.h"
#include "graph/formula.h"
#include "onnx/narrow_sizes.h"
#include "support/lists.h"

namespace tenfold::onnx {

Exprs Context::known(const Tensor& tensor, std::string_view what) {
  const std::optional<Exprs> values = elements(tensor);
  (values ? baked_in : lacking).push_back(tensor);
  if (values) return *values;
  fail<Unsupported>("{} depends on data, but must be at most {} values that follow from constants and dimensions", what,
                    Elements::limit);
}

Exprs Context::fixed(const Tensor& tensor, std::string_view what) {
  const Exprs all = known(tensor, what);
  if (std::ranges::all_of(all, [](const Expr& e) { return e.op() == Op::Const; })) return all;
  fail<Unsupported>("{} must be constant, but is {}", what, to_string(all));
}

Exprs Context::integers(const Tensor& tensor, const std::string& name, bool is_signed) {
  const int64_t count = tensor.size().as_int().value_or(INT64_MAX);
  // Float arithmetic on dimensions gives no index, so what comes of it is measured too.
  const auto is_plain = [](const Expr& e) { return e->is_index || e.op() == Op::Const; };
  if (count > Elements::limit || elements(tensor)) {
    const Exprs values = mapped(known(tensor, fmt::format("input '{}'", name)), as_size);
    if (std::ranges::all_of(values, is_plain)) return values;
  }
  if (const auto earlier = measured.find(tensor); earlier != measured.end()) return earlier->second;

  const auto scalar = [](const Expr& value) { return compute({}, [&](const Index&) { return value; }, "size"); };
  const auto size = [&](const Expr& value) { return measure(scalar(value), name).symbol; };
  Exprs values;
  for (int64_t i = 0; i < count; ++i) {
    const Expr value = cast(DType::Int64, tensor(unflatten_index(i, tensor.shape())));
    if (const std::optional<Exprs> own = elements(scalar(value)); own && is_plain(own->front())) {
      values.push_back(own->front());
    } else if (!is_signed) {
      values.push_back(size(value));
    } else {
      // Dimensions are never negative, so it takes two.
      const Expr place = minimum(maximum(value, -largest_place), largest_place), above = size(maximum(place, 0));
      values.push_back(above - size(maximum(-place, 0)));
    }
  }
  return measured[tensor] = values;
}

}  // namespace tenfold::onnx

#include "ops/constants.h"

#include "graph/elements.h"
#include "graph/formula.h"
#include "graph/host_array.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold::ops {

std::optional<std::vector<double>> constant_values(Tensor x) {
  if (is_storage(x.dtype())) return std::nullopt;
  while (x.node().as<Call>() && x.node().as<Call>()->op->name == "reshape") x = Tensor(x.node().inputs[0]);
  const auto as_real = [](const Scalar& value) { return evaluate(Op::Cast, DType::Float64, {&value, 1}).real; };
  if (x.node().as<Constant>()) {
    const HostArray stored = HostArray::of_constant(x);
    std::vector<double> values(stored.size());
    for (int64_t i = 0; i < stored.size(); ++i) values[i] = as_real(stored.at(i));
    return values;
  }
  const std::optional<Exprs> small = Elements()(x);
  if (!small || std::ranges::any_of(*small, [](const Expr& e) { return e.op() != Op::Const; })) return std::nullopt;
  return mapped(*small, [&](const Expr& e) { return as_real(scalar_of(e)); });
}

std::optional<double> uniform_value(const Tensor& x) {
  const auto values = constant_values(x);
  if (!values || values->empty() || std::ranges::count(*values, values->front()) != std::ssize(*values))
    return std::nullopt;
  return values->front();
}

Tensor collapsed(const Tensor& x) {
  const std::optional<double> value = uniform_value(x);
  return value ? tensor_of(x.dtype(), {}, {*value}) : x;
}

}  // namespace tenfold::ops

#include "ops/pointwise.h"

#include "ops/broadcast.h"
#include "support/lists.h"

namespace tenfold::ops {

Pointwise::Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr))
    : Pointwise(std::move(name), kinds, 1, [formula](const Exprs& v) { return formula(v[0]); }, {}) {}

Pointwise::Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr, Expr), Names parameters)
    : Pointwise(
          std::move(name), kinds, 2, [formula](const Exprs& v) { return formula(v[0], v[1]); }, std::move(parameters)) {
}

Pointwise::Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr, Expr, Expr), Names parameters)
    : Pointwise(
          std::move(name), kinds, 3, [formula](const Exprs& v) { return formula(v[0], v[1], v[2]); },
          std::move(parameters)) {}

Pointwise::Pointwise(std::string name, Kinds kinds, size_t arity, std::function<Expr(const Exprs&)> formula,
                     Names parameters)
    : parameters_(parameters) {
  Expansion only;
  only.expand = [=](const Tensors& operands, const Attributes& attributes, const Target*) {
    const TrustedScope in_bounds;
    require_length(operands.size(), arity - parameters.size(), "the list of operands");
    if (contains(operands, Tensor())) fail("input {} is missing", position(operands, Tensor()));
    require_type(operands, kinds);
    const Shape shape = broadcast_shapes(operands);
    const DType stored = operands[0].dtype(), working = working_type(stored);

    const auto element = [&](const Index& i) {
      Exprs values;
      for (const Tensor& x : operands) values.push_back(cast(working, broadcast_load(x, shape, i)));
      for (const std::string& parameter : parameters) {
        values.push_back(constant(working, attributes.get<double>(parameter)));
      }
      const Expr result = formula(values);
      return result.dtype() == working ? cast(stored, result) : result;
    };
    return Tensors{compute(shape, element, name)};
  };
  op_ = define_operator({std::move(name), {std::move(only)}});
}

Tensor Pointwise::operator()(Tensors operands, const std::vector<double>& parameters) const {
  Attributes attributes;
  for (size_t p = 0; p < parameters.size(); ++p) attributes.emplace(parameters_[p], parameters[p]);
  return call(op_, std::move(operands), std::move(attributes)).front();
}

}  // namespace tenfold::ops

#include "ops/linear_algebra.h"

#include "ops/broadcast.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/contraction_order.h"
#include "ops/data_indices.h"
#include "ops/einsum_equation.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold::ops {

const auto matmul_op = define("matmul", {}, [](const Tensor& a, const Tensor& b, const OptionalTensor& bias) {
  require_type({a, b, bias}, numbers);
  for (const Tensor& x : {a, b}) require_rank_at_least(x, 1, "a factor");
  const Expr &depth = a.dim(-1), &b_depth = b.dim(b.rank() > 1 ? -2 : -1);
  if (depth != b_depth) {
    require(eq(depth, b_depth),
            fmt::format("cannot multiply {} by {}: {{}} and {{}} differ", shown(a.shape()), shown(b.shape())),
            {depth, b_depth});
  }

  const auto batch_of = [](const Tensor& x) { return part(x.shape(), 0, std::max(x.rank() - 2, 0)); };
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(a.dim(-2));
  if (b.rank() > 1) shape.push_back(b.dim(-1));
  if (bias.defined()) require_broadcast(bias.shape(), shape);

  const Tensor left = widened(a), right = widened(b);
  const Expr k = reduce_axis(b_depth.as_int() ? b_depth : depth);
  const auto element = [&](const Index& i) {
    const Index row = a.rank() > 1 ? Index{i[batch.size()], k} : Index{k};
    const Index column = b.rank() > 1 ? Index{k, i.back()} : Index{k};
    const Reduction products = sum(left(joined(broadcast_index(batch_of(a), batch, i), row)) *
                                       right(joined(broadcast_index(batch_of(b), batch, i), column)),
                                   {k});
    return bias.defined() ? products.init(broadcast_load(widened(bias), shape, i)) : products;
  };
  return astype(compute(shape, element, "matmul"), a.dtype());
});
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias) { return matmul_op(a, b, bias); }

namespace {

Tensor unrounded(const Tensor& x, DType dtype) {
  if (x.dtype() != DType::Float32 || !is_half(dtype))
    fail("expected a float32 tensor and a 16-bit float type, not {} and {}", x.dtype(), dtype);
  return compute(x.shape(), [&](const Index& i) { return x(i); });
}

Tensor for_tensor_cores(const Target& target, const Tensor& x, DType dtype) {
  return has_multiply_unit(*target.gpu) ? widened(astype(x, dtype)) : Tensor();
}

}  // namespace

const Builtin half_factor_op("half_factor", {"dtype"}, unrounded, "default", {{"rounded", "gpu", 1, for_tensor_cores}});
Tensor half_factor(const Tensor& x, DType dtype) { return half_factor_op(x, dtype); }

const auto grouped_matmul_op = define(
    "grouped_matmul", {}, [](const Tensor& x, const Tensor& weights, const Tensor& groups, const OptionalTensor& bias) {
      require_type({x, weights, bias}, numbers);
      require_rank(x, 2, "the input");
      const Expr &count = weights.dim(0), &columns = weights.dim(-1), k = reduce_axis(x.dim(1));
      require_shape(weights, {count, x.dim(1), columns}, "the weights");
      require_shape(groups, {x.dim(0), groups.dim(-1)}, "the groups");
      if (bias.defined()) require_shape(bias, {count, columns}, "the bias");
      const DataIndices group(groups, count, Negative::IsAnError, "group");
      const auto element = [&](const Index& i) {
        const Expr g = group({i[0], i[1]});
        const Reduction products = sum(widened(x)(i[0], k) * widened(weights)(g, k, i[2]), {k});
        return bias.defined() ? products.init(widened(bias)(g, i[2])) : products;
      };
      return astype(compute({x.dim(0), groups.dim(1), columns}, element), x.dtype());
    });
Tensor grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& groups, const Tensor& bias) {
  return grouped_matmul_op(x, weights, groups, bias);
}

namespace {

/// A tensor with a label for each axis.
struct Term {
  Tensor tensor;
  Labels labels;
};

/// The size of each label.
Shape label_sizes(const EinsumEquation& equation, const Tensors& operands) {
  Shape sizes(equation.names.size(), 1);
  for (size_t t = 0; t < operands.size(); ++t) {
    const Labels& labels = equation.operands[t];
    for (int d = 0; d < operands[t].rank(); ++d) {
      const Expr& size = operands[t].dim(d);
      const char name = equation.names[labels[d]];
      Expr& known = sizes[labels[d]];
      const bool repeated = position(labels, labels[d]) < d;
      if (name == '.' || (!repeated && (known.is(1) || size.is(1)))) {
        known = broadcast_shapes({known}, {size})[0];
      } else {
        const Expr& other = repeated ? operands[t].dim(position(labels, labels[d])) : known;
        require(eq(other, size), fmt::format("the axes labelled '{}' have sizes {{}} and {{}}", name), {other, size});
      }
    }
  }
  return sizes;
}

/// The product of one or two terms, summed over the labels that `kept` lacks.
Term contract(const std::vector<Term>& terms, const Labels& kept, const Shape& sizes) {
  const auto shape_of = [&](const Labels& labels) { return mapped(labels, [&](int label) { return sizes[label]; }); };
  Labels summed;
  for (const Term& term : terms) {
    for (const int label : term.labels) {
      if (!contains(kept, label)) add_unique(summed, label);
    }
  }

  const Exprs k = axes_over(shape_of(summed), "k");
  const auto factors = [&](const Index& i) {
    Expr value;
    for (const Term& term : terms) {
      const Index index =
          mapped(term.labels, [&](int label) { return joined(i, k)[position(joined(kept, summed), label)]; });
      const Expr factor = broadcast_load(term.tensor, shape_of(term.labels), index);
      value = value.defined() ? value * factor : factor;
    }
    return value;
  };
  if (summed.empty()) return {compute(shape_of(kept), factors, "einsum"), kept};
  return {compute(shape_of(kept), [&](const Index& i) { return sum(factors(i), k); }, "einsum"), kept};
}

/// The labels of `terms` that `others` or the result also have.
Labels still_needed(const std::vector<Term>& terms, const std::vector<Term>& others, const Labels& result) {
  Labels needed;
  for (const Term& term : terms) {
    for (const int label : term.labels) {
      const auto has_label = [&](const Term& other) { return contains(other.labels, label); };
      if (contains(result, label) || std::ranges::any_of(others, has_label)) add_unique(needed, label);
    }
  }
  return needed;
}

}  // namespace

const auto einsum_op = define("einsum", {"equation"}, [](const Tensors& operands, const std::string& text) {
  require_type(operands, numbers);
  const EinsumEquation equation = parse_einsum(text, mapped(operands, [](const Tensor& x) { return x.rank(); }));
  const Shape sizes = label_sizes(equation, operands);
  std::vector<Term> terms;
  for (const Tensor& x : operands) terms.push_back({widened(x), equation.operands[terms.size()]});
  if (terms.size() == 1) return astype(contract(terms, equation.result, sizes).tensor, operands[0].dtype());

  // What only one operand has is summed before any product.
  for (size_t t = 0; t < terms.size(); ++t) {
    std::vector<Term> others = terms;
    others.erase(others.begin() + t);
    const Labels kept = still_needed({terms[t]}, others, equation.result);
    if (kept != terms[t].labels) terms[t] = contract({terms[t]}, kept, sizes);
  }

  const Ints estimates = mapped(sizes, [](const Expr& size) { return estimate(size); });
  while (terms.size() > 1) {
    const auto [first, second] =
        next_contraction(mapped(terms, [](const Term& term) { return term.labels; }), equation.result, estimates);
    const std::vector<Term> pair = {terms[first], terms[second]};
    terms.erase(terms.begin() + second);
    terms.erase(terms.begin() + first);
    const Labels kept = terms.empty() ? equation.result : still_needed(pair, terms, equation.result);
    terms.insert(terms.begin() + first, contract(pair, kept, sizes));
  }
  return astype(terms[0].tensor, operands[0].dtype());
});
Tensor einsum(const std::string& equation, const Tensors& operands) { return einsum_op(operands, equation); }

}  // namespace tenfold::ops

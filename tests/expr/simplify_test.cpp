// Building an expression simplifies it. Here each one is built beside its unsimplified values at some random points,
// and must give the same.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/interval.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "graph/evaluator.h"
#include "helpers/random.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

constexpr int point_count = 16;

struct Sample {
  Expr expr;
  std::vector<std::optional<Scalar>> values;  ///< At each point; nothing where the value is unspecified.
};

bool same(const Scalar& a, const Scalar& b) {
  if (std::isnan(a.real)) return std::isnan(b.real);
  return a.dtype == b.dtype && a.integer == b.integer && a.real == b.real &&
         std::signbit(a.real) == std::signbit(b.real);
}

/// A growing pool of expressions, each checked as it is added.
class Pool {
 public:
  explicit Pool(Random& random) : random_(random) {}

  template <class Value>
  Sample leaf(const Expr& e, Value value_at) {
    Sample made = {e};
    for (int p = 0; p < point_count; ++p) made.values.push_back(value_at(p));
    if (e.op() == Op::Var) variables_.push_back(made);
    return keep(made);
  }

  Sample literal(const Scalar& value) {
    return leaf(constant(value), [&](int) { return value; });
  }
  Sample literal(int64_t value) { return literal(Scalar{Int64, value}); }

  /// At the points where the extent is not positive, no loop would reach the axis.
  Sample new_axis(const Sample& extent) {
    return leaf(axis(extent.expr, fmt::format("i{}", variables_.size())), [&](int p) -> std::optional<Scalar> {
      if (!extent.values[p] || extent.values[p]->integer <= 0) return std::nullopt;
      const int64_t last = extent.values[p]->integer - 1;
      return Scalar{Int64, random_.pick({int64_t{0}, last, random_.between(0, last), random_.between(0, last)})};
    });
  }

  Sample apply(Op op, const std::vector<Sample>& args, DType cast_to = Int64) {
    const Exprs operands = mapped(args, [](const Sample& s) { return s.expr; });
    Sample made = {op == Op::Cast ? cast(cast_to, operands[0]) : make(op, operands)};
    for (int p = 0; p < point_count; ++p) made.values.push_back(value_at(op, made.expr.dtype(), args, p));
    check(made, fmt::format("{}{}", name_of(op), to_string(operands)));
    return keep(made);
  }

  /// Prefers recent ones, so that expressions grow deep.
  Sample pick(DType dtype) {
    const std::vector<Sample>& all = samples_[dtype];
    return all[random_.between(random_.one_in(2) ? 0 : std::max<int64_t>(std::ssize(all) - 4, 0), std::ssize(all) - 1)];
  }

  /// Checks the range that `index` is said to cover while the axes run.
  void check_interval(const Sample& index) const {
    const auto range = interval_of(index.expr, [](const Expr& var) { return var.extent().defined(); });
    for (int p = 0; range && p < point_count; ++p) {
      if (!index.values[p]) continue;
      const int64_t value = index.values[p]->integer;
      EXPECT_TRUE(at(range->low, p).integer <= value && value <= at(range->high, p).integer)
          << fmt::format("{} is {}, outside [{}, {}], for{}", index.expr, value, range->low, range->high, describe(p));
    }
  }

 private:
  /// One that is too large to be a real index is checked, but not built upon.
  Sample keep(const Sample& s) {
    const auto large = [](const std::optional<Scalar>& v) {
      return v && (v->integer > 100'000 || v->integer < -100'000);
    };
    if (!s.expr->is_index || std::ranges::none_of(s.values, large)) samples_[s.expr.dtype()].push_back(s);
    return s;
  }

  static std::optional<Scalar> value_at(Op op, DType dtype, const std::vector<Sample>& args, int p) {
    if (!std::ranges::all_of(args, [&](const Sample& arg) { return arg.values[p].has_value(); })) return std::nullopt;
    const auto values = mapped(args, [&](const Sample& arg) { return *arg.values[p]; });
    const bool divides_index = (op == Op::Div || op == Op::Mod || op == Op::Clamp) && args[1].expr->is_index;
    if (divides_index && (op == Op::Clamp ? values[1].integer <= 0 : values[1].integer == 0)) return std::nullopt;
    return evaluate(op, dtype, values);
  }

  Scalar at(const Expr& e, int p) const {
    Evaluator evaluator({[&](const Expr& var) {
      return std::ranges::find(variables_, var, &Sample::expr)->values[p].value_or(Scalar{});
    }});
    return evaluator.get(evaluator.add(e));
  }

  std::string describe(int p) const {
    std::string text;
    for (const Sample& var : variables_) {
      if (var.values[p]) text += fmt::format(" {}={}", var.expr, constant(*var.values[p]));
      if (var.expr.extent().defined()) text += fmt::format(" ({} < {})", var.expr, var.expr.extent());
    }
    return text;
  }

  void check(const Sample& s, const std::string& written) const {
    for (int p = 0; p < point_count && !testing::Test::HasFailure(); ++p) {
      if (!s.values[p]) continue;
      const Scalar expected = *s.values[p], actual = at(s.expr, p);
      EXPECT_TRUE(same(expected, actual)) << fmt::format("{} became {}, which is {} and not {} for{}", written, s.expr,
                                                         constant(actual), constant(expected), describe(p));
      EXPECT_TRUE(s.expr->low <= expected.integer && expected.integer <= s.expr->high) << fmt::format(
          "{} is {}, outside [{}, {}], for{}", s.expr, expected.integer, s.expr->low, s.expr->high, describe(p));
    }
  }

  Random& random_;
  std::vector<Sample> variables_;
  std::map<DType, std::vector<Sample>> samples_;
};

/// Dimensions, and axes over them and over each other.
void add_index_variables(Pool& pool, Random& random) {
  pool.literal(random.between(2, 8));
  for (const char* name : {"n", "m"}) {
    pool.leaf(dim(name), [&](int) { return Scalar{Int64, random.pick({0, 1, 1, 2, 3, 4, 7, 12})}; });
  }
  for (int i = 0; i < 4; ++i) {
    const Op op = random.pick({Op::Mul, Op::Add, Op::Sub, Op::Min, Op::Max});
    pool.new_axis(random.one_in(2) ? pool.pick(Int64) : pool.apply(op, {pool.pick(Int64), pool.pick(Int64)}));
  }
  pool.apply(Op::Lt, {pool.pick(Int64), pool.pick(Int64)});
}

Sample random_index_step(Pool& pool, Random& random) {
  const Sample a = pool.pick(Int64), b = random.one_in(3) ? pool.literal(random.between(-2, 8)) : pool.pick(Int64);
  switch (random.between(0, 11)) {
    case 0: return pool.apply(random.pick({Op::Lt, Op::Le, Op::Eq}), {a, b});
    case 1: return pool.apply(random.pick({Op::And, Op::Or, Op::Xor}), {pool.pick(Bool), pool.pick(Bool)});
    case 2: return pool.apply(random.pick({Op::Not, Op::Cast}), {pool.pick(Bool)});
    case 3: return pool.apply(Op::Select, {pool.pick(Bool), a, b});
    case 4: return pool.apply(random.pick({Op::Neg, Op::Abs}), {a});
    case 5:
      return pool.apply(Op::Add, {pool.apply(Op::Mul, {pool.apply(Op::Div, {a, b}), b}), pool.apply(Op::Mod, {a, b})});
    case 6:
      return pool.apply(random.pick({Op::Div, Op::Mod}),
                        {pool.apply(Op::Add, {pool.apply(Op::Mul, {a, b}), pool.pick(Int64)}), b});
    case 7: return pool.apply(random.pick({Op::Min, Op::Max, Op::Clamp}), {a, b});
    default: return pool.apply(random.pick({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod}), {a, b});
  }
}

Scalar awkward_value(Random& random, DType dtype) {
  if (is_float(dtype))
    return Scalar::of_real(dtype, random.pick<double>({0, -0.0, 1, -1, 2, 0.1, 1e30, INFINITY, NAN}));
  const int64_t top = scalar_of(highest(dtype)).integer, bottom = scalar_of(lowest(dtype)).integer;
  return Scalar::of_integer(
      dtype, random.pick<int64_t>({0, 1, -1, 2, 3, 64, top, bottom, static_cast<int64_t>(random.bits())}));
}

TEST(Simplify, IndicesKeepTheirValuesAndBounds) {
  for_each_seed(1000, [](Random& random) {
    Pool pool(random);
    add_index_variables(pool, random);
    for (int step = 0; step < 25; ++step) random_index_step(pool, random);
  });
}

TEST(Simplify, IntervalsCoverIndices) {
  for_each_seed(300, [](Random& random) {
    Pool pool(random);
    add_index_variables(pool, random);
    for (int step = 0; step < 15 && !HasFailure(); ++step) {
      const Sample made = random_index_step(pool, random);
      if (made.expr->is_index) pool.check_interval(made);
    }
  });
}

TEST(Simplify, DataKeepsItsValuesAndBounds) {
  for_each_seed(1000, [](Random& random) {
    Pool pool(random);
    add_index_variables(pool, random);
    const std::vector types = {Bool, Int64, random.pick({Int8, Int32}), random.pick({UInt8, UInt32, UInt64}),
                               random.pick({Float16, Float32, Float64})};
    for (const DType dtype : types) {
      pool.leaf(variable(dtype, fmt::format("{}_value", dtype)), [&](int) { return awkward_value(random, dtype); });
    }
    const std::vector<Op> any = {Op::Min, Op::Max, Op::Eq, Op::Lt, Op::Le}, bitwise = {Op::And, Op::Or, Op::Xor};
    const std::vector<Op> on_floats = joined(any, {Op::Add, Op::Sub, Op::Mul, Op::Div});
    const std::vector<Op> on_integers = joined(joined(on_floats, bitwise), {Op::Mod, Op::Shl, Op::Shr});
    for (int step = 0; step < 40; ++step) {
      const DType dtype = random.pick(types);
      const Sample a = pool.pick(dtype),
                   b = random.one_in(3) ? pool.literal(awkward_value(random, dtype)) : pool.pick(dtype);
      switch (random.between(0, 6)) {
        case 0:
        case 1: pool.apply(Op::Cast, {a}, random.pick(types)); break;
        case 2: pool.apply(Op::Select, {pool.pick(Bool), a, b}); break;
        case 3: pool.apply(dtype == Bool ? Op::Not : random.pick({Op::Neg, Op::Abs}), {a}); break;
        default:
          pool.apply(random.pick(dtype == Bool     ? joined(any, bitwise)
                                 : is_float(dtype) ? on_floats
                                                   : on_integers),
                     {a, b});
      }
    }
  });
}

/// The factors in order, with some neighbours merged.
Shape random_grouping(Random& random, const Exprs& factors) {
  Shape shape = {1};
  for (const Expr& factor : factors) {
    if (random.one_in(2)) shape.push_back(1);
    shape.back() = shape.back() * factor;
  }
  return shape;
}

TEST(Simplify, ChainsOfReshapesCollapse) {
  for_each_seed(500, [](Random& random) {
    Exprs factors(random.between(1, 5));
    for (size_t i = 0; i < factors.size(); ++i) {
      factors[i] = random.one_in(2) ? dim(fmt::format("n{}", i)) : random.between(2, 12);
    }
    const Shape first = random_grouping(random, factors);
    const Exprs axes = axes_over(first);
    Shape shape = first;
    Index index = axes;
    std::string chain = to_string(first);
    for (int steps = random.between(1, 3); steps >= 0; --steps) {
      const Shape next = steps == 0 ? first : random_grouping(random, factors);
      index = unflatten_index(flatten_index(index, shape), next);
      shape = next;
      chain += " -> " + to_string(next);
    }
    // Adding 0 turns an axis of extent 1 into its constant.
    EXPECT_EQ(to_string(index), to_string(mapped(axes, [](const Expr& a) { return a + 0; }))) << chain;
  });
}

}  // namespace
}  // namespace tenfold

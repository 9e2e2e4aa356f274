#include "expr/intern.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "support/fork.h"
#include "support/release.h"

namespace tenfold {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t saturated_sum(int64_t a, int64_t b, int64_t outward) {
  if (a == outward || b == outward) return outward;
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

int64_t saturated_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  const bool overflows = is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product);
  return overflows ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

int64_t floor_quotient(int64_t a, int64_t b) { return is_infinite(a) ? a : a / b - (a % b < 0 ? 1 : 0); }

Bounds bounds_of_type(DType dtype) {
  const int bits = 8 * size_of(dtype);
  if (dtype == DType::Bool) return {0, 1};
  if (is_float(dtype) || bits == 64) return {INT64_MIN, INT64_MAX};
  if (is_unsigned(dtype)) return {0, (int64_t{1} << bits) - 1};
  return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
}

bool has_bounds(DType dtype) { return !is_float(dtype) && dtype != DType::UInt64; }

/// Bounds as if nothing wrapped.
Bounds exact_bounds(const ExprNode& node) {
  const Bounds any = bounds_of_type(node.dtype);
  const auto arg = [&](size_t i) { return Bounds::of(node.args[i]); };
  switch (node.op) {
    case Op::Const: return {node.integer, node.integer};
    case Op::Var:
      if (node.extent.defined()) return {0, std::max<int64_t>(0, (Bounds::of(node.extent) + Bounds{-1, -1}).high)};
      return node.estimate > 0 ? Bounds{0, INT64_MAX} : any;
    case Op::Cast: return has_bounds(node.args[0].dtype()) && node.dtype != DType::Bool ? arg(0) : any;
    case Op::Add:
    case Op::Mul: {
      Bounds result = arg(0);
      for (size_t i = 1; i < node.args.size(); ++i) result = node.op == Op::Add ? result + arg(i) : result * arg(i);
      const bool may_wrap = !node.is_index && (is_infinite(result.low) || is_infinite(result.high));
      return may_wrap ? any : result;
    }
    case Op::Div: {
      if (arg(1).low < 0) return any;
      const int64_t least = std::max<int64_t>(arg(1).low, 1);
      const int64_t low = floor_quotient(arg(0).low, arg(0).low < 0 ? least : std::max(least, arg(1).high));
      const int64_t high = floor_quotient(std::max<int64_t>(arg(0).high, 0), least);
      return {is_infinite(arg(1).high) || arg(1).low == 0 ? std::min<int64_t>(low, 0) : low, high};
    }
    case Op::Mod:
    case Op::Clamp:
      if (node.op == Op::Mod && arg(1).low < 0) return any;
      // An index from data never folds to a constant, so that its reader still depends on the stage that checks it.
      return {0, std::max<int64_t>(node.op == Op::Clamp && node.has_load ? 1 : 0, (arg(1) + Bounds{-1, -1}).high)};
    case Op::Min: return {std::min(arg(0).low, arg(1).low), std::min(arg(0).high, arg(1).high)};
    case Op::Max: return {std::max(arg(0).low, arg(1).low), std::max(arg(0).high, arg(1).high)};
    case Op::Select: return {std::min(arg(1).low, arg(2).low), std::max(arg(1).high, arg(2).high)};
    default: return any;
  }
}

bool is_index(const ExprNode& node) {
  if (node.dtype != DType::Int64) return false;
  const auto index = [](const Expr& e) { return e->is_index; };
  switch (node.op) {
    case Op::Const: return node.integer > -index_limit && node.integer < index_limit;
    case Op::Var: return node.extent.defined() || node.estimate > 0;
    case Op::Clamp: return true;
    case Op::Cast: return node.args[0].dtype() == DType::Bool && !node.has_load;
    case Op::Select: return index(node.args[1]) && index(node.args[2]) && !node.has_load;
    case Op::Add:
    case Op::Mul: return node.is_index;  // Only `Polynomial` makes these.
    case Op::Div:
    case Op::Mod:
    case Op::Min:
    case Op::Max: return std::ranges::all_of(node.args, index);
    default: return false;
  }
}

double sample(const ExprNode& node, size_t point) {
  if (!node.is_index) return NAN;
  const auto arg = [&](size_t i) { return node.args[i]->samples[point]; };
  const auto end_of = [&](double extent) { return !(extent >= 1) ? NAN : point == 0 ? 0 : extent - 1; };
  if (node.op == Op::Const) return static_cast<double>(node.integer);
  if (node.op == Op::Var && node.extent.defined()) return end_of(node.extent->samples[point]);
  if (node.op == Op::Var) return static_cast<double>(100 + (std::hash<std::string>()(node.text) >> 8 * point) % 400);
  if (node.op == Op::Clamp && !node.args[0]->is_index) return end_of(arg(1));
  double value = arg(0);
  for (size_t i = 1; i < node.args.size(); ++i) {
    const double other = arg(i);
    if (std::isnan(value + other) || ((node.op == Op::Div || node.op == Op::Mod) && other < 1)) return NAN;
    switch (node.op) {
      case Op::Add: value += other; break;
      case Op::Mul: value *= other; break;
      case Op::Div: value = std::floor(value / other); break;
      case Op::Mod: value -= std::floor(value / other) * other; break;
      case Op::Min: value = std::min(value, other); break;
      case Op::Max: value = std::max(value, other); break;
      default: value = std::max(std::min(value, other - 1), 0.0);  // A clamp.
    }
  }
  return std::abs(value) < index_limit ? value : NAN;
}

void derive_fields(ExprNode& node) {
  node.has_axis = node.extent.defined();
  node.has_load = node.op == Op::Load;
  node.has_check = node.op == Op::Check;
  node.depth = node.extent.defined() ? node.extent->depth + 1 : 0;
  for (const Expr& arg : node.args) {
    node.has_load |= arg->has_load;
    node.has_check |= arg->has_check;
    node.has_axis |= arg->has_axis;
    node.depth = std::max(node.depth, arg->depth + 1);
  }
  node.is_index = is_index(node);
  node.samples = {sample(node, 0), sample(node, 1)};

  const Bounds any = bounds_of_type(node.dtype);
  Bounds bounds = has_bounds(node.dtype) ? exact_bounds(node) : any;
  if (bounds.low < any.low || bounds.high > any.high) bounds = any;
  node.low = bounds.low;
  node.high = bounds.high;
}

auto leaf_key(const ExprNode& node) {
  return std::tuple(node.op, node.dtype, node.integer, std::bit_cast<uint64_t>(node.real),
                    node.array ? node.array->serial : 0, node.args.size(), std::string_view(node.text));
}

size_t hash_of(const ExprNode& node) {
  size_t hash = static_cast<size_t>(node.op) << 8 | static_cast<size_t>(node.dtype);
  const auto mix = [&](size_t part) { hash = std::rotl((hash ^ part) * 0x9e3779b97f4a7c15, 29); };
  mix(node.integer);
  mix(std::bit_cast<uint64_t>(node.real));
  mix(node.array ? node.array->serial : 0);
  for (const Expr& arg : node.args) mix(arg->hash);
  return hash;
}

struct Table {
  struct Entry {
    const ExprNode* node;  ///< Readable under the lock: a node leaves the table before it is deleted.
    std::weak_ptr<const ExprNode> owner;
  };
  std::mutex mutex;
  std::unordered_multimap<size_t, Entry> entries;
};

/// Never destroyed, since expressions in other static objects may outlive it.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

void forget(const ExprNode* node) {
  {
    const ForkSafeLock lock(table().mutex);
    auto entry = table().entries.equal_range(node->hash).first;
    while (entry->second.node != node) ++entry;
    table().entries.erase(entry);
  }
  release(node);
}

}  // namespace

uint64_t Array::next_serial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

Bounds Bounds::operator+(const Bounds& other) const {
  return {saturated_sum(low, other.low, INT64_MIN), saturated_sum(high, other.high, INT64_MAX)};
}

Bounds Bounds::operator*(const Bounds& other) const {
  const auto [least, greatest] = std::minmax({saturated_product(low, other.low), saturated_product(low, other.high),
                                              saturated_product(high, other.low), saturated_product(high, other.high)});
  return {least, greatest};
}

Expr intern(ExprNode node) {
  node.hash = hash_of(node);
  const ForkSafeLock lock(table().mutex);
  for (auto [entry, end] = table().entries.equal_range(node.hash); entry != end; ++entry) {
    const ExprNode& other = *entry->second.node;
    if (leaf_key(other) != leaf_key(node) || other.args != node.args) continue;
    if (auto alive = entry->second.owner.lock()) return Expr(std::move(alive));
  }
  derive_fields(node);
  std::shared_ptr<const ExprNode> made(new ExprNode(std::move(node)), forget);
  table().entries.emplace(made->hash, Table::Entry{made.get(), made});
  return Expr(std::move(made));
}

Expr intern(Op op, DType dtype, Exprs args) { return intern({.op = op, .dtype = dtype, .args = std::move(args)}); }

bool precedes(const Expr& a, const Expr& b) {
  if (a == b) return false;
  if (leaf_key(*a.get()) != leaf_key(*b.get())) return leaf_key(*a.get()) < leaf_key(*b.get());
  const auto [first, second] = std::ranges::mismatch(a->args, b->args);
  return precedes(*first, *second);
}

}  // namespace tenfold

// Holds a loop program that is already written out to the rules of the loop builder. What the builder wrote stays as
// it is.
#include "expr/magnitude.h"
#include "expr/print.h"
#include "graph/loop_builder.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "graph/safety.h"
#include "loops/print.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

/// Each lane, and each iteration of an unrolled loop, has code of its own.
constexpr int64_t most_copies = 64;

/// The statements that clear `buffer`, unless one of those that begin `rest` does just that.
Block clearing(const ArrayRef& buffer, std::span<const Statement> rest) {
  for (const Statement& s : rest) {
    const std::vector<Store> stores = all_of_kind<Store>({s});
    if (stores.size() != 1 || to_string(Block{s}) != to_string(fill_with_zeros(stores[0].array))) break;
    if (stores[0].array == buffer) return {};
  }
  return fill_with_zeros(buffer);
}

/// Checks one block. A block within it gets a copy, which keeps its names to itself.
class BlockChecker {
 public:
  explicit BlockChecker(const Node& node) : site_{node.results[0].name} {
    for (const Tensor& input : node.inputs) inputs_.push_back(input.array());
  }

  void declare(const ArrayRef& buffer) {
    if (contains(buffers_, buffer) || contains(inputs_, buffer)) refuse("gives '{}' memory twice", buffer->name);
    if (!is_fixed(buffer->shape))
      refuse("makes '{}' with a shape that is not in integers and dimensions", buffer->name);
    for (const Expr& size : buffer->shape) {
      if (!size->is_index) refuse("makes '{}' with a shape that is too large", buffer->name);
      require(size >= 0, fmt::format("'{}' cannot have the size {{}}", escape_braces(buffer->name)), {size});
    }
    require(fits_in_memory(*buffer), "a buffer would be too large for any memory");
    buffers_.push_back(buffer);
  }

  Block operator()(const Block& block) {
    // A hint may name a tensor that ends up with no buffer.
    const Block effective = filtered(block, [](const Statement& s) { return as<Prefetch>(s) == nullptr; });
    Block checked;
    for (auto s = effective.begin(); s != effective.end(); ++s) {
      checked.push_back(match((*s)->kind(), [&](const auto& kind) { return statement(safe(kind)); }));
      if (const auto* local = as<Allocate>(*s))
        checked = joined(std::move(checked), clearing(local->array, {s + 1, effective.end()}));
    }
    return checked;
  }

 private:
  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> reason, Arguments&&... arguments) const {
    fail("the loop program '{}' {}", site_.stage, fmt::format(reason, std::forward<Arguments>(arguments)...));
  }

  void define(const Expr& var) {
    if (contains(variables_, var)) refuse("gives '{}' a second value", var);
    variables_.push_back(var);
  }

  void require_visible(const Exprs& roots) const {
    for (const Expr& e : subexpressions(roots)) {
      if (e.op() == Op::Var && e->estimate == 0 && !contains(variables_, e))
        refuse("uses '{}' where it has no value", e);
      if (e.op() == Op::Load && !contains(buffers_, e->array) && !contains(inputs_, e->array))
        refuse("uses '{}' where it has no memory", e->array->name);
    }
  }

  Exprs admitted(const Exprs& roots) const {
    require_visible(roots);
    return with_checked_reads(roots, site_);
  }

  For safe(const For& loop) const {
    const bool is_static = loop.kind == LoopKind::Vector || loop.kind == LoopKind::Unrolled;
    if (in_vector_loop_) refuse("has a loop within a vector loop");
    if (loop.extent != loop.var.extent() || loop.extent->has_load)
      refuse("must run '{}' over its own extent, and name that first if it reads data", loop.var);
    if (is_static && (!loop.extent.as_int() || loop.extent->low < 1 || loop.extent->high > most_copies))
      refuse("has a {} loop of extent {}, which must be from 1 to {}", name_of(loop.kind), loop.extent, most_copies);
    require_visible({loop.extent});
    BlockChecker inner = *this;
    inner.define(loop.var);
    inner.site_.axes.push_back(loop.var);
    inner.in_vector_loop_ = loop.kind == LoopKind::Vector;
    return {loop.var, loop.extent, loop.kind, inner(loop.body)};
  }

  If safe(const If& branch) const {
    // What a buffer held when the condition was tested says nothing about what it holds later.
    const Expr lasting = Rewriter([&](const Expr& e) {
      return e.op() == Op::Load && contains(buffers_, e->array) ? variable(e.dtype(), "earlier") : e;
    })(branch.condition);
    const auto under = [&](const Expr& guard, const Block& block) {
      BlockChecker inner = *this;
      inner.site_.guard = site_.guard & guard;
      return inner(block);
    };
    return {admitted({branch.condition})[0], under(lasting, branch.then), under(!lasting, branch.otherwise)};
  }

  Let safe(const Let& let) {
    if (let.var->is_index) refuse("cannot give '{}' a value: it is an axis or a dimension", let.var);
    const Expr value = admitted({let.value})[0];
    define(let.var);
    return {let.var, value};
  }

  Store safe(const Store& store) const {
    const Expr element = load(store.array, store.index);
    if (!contains(buffers_, store.array)) refuse("writes '{}', which is not its own", store.array->name);
    require_visible({element});
    return {store.array, checked_destination(element, site_), admitted({store.value})[0]};
  }

  Assert safe(const Assert& check) const {
    return {admitted({check.condition})[0], check.message, admitted(check.details)};
  }

  Allocate safe(const Allocate& allocation) {
    if (in_vector_loop_) refuse("makes a buffer within a vector loop");
    declare(allocation.array);
    return {allocation.array, allocation.array->shape.empty() ? Memory::Registers : Memory::Scratch};
  }

  template <class Other>
  Other safe(const Other& /*unused*/) const {
    refuse("has a statement that only a lowered program may have");
  }

  ReadSite site_;
  std::vector<ArrayRef> inputs_, buffers_;
  Exprs variables_;
  bool in_vector_loop_ = false;
};

}  // namespace

Extern safe_program(const Node& node) {
  const Extern& program = *node.as<Extern>();
  BlockChecker checker(node);
  for (const ArrayRef& output : program.outputs) checker.declare(output);
  Block body = checker(program.body);
  for (const ArrayRef& output : program.outputs) body = joined(clearing(output, program.body), body);
  return {program.outputs, body};
}

}  // namespace tenfold

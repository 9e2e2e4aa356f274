// ONNX's If. Its branches need not agree in rank, so the nodes after it move into both until all that is read later
// does. A branch that can't be typed becomes a requirement that it is not taken.
#include "graph/control.h"
#include "graph/operator.h"
#include "onnx/scope.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// An If among the moved nodes doubles the work again, so the limit is on the whole model.
constexpr int64_t most_nodes_moved = 20'000;

bool agree(Value& a, Value& b) {
  return a.index() == b.index() && std::ranges::equal(parts_of(a), parts_of(b), {}, &Tensor::rank, &Tensor::rank);
}

}  // namespace

/// One way through the rest of a graph.
class Scope::Branch {
 public:
  Branch(const Scope& outer, const Expr& condition) : scope(outer, outer.program_), condition(condition) {
    scope.next_ = outer.next_;
    scope.facts_.insert({{condition, boolean(true)}, {!condition, boolean(false)}});
  }

  void attempt(const std::function<void()>& work) {
    const RequirementScope found;
    try {
      work();
    } catch (const InvalidModel& error) {
      failure = error.what();
    }
    draft.requirements = joined(std::move(draft.requirements), found.requirements);
    draft.measures = joined(std::move(draft.measures), found.measures);
  }

  Scope scope;
  Expr condition;
  Draft draft;
  std::optional<std::string> failure;
};

void Scope::convert_if(const NodeProto& node, Use& use) {
  const Expr condition = Rewriter(facts_)(use.condition(0));
  const GraphProto &first = use.graph("then_branch"), &second = use.graph("else_branch");
  if (const auto known = condition.as_int()) return define(node, run_body(*known != 0 ? first : second, {}));

  const uint64_t since = Array::next_serial();
  Branch then(*this, condition), otherwise(*this, !condition);
  then.attempt([&] { then.scope.define(node, then.scope.run_body(first, {})); });
  otherwise.attempt([&] { otherwise.scope.define(node, otherwise.scope.run_body(second, {})); });
  while (!then.failure && !otherwise.failure) {
    if (then.scope.next_ == otherwise.scope.next_ && merge(condition, then, otherwise, since)) return;
    Branch& behind = then.scope.next_ <= otherwise.scope.next_ ? then : otherwise;
    if (behind.scope.next_ == program_->nodes.size()) {
      context_.lacking.push_back(use[0]);
      fail<Unsupported>("the rank of an output, or the length of a sequence, depends on which branch is taken");
    }
    if (++import_.nodes_moved > most_nodes_moved)
      fail<Unsupported>("its branches differ in rank, and still do after {} more nodes", most_nodes_moved);
    behind.attempt([&] { behind.scope.step(); });
  }

  if (then.failure && otherwise.failure) throw InvalidModel(*then.failure);
  Branch& valid = then.failure ? otherwise : then;
  require(valid.condition, escape_braces(then.failure.value_or(otherwise.failure.value_or(""))));
  restate(valid.draft);
  values_.merge(valid.scope.values_);
  facts_ = valid.scope.facts_;
  next_ = valid.scope.next_;
}

/// Goes on from where both branches are, if what is read from there on agrees.
bool Scope::merge(const Expr& condition, const Branch& then, const Branch& otherwise, uint64_t since) {
  const size_t end = then.scope.next_;
  std::vector<Text> live;
  for (const NodeProto* node : std::span(program_->nodes).subspan(next_ - 1, end - next_ + 1)) {
    for (const Text name : node->outputs) {
      const auto reader = program_->last_reader.find(name);
      if (!name.empty() && reader != program_->last_reader.end() && reader->second >= end) live.push_back(name);
    }
  }
  Draft first = then.draft, second = otherwise.draft;
  for (const Text name : live) {
    Value a = then.scope.value(name), b = otherwise.scope.value(name);
    if (!agree(a, b)) return false;
    std::ranges::copy(parts_of(a), std::back_inserter(first.outputs));
    std::ranges::copy(parts_of(b), std::back_inserter(second.outputs));
  }

  const Tensors results = first.outputs.empty() ? Tensors() : if_else(condition, first, second, since);
  for (auto result = results.begin(); const Text name : live) {
    for (Tensor& part : parts_of(values_[name] = then.scope.value(name))) part = *result++;
  }
  next_ = end;
  return true;
}

}  // namespace tenfold::onnx

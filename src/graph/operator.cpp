#include "graph/operator.h"

#include <fmt/args.h>

#include <mutex>
#include <utility>

#include "expr/print.h"
#include "graph/reads.h"
#include "runtime/float_mode.h"
#include "support/fork.h"
#include "support/lists.h"

namespace tenfold {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, OperatorRef, std::less<>> operators;
};

/// Never destroyed: an expansion may be a function of an interpreter that has shut down by then.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

thread_local RequirementScope* innermost_scope = nullptr;
thread_local std::vector<std::string> operator_chain;

}  // namespace

OperatorRef define_operator(Operator op) {
  if (op.expansions.empty()) fail("operator '{}' has no expansion", op.name);
  auto made = std::make_shared<const Operator>(std::move(op));
  OperatorRef replaced;  // Freeing it may run Python, so that waits until after the lock.
  const ForkSafeLock lock(registry().mutex);
  replaced = std::exchange(registry().operators[made->name], made);
  return made;
}

OperatorRef find_operator(std::string_view name) {
  const ForkSafeLock lock(registry().mutex);
  const auto found = registry().operators.find(name);
  return found == registry().operators.end() ? nullptr : found->second;
}

const std::string& current_operator() {
  static const std::string none;
  return operator_chain.empty() ? none : operator_chain.back();
}

void check_expansion_chain(const std::vector<std::string>& chain) {
  if (chain.size() < max_expansion_depth) return;
  auto start = chain.end() - 2;
  while (start != chain.begin() && *start != chain.back()) --start;
  fail("expansion does not end after {} levels: {}", chain.size(), fmt::join(start, chain.end(), " -> "));
}

Tensors run_expansion(const Operator& op, const Expansion& expansion, const Tensors& inputs,
                      const Attributes& attributes, const Target* target) {
  struct Link {
    ~Link() { operator_chain.pop_back(); }
  };
  operator_chain.push_back(op.name);
  const Link link;
  check_expansion_chain(operator_chain);
  const TrustedScope unless_it_says_so(false);
  return expansion.expand(inputs, attributes, target);
}

Tensors call(const OperatorRef& op, Tensors inputs, Attributes attributes) {
  const runtime::DefaultFloatMode float_mode;
  std::optional<RequirementScope> scope(std::in_place);
  Tensors definition = run_expansion(*op, op->expansions[0], inputs, attributes, nullptr);
  if (definition.empty()) fail("the default expansion of '{}' gave no result", op->name);
  const auto types = mapped(definition, [&](const Tensor& t) { return Array{op->name, t.dtype(), t.shape()}; });
  Tensors results = make_node(Call{op, std::move(attributes), std::move(definition)}, std::move(inputs), types,
                              std::move(scope->requirements));
  const bool measures = !scope->measures.empty();
  scope.reset();
  if (measures) note_measure(results[0]);
  return results;
}

void note_measure(const Tensor& result) {
  if (innermost_scope != nullptr) innermost_scope->measures.push_back(result);
}

void require(const Expr& condition, std::string message, const Exprs& details) {
  if (proven(condition)) return;
  if (condition.is(0)) {
    fmt::dynamic_format_arg_store<fmt::format_context> texts;
    for (const Expr& detail : details) texts.push_back(to_string(detail));
    throw InvalidModel(fmt::vformat(message, texts));
  }
  if (innermost_scope == nullptr) fail("cannot require '{}' outside an operator's expansion", condition);
  const std::string& source = SourceScope::current();
  if (!source.empty() && !message.starts_with(escape_braces(source))) {
    message = fmt::format("{}: {}", escape_braces(source), message);
  }
  innermost_scope->requirements.push_back({condition, std::move(message), details});
}

RequirementScope::RequirementScope() : outer_(std::exchange(innermost_scope, this)) {}
RequirementScope::~RequirementScope() { innermost_scope = outer_; }

std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

}  // namespace tenfold

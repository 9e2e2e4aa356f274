// Library operators. An operator is a name and its expansions: functions from tensors to tensors.
#pragma once

#include <functional>
#include <memory>

#include "graph/tensor.h"
#include "target/target.h"

namespace tenfold {

struct Expansion {
  std::string name = "default";
  /// May use other operators. An empty result declines, and lets the next expansion try. `target` is null when the
  /// default expansion is asked for the meaning of a node.
  std::function<Tensors(const Tensors& inputs, const Attributes& attributes, const Target* target)> expand;
  std::string target;  ///< "cpu", "gpu" or a target's name; empty for all.
  int priority = 0;    ///< The highest is tried first.
};

/// A hand schedule that goes wherever an operator is used.
struct OperatorSchedule {
  /// Gets the operator's results in terms of primitives, and returns them scheduled: see `with_schedule`.
  std::function<Tensors(const Tensors& inputs, const Tensors& results)> pin;
  std::string target;  ///< As for an expansion. The last that matches is used.
};

struct Operator {
  std::string name;
  /// The first is the default: it checks the inputs, defines the meaning and result types, and never declines.
  std::vector<Expansion> expansions;
  std::vector<OperatorSchedule> schedules;
};
using OperatorRef = std::shared_ptr<const Operator>;

/// Registers an operator under its name, in place of any earlier one. Built-in ones are defined at namespace scope.
OperatorRef define_operator(Operator op);
/// Null if there is none.
OperatorRef find_operator(std::string_view name);

/// Makes a library node.
Tensors call(const OperatorRef& op, Tensors inputs, Attributes attributes = {});

/// The name of the operator that this thread is expanding, which unnamed formulas take; empty if there is none.
const std::string& current_operator();
/// How deeply operators may be written in terms of one another, or of themselves.
inline constexpr size_t max_expansion_depth = 64;
/// Refuses a chain of nested operators that has reached that depth, and names its cycle.
void check_expansion_chain(const std::vector<std::string>& chain);
/// Runs one expansion of `op`.
Tensors run_expansion(const Operator& op, const Expansion& expansion, const Tensors& inputs,
                      const Attributes& attributes, const Target* target);

/// States a condition on dimensions, within an expansion or a `RequirementScope`. One that is provably false is an
/// InvalidModel error now; one that can't be decided is tested on each run. "{}" in `message` stands for each detail.
void require(const Expr& condition, std::string message, const Exprs& details = {});

/// Tells the innermost `RequirementScope`, if there is one, that the node of `result` binds dimensions.
void note_measure(const Tensor& result);

/// Collects what `require` leaves undecided on this thread, and what is measured there, while the scope lives.
class RequirementScope {
 public:
  RequirementScope();
  ~RequirementScope();
  RequirementScope(const RequirementScope&) = delete;
  RequirementScope& operator=(const RequirementScope&) = delete;

  std::vector<Requirement> requirements;
  Tensors measures;

 private:
  RequirementScope* outer_;
};

/// `text` with its braces doubled, so that it stays text in a message.
std::string escape_braces(std::string_view text);

}  // namespace tenfold

// Evaluates expressions many times over, as their variables change. The interpreter's inner loop.
//
// Each distinct subexpression has a register. A register is computed when it is asked for, which makes selects lazy,
// and is kept until a variable that it may depend on changes, which hoists loop invariants.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "graph/host_array.h"

namespace tenfold {

class Evaluator {
 public:
  using Register = int;
  using Registers = std::vector<Register>;

  /// What expressions may read besides the variables that `declare` adds.
  struct Environment {
    std::function<Scalar(const Expr& variable)> variable;
    std::function<const HostArray*(const ArrayRef&)> array;  ///< Must stay at its address; its contents may change.
  };

  explicit Evaluator(Environment environment = {}) : environment_(std::move(environment)) {}

  /// Makes a variable settable. Declare those that change most often last, and each before any use of it is added.
  Register declare(const Expr& variable);
  Registers declare(const Exprs& variables);
  Register add(const Expr& e);
  Registers add(const Exprs& list);

  void set(Register variable, const Scalar& value) {
    slots_[variable].value = value;
    invalidate(slots_[variable].level);
  }
  /// Call this after writing to an array.
  void forget_loads() { invalidate(0); }

  /// A load out of bounds and a check that fails are InvalidInput errors.
  const Scalar& get(Register r) {
    Slot& slot = slots_[r];
    if (slot.computed_at < changed_at_[slot.level]) compute(slot);
    return slot.value;
  }
  Ints integers(const Registers& registers);
  /// The row-major position of an element. One out of bounds is an InvalidInput error that mentions `name`.
  int64_t position(const HostArray& array, const Registers& index, const std::string& name);

 private:
  struct Slot {
    Scalar value;
    int level = 0;            ///< The last declared variable that it depends on, counting from 1.
    int64_t computed_at = 0;  ///< Leaves are never out of date.
    Expr source;
    Registers args;
    const HostArray* array = nullptr;
  };

  void invalidate(size_t level) {
    ++clock_;
    for (; level < changed_at_.size(); ++level) changed_at_[level] = clock_;
  }
  Register append(Slot slot);
  void compute(Slot& slot);
  Scalar apply(const Slot& slot);

  Environment environment_;
  std::vector<Slot> slots_;
  std::unordered_map<Expr, Register> registers_;
  int64_t clock_ = 1;
  std::vector<int64_t> changed_at_ = {1};  ///< For each level.
};

/// Throws an InvalidInput error whose message has each "{}" replaced by the next of `details`.
[[noreturn]] void fail_with_details(const std::string& message, const Ints& details);

}  // namespace tenfold

#include "graph/execute.h"

#include "expr/index.h"
#include "graph/contents.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

using Register = Evaluator::Register;
using Registers = Evaluator::Registers;

/// Nested loops over axes, outermost first.
class Loops {
 public:
  Loops(Evaluator& evaluator, const Exprs& axes)
      : evaluator_(evaluator), axes_(evaluator.declare(axes)), extents_(evaluator.add(extents_of(axes))) {}

  template <class Body>
  void run(const Body& body, size_t depth = 0) const {
    if (depth == axes_.size()) return body();
    const int64_t extent = evaluator_.get(extents_[depth]).integer;
    for (int64_t i = 0; i < extent; ++i) {
      evaluator_.set(axes_[depth], {DType::Int64, i});
      run(body, depth + 1);
    }
  }

 private:
  Evaluator& evaluator_;
  Registers axes_, extents_;
};

/// The running result of a reducer. A float sum stays in float64 until it is read.
class Accumulator {
 public:
  Accumulator(const Reducer& reducer, const Evaluator::Environment& environment)
      : evaluator_(environment),
        left_(evaluator_.declare(reducer.left)),
        right_(evaluator_.declare(reducer.right)),
        combined_(evaluator_.add(reducer.combined)),
        is_float_sum_(is_sum(reducer) && is_float(reducer.identity[0].dtype())),
        state_(reducer.identity.size()) {}

  void start(Evaluator& source, const Registers& init) {
    for (size_t i = 0; i < state_.size(); ++i) state_[i] = source.get(init[i]);
  }

  void add(Evaluator& source, const Registers& values) {
    if (is_float_sum_) {
      state_[0].real += source.get(values[0]).real;
      return;
    }
    for (size_t i = 0; i < state_.size(); ++i) {
      evaluator_.set(left_[i], state_[i]);
      evaluator_.set(right_[i], source.get(values[i]));
    }
    for (size_t i = 0; i < state_.size(); ++i) state_[i] = evaluator_.get(combined_[i]);
  }

  Scalar result(size_t i) const { return is_float_sum_ ? Scalar::of_real(state_[i].dtype, state_[i].real) : state_[i]; }

 private:
  Evaluator evaluator_;
  Registers left_, right_, combined_;
  bool is_float_sum_;
  std::vector<Scalar> state_;
};

/// Turns statements into closures, so that running one looks nothing up.
class Program {
 public:
  using Action = std::function<void()>;

  Program(const Extern& program, const Evaluator::Environment& outer, const std::vector<HostArray>& results)
      : evaluator_({outer.variable, [this, &outer](const ArrayRef& array) {
                      return own_.contains(array) ? &own_[array] : outer.array(array);
                    }}) {
    for (size_t i = 0; i < results.size(); ++i) own_[program.outputs[i]] = results[i];
  }

  Action prepare(const Block& block) {
    const auto prepare_one = [&](const Statement& s) {
      return match(s->kind(), [&](auto& kind) { return prepare(kind); });
    };
    return [actions = mapped(block, prepare_one)] {
      for (const Action& action : actions) action();
    };
  }

 private:
  /// Every kind of loop may run in order.
  Action prepare(const For& loop) {
    const Register extent = evaluator_.add(loop.extent), var = evaluator_.declare(loop.var);
    return [this, extent, var, body = prepare(loop.body)] {
      for (int64_t i = 0, end = evaluator_.get(extent).integer; i < end; ++i) {
        evaluator_.set(var, {DType::Int64, i});
        body();
      }
    };
  }

  Action prepare(const If& branch) {
    return [this, condition = evaluator_.add(branch.condition), then = prepare(branch.then),
            otherwise = prepare(branch.otherwise)] { evaluator_.get(condition).integer ? then() : otherwise(); };
  }

  Action prepare(const Let& let) {
    const Register value = evaluator_.add(let.value), var = evaluator_.declare(let.var);
    return [this, value, var] { evaluator_.set(var, evaluator_.get(value)); };
  }

  Action prepare(const Store& store) {
    if (!own_.contains(store.array)) fail("a loop program cannot write to its input '{}'", store.array->name);
    return [this, &store, &array = own_[store.array], index = evaluator_.add(store.index),
            value = evaluator_.add(store.value)] {
      array.set(evaluator_.position(array, index, store.array->name), evaluator_.get(value));
      evaluator_.forget_loads();
    };
  }

  Action prepare(const Assert& check) {
    return [this, &check, condition = evaluator_.add(check.condition), details = evaluator_.add(check.details)] {
      if (!evaluator_.get(condition).integer) fail_with_details(check.message, evaluator_.integers(details));
    };
  }

  Action prepare(const Allocate& allocate) {
    return [this, &allocate, &array = own_[allocate.array], shape = evaluator_.add(allocate.array->shape)] {
      array = HostArray::zeros(allocate.array->dtype, evaluator_.integers(shape));
      evaluator_.forget_loads();
    };
  }

  static Action prepare(const Prefetch&) {
    return [] {};
  }

  static Action prepare(const Break&) { fail("a loop program cannot leave a loop early"); }
  static Action prepare(const OfThreads auto&) { fail("a loop program cannot wait for other threads"); }
  static Action prepare(const Launch&) { fail("a loop program cannot launch kernels"); }

  std::unordered_map<ArrayRef, HostArray> own_;
  Evaluator evaluator_;
};

}  // namespace

void execute(const Compute& formula, const Evaluator::Environment& environment, std::vector<HostArray>& results) {
  if (results[0].size() == 0) return;
  Evaluator evaluator(environment);
  const Loops elements(evaluator, formula.axes), terms(evaluator, formula.reduce_axes);
  const Registers values = evaluator.add(formula.values);
  int64_t position = 0;
  if (!formula.reducer) {
    return elements.run([&] {
      for (size_t i = 0; i < results.size(); ++i) results[i].set(position, evaluator.get(values[i]));
      ++position;
    });
  }

  const Registers init = evaluator.add(formula.init.empty() ? formula.reducer->identity : formula.init);
  const Register where = evaluator.add(formula.where);
  Accumulator accumulator(*formula.reducer, environment);
  elements.run([&] {
    accumulator.start(evaluator, init);
    terms.run([&] {
      if (evaluator.get(where).integer) accumulator.add(evaluator, values);
    });
    for (size_t i = 0; i < results.size(); ++i) results[i].set(position, accumulator.result(i));
    ++position;
  });
}

void execute(const Scatter& scatter, const Evaluator::Environment& environment, std::vector<HostArray>& results) {
  HostArray& result = results[0];
  const HostArray& data = *environment.array(scatter.data.array());
  for (int64_t i = 0, size = data.size(); i < size; ++i) result.set(i, data.at(i));

  Evaluator evaluator(environment);
  const Loops updates(evaluator, scatter.axes);
  const Register previous = evaluator.declare(scatter.previous), combined = evaluator.add(scatter.combined);
  const Registers index = evaluator.add(scatter.index);
  updates.run([&] {
    const int64_t position = evaluator.position(result, index, scatter.data.name());
    evaluator.set(previous, result.at(position));
    result.set(position, evaluator.get(combined));
  });
}

void execute(const Extern& program, const Evaluator::Environment& environment, std::vector<HostArray>& results) {
  Program(program, environment, results).prepare(program.body)();
}

}  // namespace tenfold

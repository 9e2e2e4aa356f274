// Defining a library operator by an ordinary typed function.
//
// The function's Tensor parameters, and then at most one Tensors, are the node's inputs. Its other parameters are the
// node's attributes, and are named in order.
#pragma once

#include <tuple>
#include <type_traits>

#include "graph/formula.h"
#include "graph/operator.h"
#include "graph/reads.h"

namespace tenfold::ops {

using Names = std::vector<std::string>;

/// The type of a parameter for an input that may be left out, and is then undefined.
struct OptionalTensor : Tensor {
  OptionalTensor(const Tensor& tensor = {}) : Tensor(tensor) {}
};

template <class Result, class... Parameters>
class Builtin {
 public:
  /// A further expansion. It declines by returning an undefined tensor, or no tensors.
  struct Alternative {
    std::string name;
    std::string target;
    int priority = 0;
    Result (*formula)(const Target&, Parameters...);
  };

  Builtin(std::string name, Names attributes, Result (*formula)(Parameters...), std::string formula_name = "default",
          const std::vector<Alternative>& alternatives = {})
      : names_(std::move(attributes)) {
    Operator op{std::move(name), {}};
    op.expansions.push_back(expansion(std::move(formula_name), "", 0,
                                      [formula](const Target*, Parameters... values) { return formula(values...); }));
    for (const Alternative& other : alternatives) {
      const auto for_target = [other](const Target* target, Parameters... values) {
        return other.formula(*target, values...);
      };
      op.expansions.push_back(expansion(other.name, other.target, other.priority, for_target));
    }
    op_ = define_operator(std::move(op));
  }

  /// Makes a node.
  Result operator()(Parameters... values) const {
    Arguments arguments{names_, {}, {}};
    (arguments.put(values), ...);
    Tensors results = call(op_, std::move(arguments.inputs), std::move(arguments.attributes));
    if constexpr (std::is_same_v<Result, Tensor>) {
      return results.front();
    } else {
      return results;
    }
  }

 private:
  /// Moves values between a parameter list and a node, from left to right.
  struct Arguments {
    const Names& names;
    Tensors inputs;
    Attributes attributes;
    size_t inputs_taken = 0, attributes_taken = 0;

    void put(const Tensor& input) { inputs.push_back(input); }
    void put(const OptionalTensor& input) { inputs.push_back(input); }
    void put(const Tensors& rest) { inputs.insert(inputs.end(), rest.begin(), rest.end()); }
    void put(const auto& attribute) { attributes.emplace(names.at(attributes.size()), attribute); }

    template <class T>
    T take() {
      if constexpr (std::is_base_of_v<Tensor, T>) {
        const Tensor input = inputs_taken < inputs.size() ? inputs[inputs_taken] : Tensor();
        if (std::is_same_v<T, Tensor> && !input.defined()) fail("input {} is missing", inputs_taken);
        ++inputs_taken;
        return input;
      } else if constexpr (std::is_same_v<T, Tensors>) {
        Tensors rest;
        while (inputs_taken < inputs.size()) rest.push_back(take<Tensor>());
        return rest;
      } else {
        return attributes.get<T>(names.at(attributes_taken++));
      }
    }
  };

  static Tensors as_list(const Tensor& result) { return result.defined() ? Tensors{result} : Tensors{}; }
  static Tensors as_list(Tensors results) { return results; }

  Expansion expansion(std::string name, std::string filter, int priority, const auto& formula) const {
    const auto expand = [formula, names = names_](const Tensors& inputs, const Attributes& attributes,
                                                  const Target* target) {
      const TrustedScope in_bounds;
      Arguments arguments{names, inputs, attributes};
      using Values = std::tuple<const Target*, std::decay_t<Parameters>...>;
      return as_list(std::apply(formula, Values{target, arguments.template take<std::decay_t<Parameters>>()...}));
    };
    return {std::move(name), expand, std::move(filter), priority};
  }

  Names names_;
  OperatorRef op_;
};

/// An operator whose one expansion is a lambda.
auto define(std::string name, Names attributes, auto formula) {
  return Builtin(std::move(name), std::move(attributes), +formula);
}

}  // namespace tenfold::ops

// Calling any registered operator by its name, and registering those that are written in Python.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/module.h"
#include "bindings/gil.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "schedule/schedule.h"
#include "support/lists.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;

OperatorRef operator_named(const std::string& name) {
  OperatorRef op = find_operator(name);
  ensure(op != nullptr, "the operator " + name + " exists");
  return op;
}

/// The formula of an elementwise operator, applied to single values.
Expr call_on_values(const std::string& name, const Exprs& values, const Attributes& attributes) {
  const Tensors inputs = mapped(values, [](const Expr& value) { return placeholder({}, value.dtype(), "operand"); });
  const Tensor result = call(operator_named(name), inputs, attributes)[0];
  const Compute* formula = result.node().as<Call>()->definition[0].node().as<Compute>();
  ensure(formula != nullptr && !formula->reducer, "an elementwise operator is one formula");
  return substitute(formula->values[0], pair_up(mapped(inputs, [](const Tensor& t) { return t(); }), values));
}

/// It gets copies, which it may keep.
using Expand = std::function<Tensors(Tensors, Attributes)>;
using Arrange = std::function<void(Schedule*, Tensors)>;
using Expansions = std::vector<std::tuple<std::string, nb::callable, std::string, int>>;
using Schedules = std::vector<std::tuple<nb::callable, std::string>>;

Expansion checked_expansion(const std::string& op, const Expansions::value_type& given) {
  const auto expand = [op, expand = nb::cast<Expand>(guarded(std::get<1>(given)))](
                          const Tensors& inputs, const Attributes& attributes, const Target*) {
    const Locked locked;
    Tensors results = expand(inputs, attributes);
    for (const Node* part : nodes_between(inputs, results)) {
      if (part->as<Placeholder>()) fail("'{}' uses '{}', which is not among its inputs", op, part->results[0].name);
    }
    return results;
  };
  return {std::get<0>(given), expand, std::get<2>(given), std::get<3>(given)};
}

OperatorSchedule pinning(const Schedules::value_type& given) {
  const auto pin = [arrange = nb::cast<Arrange>(guarded(std::get<0>(given)))](const Tensors& inputs,
                                                                              const Tensors& results) {
    const Locked locked;
    return with_schedule(inputs, results, [&](Schedule& schedule) { arrange(&schedule, results); });
  };
  return {pin, std::get<std::string>(given)};
}

template <class T>
void set_attribute(Attributes& attributes, const std::string& name, const T& value) {
  attributes[name] = value;
}

}  // namespace

void bind_operators(nb::module_& module) {
  // Only the setter's name can tell the type of an empty list.
  nb::class_<Attributes>(module, "Attributes")
      .def(nb::init())
      .def("set", set_attribute<Attribute>)
      .def("set_reals", set_attribute<std::vector<double>>)
      .def("set_sizes", set_attribute<Exprs>)
      .def("items", [](const Attributes& self) { return std::map<std::string, Attribute>(self.begin(), self.end()); });

  module.def("has_operator", [](const std::string& name) { return find_operator(name) != nullptr; });
  module.def("call", [](const std::string& name, const Tensors& inputs, const Attributes& attributes) {
    return call(operator_named(name), inputs, attributes);
  });
  module.def("call_on_values", call_on_values);
  module.def(
      "define_operator",
      [](const std::string& name, const Expansions& expansions, const Schedules& schedules) {
        define_operator({name, mapped(expansions, [&](const auto& one) { return checked_expansion(name, one); }),
                         mapped(schedules, pinning)});
      },
      nb::sig("def define_operator(name: str, expansions: list[typing.Any], schedules: list[typing.Any], /) -> None"));
}

}  // namespace tenfold::python

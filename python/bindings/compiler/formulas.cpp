// Expressions, tensors, formulas and the loop builder. tenfold/values.py and tenfold/te wrap them.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/module.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "graph/loop_builder.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

nb::object constant_value(const Expr& e) {
  if (e.op() != Op::Const) return nb::none();
  if (is_float(e.dtype())) return nb::float_(e->real);
  if (e.dtype() == DType::Bool) return nb::bool_(e->integer != 0);
  return e.dtype() == DType::UInt64 ? nb::int_(static_cast<uint64_t>(e->integer)) : nb::int_(e->integer);
}

/// Whether it differs from one element of a formula, or one iteration of a loop, to the next.
bool varies(const Expr& e) {
  return std::ranges::any_of(find_all({e}, Op::Var), [](const Expr& var) { return var->estimate == 0; });
}

void bind_expressions(nb::module_& module) {
  nb::enum_<DType> types(module, "DType");
  for (int number = 0; number < std::ssize(dtype_table); ++number) {
    if (const auto dtype = dtype_from_number(number)) types.value(name_of(*dtype).data(), *dtype);
  }
  nb::class_<Expr>(module, "Expr")
      .def("dtype", &Expr::dtype)
      .def("value", constant_value, nb::sig("def value(self) -> int | float | None"))
      .def("varies", varies)
      .def("loads", [](const Expr& self) { return self->has_load; })
      .def("extent",
           [](const Expr& self) { return self.extent().defined() ? std::optional(self.extent()) : std::nullopt; })
      .def("same_as", [](const Expr& self, const Expr& other) { return self == other; })
      .def("__str__", [](const Expr& self) { return to_string(self); });

  module.def("real", [](DType dtype, double value) { return constant(dtype, value); });
  module.def("integer", integer_constant);
  module.def("lowest", lowest);
  module.def("highest", highest);
  module.def("dim", dim);
  module.def("axis", axis);
  module.def("cast", cast);
  module.def("fma", [](const Expr& a, const Expr& b, const Expr& c) { return fma(a, b, c); });
}

Tensor constant_from(DType dtype, const Ints& shape, const nb::bytes& elements, std::string name) {
  const auto copy = std::make_shared<const std::string>(elements.c_str(), elements.size());
  return constant_tensor(dtype, shape, {copy, reinterpret_cast<const std::byte*>(copy->data())}, std::move(name));
}

Tensors checked_compute(Exprs axes, Exprs values, std::optional<Reducer> reducer, Exprs reduce_axes, Expr where,
                        Exprs init, std::string name) {
  Compute formula{std::move(axes),        std::move(values), std::move(reducer),
                  std::move(reduce_axes), std::move(where),  std::move(init)};
  return with_checked_reads(compute(std::move(formula), std::move(name))[0].node());
}

/// A `SourceScope` for a `with` block. Within an operator's expansion, nodes keep the source of its use.
struct Source {
  std::string text;
  std::unique_ptr<SourceScope> scope;
};

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init())
      .def("defined", &Tensor::defined)
      .def("name", &Tensor::name)
      .def("dtype", &Tensor::dtype)
      .def("shape", &Tensor::shape)
      .def("serial", [](const Tensor& self) { return self.array()->serial; })
      .def("load", [](const Tensor& self, Index index) { return self(std::move(index)); })
      .def("padded", &Tensor::padded);
  nb::class_<Reducer>(module, "Reducer").def_static("of", reducer);
  nb::class_<Source>(module, "Source")
      .def(nb::init<std::string>())
      .def_static("current", SourceScope::current)
      .def("__enter__",
           [](Source& self) {
             if (SourceScope::current().empty()) self.scope = std::make_unique<SourceScope>(self.text);
           })
      .def(
          "__exit__", [](Source& self, const nb::args&) { self.scope.reset(); },
          nb::sig("def __exit__(self, *exception: object) -> None"));

  module.def("placeholder", [](Shape shape, DType dtype, std::string name) {
    return placeholder(std::move(shape), dtype, std::move(name));
  });
  module.def("constant", constant_from);
  module.def("tensor_of", tensor_of);
  module.def("compute", checked_compute, "axes"_a, "values"_a, "reducer"_a.none(), "reduce_axes"_a, "where"_a, "init"_a,
             "name"_a);
  module.def("measure", [](const Tensor& size, std::string name) {
    const MeasuredDim made = measure(size, std::move(name));
    return std::pair(made.symbol, made.measured);
  });
  module.def("require", require);
}

struct Buffer {
  ArrayRef array;
};

void bind_loop_builder(nb::module_& module) {
  const nb::class_<Buffer> buffer(module, "Buffer");
  nb::class_<LoopBuilder>(module, "LoopBuilder")
      .def(nb::init<std::string>())
      .def("output",
           [](LoopBuilder& self, const Shape& shape, DType dtype) { return Buffer{self.output(shape, dtype)}; })
      .def("buffer", [](LoopBuilder& self, const Shape& shape, DType dtype,
                        const std::string& name) { return Buffer{self.buffer(shape, dtype, name)}; })
      .def("read",
           [](LoopBuilder& self, const Buffer& from, const Index& index) { return self.read(from.array, index); })
      .def("write", [](LoopBuilder& self, const Buffer& to, const Index& index,
                       const Expr& value) { self.write(to.array, index, value); })
      .def("check", &LoopBuilder::check)
      .def("begin_range", &LoopBuilder::begin_range)
      .def("begin_if", &LoopBuilder::begin_if)
      .def("begin_else", &LoopBuilder::begin_else)
      .def("end", &LoopBuilder::end)
      .def("finish", &LoopBuilder::finish);
}

}  // namespace

void bind_formulas(nb::module_& module) {
  bind_expressions(module);
  bind_tensors(module);
  bind_loop_builder(module);
}

}  // namespace tenfold::python

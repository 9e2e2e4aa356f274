// The schedule's primitives. tenfold/te/schedule.py wraps them, and names a stage by its tensor so that no reference to
// one outlives a call.
#include "schedule/schedule.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/module.h"
#include "support/lists.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;

/// The stage's own loops for a `variant` of -1, and otherwise those of that specialization.
LoopNest& nest_of(Schedule& schedule, const Tensor& tensor, int variant) {
  Stage& stage = schedule[tensor];
  if (variant < 0) return stage;
  if (variant >= std::ssize(stage.specializations))
    fail("this specialization of '{}' was dropped by rfactor or cache_write; specialize after them", stage.name);
  return std::next(stage.specializations.begin(), variant)->nest;
}

void prefetch(Schedule& schedule, const Tensor& stage, int variant, const Tensor& read, const Expr& loop,
              const Expr& distance) {
  if (!contains(schedule[stage].inputs, read))
    fail("cannot prefetch '{}' in '{}', which does not read it", read.name(), stage.name());
  nest_of(schedule, stage, variant).prefetch({.array = read.array(), .loop = loop, .shift = distance});
}

void bind_loop_nest(nb::module_& module) {
  nb::class_<LoopNest>(module, "LoopNest")
      .def("loops", [](const LoopNest& self) { return mapped(self.loops, [](const Loop& l) { return l.axis; }); })
      .def("split",
           [](LoopNest& self, const Expr& loop, const Expr& factor) {
             const LoopNest::Parts parts = self.split(loop, factor);
             return std::pair(parts.outer, parts.inner);
           })
      .def("fuse", &LoopNest::fuse)
      .def("reorder", [](LoopNest& self, const Exprs& loops) { self.reorder(loops); })
      .def("vectorize", [](LoopNest& self, const Expr& loop) { self.vectorize(loop); })
      .def("unroll", [](LoopNest& self, const Expr& loop) { self.unroll(loop); })
      .def("parallel", [](LoopNest& self, const Expr& loop) { self.parallel(loop); })
      .def("bind", [](LoopNest& self, const Expr& loop, const std::string& place) { self.bind(loop, place); })
      .def("pipeline", [](LoopNest& self, const Expr& loop, int64_t buffers) { self.pipeline(loop, buffers); })
      .def("tensorize", [](LoopNest& self, const std::string& unit, const Expr& rows, const Expr& columns,
                           const Expr& depth) { self.tensorize(unit, rows, columns, depth); })
      .def("accumulate_in_blocks", [](LoopNest& self, const Expr& loop) { self.accumulate_in_blocks(loop); });
}

/// For each dimension in memory: its axis, divisor, size and padding.
using Dimensions = std::vector<std::tuple<int, int64_t, int64_t, int64_t>>;

void lay_out(Schedule& schedule, const Tensor& tensor, const Dimensions& dimensions) {
  Layout layout = Layout::row_major(tensor.rank());
  layout.dimensions.clear();
  for (const auto& [axis, divisor, size, padding] : dimensions)
    layout.dimensions.push_back({.axis = axis, .divisor = divisor, .size = size, .padding = padding});
  schedule[tensor].store_as(std::move(layout));
}

}  // namespace

void bind_schedule(nb::module_& module) {
  bind_loop_nest(module);
  using Self = Schedule&;
  using Of = const Tensor&;
  nb::class_<Schedule>(module, "Schedule")
      .def(nb::init<Graph>())
      .def("nest", nest_of, nb::rv_policy::reference_internal)
      .def("stages", [](Self s) { return mapped(s.stages(), [](const Stage* stage) { return stage->outputs[0]; }); })
      .def("outputs", [](Self s, Of stage) { return s[stage].outputs; })
      .def("inputs", [](Self s, Of stage) { return s[stage].inputs; })
      .def("axes", [](Self s, Of stage) { return s[stage].axes(); })
      .def("reduce_axes", [](Self s, Of stage) { return s[stage].reduce_axes(); })
      .def("specialize",
           [](Self s, Of stage, const Expr& condition) {
             s[stage].specialize(condition);
             return s[stage].specializations.size() - 1;
           })
      .def("prefetch", prefetch)
      .def("layout", lay_out)
      .def("inline", [](Self s, Of stage) { s.inline_stage(s[stage]); })
      .def("compute_at", [](Self s, Of stage, Of reader, const Expr& loop) { s.compute_at(s[stage], s[reader], loop); })
      .def("epilogue", [](Self s, Of stage, Of host) { s.epilogue(s[stage], s[host]); })
      .def("cache_read",
           [](Self s, Of tensor, const Tensors& readers) {
             return s.cache_read(tensor, mapped(readers, [&](Of reader) { return &s[reader]; })).outputs[0];
           })
      .def("cache_write", [](Self s, Of stage) { return s.cache_write(s[stage]).outputs[0]; })
      .def("rfactor", [](Self s, Of stage, const Expr& loop) { return s.rfactor(s[stage], loop).outputs[0]; })
      .def("__str__", [](Self s) { return to_string(s); });
}

}  // namespace tenfold::python

// The parts of tenfold._compiler. Each is bound by the file of its name.
#pragma once

#include <nanobind/nanobind.h>

namespace tenfold::python {

void bind_formulas(nanobind::module_& module);
void bind_operators(nanobind::module_& module);
void bind_schedule(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_interpreter(nanobind::module_& module);
void bind_onnx(nanobind::module_& module);
void bind_driver(nanobind::module_& module);

}  // namespace tenfold::python

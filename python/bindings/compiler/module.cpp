#include "bindings/compiler/module.h"

#include "bindings/arrays.h"
#include "support/fork.h"

namespace tenfold::python {

NB_MODULE(_compiler, module) {
  nb::module_::import_("tenfold._runtime");  // For Model and the errors.
  import_numpy();
  // The registry keeps users' operators, and all that they refer to, until the process ends.
  nb::set_leak_warnings(false);
  Py_AtExit(halt_other_threads);  // A daemon thread may be compiling.
  bind_formulas(module);
  bind_operators(module);
  bind_graph(module);
  bind_schedule(module);
  bind_driver(module);
  bind_interpreter(module);
  bind_onnx(module);
}

}  // namespace tenfold::python

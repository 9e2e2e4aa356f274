#include "bindings/compiler/module.h"

#include "bindings/arrays.h"

namespace tenfold::python {

NB_MODULE(_compiler, module) {
  nb::module_::import_("tenfold._runtime");  // For Model and the errors.
  import_numpy();
  bind_graph(module);
  bind_interpreter(module);
  bind_driver(module);
}

}  // namespace tenfold::python

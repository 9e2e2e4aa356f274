// Compiling and emitting. tenfold/compiler.py gives these their keywords.
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/module.h"
#include "bindings/gil.h"
#include "driver/cache.h"
#include "driver/compile.h"
#include "schedule/schedule.h"

namespace tenfold::python {

namespace nb = nanobind;
using namespace nb::literals;

namespace {

/// Lets Ctrl-C stop a compile.
void poll_signals() {
  const Locked locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void bind_driver(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Options")
      .def("__init__",
           [](CompileOptions* self) { new (self) CompileOptions{.show_progress = true, .poll = poll_signals}; })
      .def_rw("target", &CompileOptions::target)
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("device", &CompileOptions::device)
      .def_rw("package_folders", &CompileOptions::package_folders)
      .def_rw("expansions", &CompileOptions::expansions)
      .def_rw("dims", &CompileOptions::dims)
      .def_rw("schedule", &CompileOptions::schedule)
      .def_rw("kv_cache", &CompileOptions::kv_cache)
      .def_rw("outputs", &CompileOptions::outputs)
      .def_rw("dump_dir", &CompileOptions::dump_dir);

  const nb::call_guard<Unlocked> unlocked;
  module.def("compile", &compile, "graph"_a, "options"_a, unlocked);
  module.def("emit", &emit, "graph"_a, "form"_a, "options"_a, unlocked);
  module.def("digest", [](const nb::ndarray<const uint8_t, nb::c_contig>& bytes) {
    const Unlocked released;
    return digest(std::as_bytes(std::span(bytes.data(), bytes.size())));
  });
}

}  // namespace tenfold::python

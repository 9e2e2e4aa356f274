// Lets the importer ask a tenfold.specialize.Call about its arguments.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "graph/interpret.h"
#include "onnx/import.h"

namespace tenfold::python {

/// Null for None. It takes the GIL when it needs it, and `call` must outlive it.
std::unique_ptr<Caller> caller_from(nanobind::handle call);

/// Dense copies of the arrays in a mapping. Python's numbers take the types of `inputs`.
Feed feed_from(const Tensors& inputs, nanobind::handle given);

}  // namespace tenfold::python

// The whole C++ API: formulas, operators, schedules, ONNX and the compiler. Link with tenfold::compiler.
#pragma once

#include <tenfold/error.h>
#include <tenfold/model.h>

#include "driver/check.h"
#include "driver/compile.h"
#include "driver/read_graph.h"
#include "graph/control.h"
#include "graph/cost.h"
#include "graph/dot.h"
#include "graph/formula.h"
#include "graph/interpret.h"
#include "graph/json.h"
#include "graph/loop_builder.h"
#include "graph/operator.h"
#include "graph/print.h"
#include "graph/retype.h"
#include "onnx/import.h"
#include "ops/ops.h"
#include "schedule/schedule.h"

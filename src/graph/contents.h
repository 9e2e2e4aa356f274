// What a node holds, whatever its kind.
#pragma once

#include <string>
#include <vector>

#include "graph/tensor.h"

namespace tenfold {

/// "matmul" for a library node; else "placeholder", "constant", "compute", "scatter", "extern", "measure", "if" or
/// "loop".
std::string op_name(const Node& node);

/// The axes, formulas and symbolic attributes in a node's kind.
Exprs expressions_of(const Node::Kind& kind);

/// The nodes of a library node's default expansion, each after its inputs.
std::vector<const Node*> parts_of(const Node& call);

/// The dimensions that a node binds as it runs, those within its default expansion included.
Exprs measured_by(const Node& node);

/// Whether a reducer just adds single values.
bool is_sum(const Reducer& reducer);

}  // namespace tenfold

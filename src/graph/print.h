// Graphs as text for people.
#pragma once

#include <string>

#include "expr/print.h"
#include "graph/contents.h"
#include "graph/graph.h"

namespace tenfold {

/// A line for each input, node, requirement and output.
std::string to_string(const Graph& graph);

std::string to_string(const Attribute& attribute, const Naming& naming = {});

/// "then", "else" or "body".
std::string_view role_of_body(const Control& control, size_t number);

/// "float32[batch, 384]"
std::string type_of(const Array& array, const Naming& naming = {});

}  // namespace tenfold

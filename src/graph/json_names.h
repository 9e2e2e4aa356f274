// The words that the JSON writer and reader share. Each list is in the order of its type's alternatives.
#pragma once

#include <array>
#include <string_view>

#include "graph/attributes.h"

namespace tenfold {

inline constexpr std::string_view graph_format_name = "tenfold-graph";

inline constexpr std::array attribute_type_names = {"bool", "int",    "float", "string", "dtype",
                                                    "ints", "floats", "expr",  "exprs"};
static_assert(attribute_type_names.size() == std::variant_size_v<Attribute>);

inline constexpr std::array loop_kind_names = {"serial", "parallel", "unrolled", "vector"};

/// The other kinds of memory appear only once a graph is lowered.
inline constexpr std::array memory_names = {"registers", "scratch", "workspace"};

}  // namespace tenfold

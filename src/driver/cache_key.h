// What decides the outcome of a compile.
#pragma once

#include <span>
#include <string>

#include "driver/compilation.h"
#include "driver/recipe.h"

namespace tenfold {

/// Runs each through its expansion. By then the options, the hand schedule and users' operators have all shown in its
/// graph, and the rest follows from that, the target and this build of the compiler. Adds the graphs' constants to
/// `constants`, in an order that the key fixes.
std::string cache_key(std::span<Compilation> compilations, Constants& constants);

}  // namespace tenfold

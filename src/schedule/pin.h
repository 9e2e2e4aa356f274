// What other folders may know of the pins that carry hand schedules.
#pragma once

#include "graph/json.h"

namespace tenfold {

/// Says all that the pins of one graph hold, in words that are the same in every process.
JsonSummary::PinWriter pin_describer();

}  // namespace tenfold

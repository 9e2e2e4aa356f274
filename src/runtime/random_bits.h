// Where unseeded random numbers come from: the system, each time. No state is kept, so a fork has none to repeat.
#pragma once

#include <cstdint>

namespace tenfold::runtime {

/// A new non-negative number.
int64_t random_bits();

/// While it lives, `random_bits` gives 0 on this thread, so that two ways of running a model can be compared.
class FixedRandomBits {
 public:
  FixedRandomBits();
  ~FixedRandomBits();
  FixedRandomBits(const FixedRandomBits&) = delete;
  FixedRandomBits& operator=(const FixedRandomBits&) = delete;
};

}  // namespace tenfold::runtime

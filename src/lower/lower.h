// From a schedule to loop programs: one that runs on each call, and one that runs once, to make the weights.
#pragma once

#include "loops/program.h"
#include "runtime/signature.h"
#include "schedule/schedule.h"

namespace tenfold {

struct Lowered {
  /// Bytes that go into the weights as they are.
  struct Verbatim {
    Bytes data;
    int64_t offset = 0, size = 0;
  };

  Program program;
  Signature signature;

  int64_t weight_bytes = 0;
  std::vector<Verbatim> verbatim;

  /// Computes the folded stages. It reads `folding_inputs`, and its outputs belong at `folding_offsets` in the weights.
  Program folding;
  Signature folding_signature;
  std::vector<Bytes> folding_inputs;
  std::vector<int64_t> folding_offsets;
};

Lowered lower(Schedule& schedule, const Target& target);

}  // namespace tenfold

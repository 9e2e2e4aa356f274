#include "runtime/random_bits.h"

#include <unistd.h>

#include "runtime/message.h"

namespace tenfold::runtime {
namespace {

thread_local int fixing_scopes = 0;

}  // namespace

int64_t random_bits() {
  int64_t bits = 0;
  if (fixing_scopes == 0 && getentropy(&bits, sizeof bits) != 0) refuse<Unsupported>("the system gives no random bits");
  return bits & INT64_MAX;
}

FixedRandomBits::FixedRandomBits() { ++fixing_scopes; }
FixedRandomBits::~FixedRandomBits() { --fixing_scopes; }

}  // namespace tenfold::runtime

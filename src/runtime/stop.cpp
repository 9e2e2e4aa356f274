#include "runtime/stop.h"

#include <utility>

namespace tenfold::runtime {
namespace {

constinit thread_local tenfold_stop_check current{};

}  // namespace

tenfold_stop_check exchange_stop_check(tenfold_stop_check check) { return std::exchange(current, check); }

void poll_stop_check() {
  const auto [should_stop, context] = current;
  if (should_stop != nullptr && should_stop(context)) throw Stopped();
}

}  // namespace tenfold::runtime

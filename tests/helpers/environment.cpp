// These tests are of the compiler, so they neither use nor fill the user's compile cache.
#include <cstdlib>

namespace {

[[maybe_unused]] const int status = setenv("TENFOLD_CACHE_MB", "0", 1);

}  // namespace

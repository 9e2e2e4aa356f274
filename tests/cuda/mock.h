// A stand-in for CUDA's driver and NVRTC, built against NVIDIA's own headers. It aborts on a call that breaks a
// documented rule, and takes each liberty that the documentation allows: work runs as late as it may, a copy reads its
// source only then, and the host can't touch device memory.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "device.h"

#define REQUIRE(rule) ((rule) ? void() : mock::broken(#rule, __func__))

namespace mock {

[[noreturn]] inline void broken(const char* rule, const char* function) {
  fprintf(stderr, "mock CUDA: %s requires %s\n", function, rule);
  abort();
}

/// Runs each block in turn, from the last.
void run_grid(const Entry& entry, void** parameters, unsigned blocks, unsigned threads, size_t shared_bytes);

}  // namespace mock

// Shields compiled code and the compiler from a caller that flushes denormals or rounds another way, so that results
// never vary.
#pragma once

#include <cstdint>

namespace tenfold::runtime {

/// Gives this thread IEEE's default mode while the scope lives. Threads that it starts meanwhile inherit that mode.
/// <cfenv> would take several times as long as a whole small call.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (differs()) write(standard);
  }
  ~DefaultFloatMode() {
    if (differs()) write(outer_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t standard = 0x1f80, status_flags = 0x3f;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr uint64_t standard = 0, status_flags = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  bool differs() const { return (outer_ & ~status_flags) != standard; }

  uint64_t outer_ = read();
};

}  // namespace tenfold::runtime

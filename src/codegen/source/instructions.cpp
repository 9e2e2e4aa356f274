#include "codegen/source/instructions.h"

#include <fmt/format.h>

#include <algorithm>

namespace tenfold::source {
namespace {

constexpr std::string_view conversions = R"(
INLINE float from_float16(ushort a) { float b; asm("cvt.f32.f16 %0, %1;" : "=f"(b) : "h"(a)); return b; }
INLINE ushort to_float16(float a) { ushort b; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(b) : "f"(a)); return b; }
INLINE float from_bfloat16(ushort a) { return __uint_as_float((uint)a << 16); }
INLINE ushort to_bfloat16(float a) { ushort b; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(b) : "f"(a)); return b; }
)";

constexpr std::string_view copies = R"(
template <int bytes>
INLINE void start_copy(void* to, const void* from, bool exists) {
  if (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(in_shared(to)), "l"(from), "r"(exists ? 16 : 0) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 :: "r"(in_shared(to)), "l"(from), "r"(exists ? bytes : 0), "n"(bytes) : "memory");
  }
}

template <int unfinished>
INLINE void await_copies() {
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" :: "n"(unfinished) : "memory");
}
)";

constexpr std::string_view products = R"(
// Four matrices of 8 x 8. Each thread names one row of one, and gets two elements of each.
template <bool is_transposed>
INLINE void load_matrices(uint* r, const ushort* row) {
#define LOAD(form) asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                                : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(in_shared(row)) : "memory")
  if (is_transposed) LOAD(".trans"); else LOAD("");
}

template <bool is_bfloat16>
INLINE void multiply_16x8x16(float* d, const uint* a, const uint* b) {
#define MULTIPLY(T) asm("mma.sync.aligned.m16n8k16.row.col.f32." T "." T ".f32 " \
                        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
                        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if (is_bfloat16) MULTIPLY("bf16"); else MULTIPLY("f16");
}
)";

template <class Kind>
bool holds(const Program& program) {
  return std::ranges::any_of(program.kernels, [](const Kernel& k) { return !all_of_kind<Kind>(k.body).empty(); });
}

}  // namespace

std::string cuda_instructions(const Program& program) {
  return fmt::format(R"(
#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
INLINE uint in_shared(const void* place) {{ return (uint)__cvta_generic_to_shared(place); }}
{}{}{}#endif
)",
                     conversions, holds<Copy>(program) ? copies : "", holds<Multiply>(program) ? products : "");
}

}  // namespace tenfold::source

#include "codegen/source/instructions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "expr/walk.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold::source {
namespace {

using namespace fmt::literals;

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

constexpr std::string_view by_warps = R"(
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

constexpr std::string_view by_groups = R"(
// Lets the unit see what this thread has stored in shared memory.
INLINE void show_to_unit() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Once all have finished, the empty statements keep each use of a sum after the wait.
template <int unfinished, int count>
INLINE void await_products(float (&d)[count]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(unfinished) : "memory");
#pragma unroll
  for (int i = 0; i < (unfinished == 0 ? count : 0); ++i) asm volatile("" : "+f"(d[i]) :: "memory");
}

// Where a factor starts, the bytes between its panels and between eights of its lines, and that lines are swizzled.
INLINE ulong describe(const ushort* first, int between_panels) {
  return in_shared(first) >> 4 & 0x3fff | between_panels >> 4 << 16 | 1024UL >> 4 << 32 | 1UL << 62;
}

template <int columns, bool is_bfloat16, bool is_left_transposed, bool is_right_transposed>
INLINE void start_product(float* d, ulong left, ulong right);
)";

constexpr std::string_view one_product = R"(
template <>
__device__ __forceinline__ void start_product{form}(float* d, ulong left, ulong right) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{T}.{T} {{{sums}}}, %{left}, %{right}, 1, 1, 1, {turns};"
               : {operands}
               : "l"(left), "l"(right));
}}
)";

template <class Kind>
std::vector<Kind> in_kernels(const Program& program) {
  std::vector<Kind> found;
  for (const Kernel& kernel : program.kernels) found = joined(std::move(found), all_of_kind<Kind>(kernel.body));
  return found;
}

std::string transpositions(const Multiply& m) {
  return fmt::format("{:d}, {:d}", !lies_along_depth(m, m.left), !lies_along_depth(m, m.right));
}

/// The instruction names each of its registers.
std::string product_for(const Multiply& m) {
  const int64_t columns = m.column.extent()->high, count = columns / 2;
  std::vector<std::string> sums, operands;
  for (int64_t i = 0; i < count; ++i) {
    sums.push_back(fmt::format("%{}", i));
    operands.push_back(fmt::format("\"+f\"(d[{}])", i));
  }
  return fmt::format(one_product, "form"_a = form_of(m), "columns"_a = columns, "left"_a = count, "right"_a = count + 1,
                     "T"_a = m.left.dtype() == DType::BFloat16 ? "bf16" : "f16", "turns"_a = transpositions(m),
                     "sums"_a = fmt::to_string(fmt::join(sums, ", ")),
                     "operands"_a = fmt::to_string(fmt::join(operands, ", ")));
}

}  // namespace

bool lies_along_depth(const Multiply& multiply, const Expr& factor) {
  const auto at = [&](int64_t k) { return substitute(factor.arg(0), {{multiply.depth, k}}); };
  return (at(1) - at(0)).is(1);
}

std::string form_of(const Multiply& m) {
  return fmt::format("<{}, {}, {}>", m.column.extent()->high, m.left.dtype() == DType::BFloat16, transpositions(m));
}

bool has_own_generation_code(const Program& program) {
  return std::ranges::any_of(in_kernels<Multiply>(program), [](const Multiply& m) { return m.unit->runs_alone; });
}

std::string cuda_instructions(const Program& program) {
  std::string text(conversions);
  if (!in_kernels<Copy>(program).empty()) text += copies;
  std::map<std::string, std::string> products;
  for (const Multiply& multiply : in_kernels<Multiply>(program)) {
    if (multiply.unit->runs_alone) products.try_emplace(form_of(multiply), product_for(multiply));
  }
  if (!in_kernels<Multiply>(program).empty()) text += by_warps;
  if (!products.empty()) {
    text += fmt::format("\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL{}", by_groups);
    for (const auto& [form, definition] : products) text += definition;
    text += "#endif\n";
  }
  return fmt::format(R"(
#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
INLINE uint in_shared(const void* place) {{ return (uint)__cvta_generic_to_shared(place); }}
{}#endif
)",
                     text);
}

}  // namespace tenfold::source

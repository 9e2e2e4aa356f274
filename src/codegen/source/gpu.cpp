// The two GPU dialects, and the file around their kernels.
#include "codegen/source/gpu.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/source/instructions.h"
#include "codegen/source/kernel.h"
#include "expr/walk.h"

namespace tenfold::source {
namespace {

/// By OpenCL's names, which are also the stems of CUDA's vector types.
std::string type_name(DType t) {
  constexpr std::string_view integers[] = {"", "char", "short", "", "int", "", "", "", "long"};
  if (t == DType::Bool) return "bool";
  if (is_float(t)) return t == DType::Float32 ? "float" : "double";
  return fmt::format("{}{}", is_unsigned(t) ? "u" : t == DType::Int8 ? "signed " : "", integers[size_of(t)]);
}

constexpr GpuDialect opencl = {
    {.type = type_name,
     .math = [](std::string_view function, DType) { return std::string(function); },
     .is_gpu = true,
     .helper = "static inline",
     .bitcast = "const union {{ {F} from; {T} to; }} bits = {{a}};\n  return bits.to;",
     .pointer = "__global {T}*",
     .unroll = "#pragma unroll"},
    /*head=*/"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))\nvoid {name}({parameters})",
    /*array=*/"__global {T}* restrict {name}, const ulong {name}_offset",
    /*find_array=*/"{name} += {name}_offset / sizeof *{name};",
    /*lists_parameters=*/true,
    /*block=*/"get_group_id(0)",
    /*thread=*/"get_local_id(0)",
    /*shared=*/"__local {T} {name}[{count}] __attribute__((aligned(16)));",
    /*shared_pointer=*/"__local {T}*",
    /*barrier=*/"barrier(CLK_LOCAL_MEM_FENCE);",
    /*shuffle=*/"",
    /*claim=*/"atomic_cmpxchg({flag}, 0, 1) == 0",
};

constexpr std::string_view opencl_opening = R"(// Kernels compiled by Tenfold.
// Build them as OpenCL C 1.2, with -cl-fp32-correctly-rounded-divide-sqrt.
#pragma OPENCL FP_CONTRACT OFF
)";

constexpr GpuDialect cuda = {
    {.type = type_name,
     .math = [](std::string_view function,
                DType t) { return fmt::format("{}{}", function, t == DType::Float32 ? "f" : ""); },
     .is_gpu = true,
     .helper = "static __device__ __forceinline__",
     .bitcast = "{T} b;\n  memcpy(&b, &a, sizeof b);\n  return b;",
     .pointer = "{T}*",
     .unroll = "#pragma unroll"},
    /*head=*/"extern \"C\" __global__ __launch_bounds__({threads}{blocks})\nvoid {name}({parameters})",
    /*array=*/"{T}* __restrict__ {name}",
    /*find_array=*/"",
    /*lists_parameters=*/false,
    /*block=*/"blockIdx.x",
    /*thread=*/"threadIdx.x",
    /*shared=*/"{T}* const {name} = ({T}*)(shared + {offset});",
    /*shared_pointer=*/"{T}*",
    /*barrier=*/"__syncthreads();",
    /*shuffle=*/"__shfl_sync(0xffffffff, {value}, {thread})",
    /*claim=*/"atomicCAS({flag}, 0, 1) == 0",
};

constexpr std::string_view cuda_opening = R"(// Kernels compiled by Tenfold. Build them with --fmad=false.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#endif

#define EIGHT(name, T) struct __align__(8 * sizeof(T)) name##8 { T s0, s1, s2, s3, s4, s5, s6, s7; }
EIGHT(char, signed char);
EIGHT(uchar, uchar);
EIGHT(short, short);
EIGHT(ushort, ushort);

// Sized by the launch, since only that can go beyond 48 KB.
extern __shared__ __align__(128) uchar shared[];

// The place of a 16-bit element, where each line of 128 bytes has its eighths in an order that its number gives.
static __device__ __forceinline__ int swizzled(int i) { return i ^ (i >> 3 & 56); }
)";

constexpr std::string_view cuda_copy = R"(
// The runtime's own kernel, for inputs with strides, which are in bytes.
struct strided_copy {
  uchar* to;
  const uchar* from;
  long count, element_bytes, rank, shape[32], strides[32];
};

extern "C" __global__ __launch_bounds__(256)
void copy_dense(const strided_copy a) {
  for (long i = blockIdx.x * 256L + threadIdx.x; i < a.count; i += gridDim.x * 256L) {
    const uchar* from = a.from;
    for (long axis = a.rank - 1, rest = i; axis >= 0; rest /= a.shape[axis--])
      from += rest % a.shape[axis] * a.strides[axis];
#pragma unroll 1
    for (long b = 0; b < a.element_bytes; ++b) a.to[i * a.element_bytes + b] = from[b];
  }
}
)";

bool uses_float64(const Kernel& kernel) {
  const auto is_double = [](const Expr& e) { return e.dtype() == DType::Float64; };
  return std::ranges::any_of(subexpressions(expressions_in(kernel.body)), is_double);
}

}  // namespace

DeviceCode gpu_file(const Program& program, GpuApi api) {
  const bool is_cuda = api == GpuApi::Cuda;
  const GpuDialect& dialect = is_cuda ? cuda : opencl;
  const bool may_fail = std::ranges::any_of(program.kernels, has_checks);
  DeviceCode code{.api = is_cuda ? "cuda" : "opencl", .text = std::string(is_cuda ? cuda_opening : opencl_opening)};
  if (is_cuda) code.text += cuda_instructions(program) + std::string(cuda_copy);
  if (!is_cuda && std::ranges::any_of(program.kernels, uses_float64))
    code.text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";

  ScalarPrinter scalars(dialect);
  Identifiers globals;
  std::string kernels;
  for (const Kernel& kernel : program.kernels) {
    const std::string name = globals.fresh(kernel.name);
    kernels += KernelPrinter(dialect, scalars, globals, code).text_of(kernel, name, may_fail) + "\n";
  }
  code.text += "\n" + scalars.helpers() + kernels;
  return code;
}

}  // namespace tenfold::source

// Lets the host's compiler build CUDA source. The mock driver runs each of a block's threads as a coroutine.
#pragma once

#include <math.h>
#include <string.h>

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

namespace mock {

struct Coordinate {
  unsigned x;
};

/// What a module exports for each kernel, as `entry_NAME`.
struct Entry {
  void (*run)(void** parameters);
  const size_t* sizes;  ///< Of the parameters, and then 0.
  unsigned most_threads;
};

template <auto kernel, class... Parameters>
constexpr Entry describe(void (*)(Parameters...), unsigned most_threads) {
  constexpr auto run = [](void** parameters) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      kernel(*static_cast<Parameters*>(parameters[i])...);
    }(std::index_sequence_for<Parameters...>());
  };
  return {run, new size_t[]{sizeof(Parameters)..., 0}, most_threads};
}

template <class T, int lanes>
struct Vector;
template <class T>
struct alignas(2 * sizeof(T)) Vector<T, 2> {
  T x, y;
};
template <class T>
struct alignas(4 * sizeof(T)) Vector<T, 4> {
  T x, y, z, w;
};

constexpr size_t most_shared_bytes = size_t{227} << 10;

using Offer = std::array<uint64_t, 6>;
/// Waits for the whole warp, and gives what each of its threads offered.
const Offer* exchange(const Offer& own);

void start_copy(std::function<void()> action);
/// Closes a group of the thread's copies, and then makes all but the last groups.
void await_copies(size_t unfinished_groups);

}  // namespace mock

extern mock::Coordinate threadIdx, blockIdx, gridDim;
extern unsigned char shared[];

void __syncthreads();

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  if (mask != 0xffffffff || lane < 0) abort();
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = mock::exchange({bits})[lane % 32][0];
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline int atomicCAS(int* place, int expected, int wanted) {
  return std::exchange(*place, *place == expected ? wanted : *place);
}

#ifdef MOCK_MODULE
#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

#define VECTORS(name, T)              \
  using name##2 = mock::Vector<T, 2>; \
  using name##4 = mock::Vector<T, 4>
VECTORS(char, signed char);
VECTORS(uchar, unsigned char);
VECTORS(short, short);
VECTORS(ushort, unsigned short);
VECTORS(int, int);
VECTORS(uint, unsigned);
VECTORS(long, long);
VECTORS(ulong, unsigned long);
VECTORS(float, float);
VECTORS(double, double);
#endif

// The functions that CUDA source writes in PTX, after that language's manual. A copy that runs alone happens
// only when it is waited for.
#pragma once

#include "device.h"

inline float from_float16(ushort a) { return std::bit_cast<_Float16>(a); }
inline ushort to_float16(float a) { return std::bit_cast<ushort>(static_cast<_Float16>(a)); }
inline float from_bfloat16(ushort a) { return std::bit_cast<float>(uint32_t{a} << 16); }
inline ushort to_bfloat16(float a) {
  const auto bits = std::bit_cast<uint32_t>(a);
  return a != a ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <bool is_bfloat16>
float widened(ushort bits) {
  return is_bfloat16 ? from_bfloat16(bits) : from_float16(bits);
}

template <int bytes>
void start_copy(void* to, const void* from, bool exists) {
  if ((reinterpret_cast<uintptr_t>(to) | (exists ? reinterpret_cast<uintptr_t>(from) : 0)) % bytes != 0) abort();
  memset(to, 0xff, bytes);  // It may land at any time, so what was there is gone.
  mock::start_copy([=] { exists ? memcpy(to, from, bytes) : memset(to, 0, bytes); });
}

template <int unfinished>
void await_copies() {
  mock::await_copies(unfinished);
}

template <bool is_transposed>
void load_matrices(uint* r, const ushort* row) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) abort();
  const mock::Offer* rows = mock::exchange({reinterpret_cast<uintptr_t>(row)});
  const unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](unsigned i, unsigned j) -> uint {
      return reinterpret_cast<const ushort*>(rows[8 * matrix + (is_transposed ? j : i)][0])[is_transposed ? i : j];
    };
    r[matrix] = at(group, pair) | at(group, pair + 1) << 16;
  }
}

template <bool is_bfloat16>
void multiply_16x8x16(float* d, const uint* a, const uint* b) {
  const mock::Offer* lanes = mock::exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = threadIdx.x % 32 / 4 + i / 2 * 8, column = threadIdx.x % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      const ushort left = lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2] >> k % 2 * 16;
      const ushort right = lanes[column * 4 + k % 8 / 2][4 + k / 8] >> k % 2 * 16;
      d[i] += widened<is_bfloat16>(left) * widened<is_bfloat16>(right);
    }
  }
}

#include "runtime/checksum.h"

#include <bit>
#include <cstring>

namespace tenfold::runtime {
namespace {

constexpr uint64_t p1 = 0x9e3779b185ebca87, p2 = 0xc2b2ae3d27d4eb4f, p3 = 0x165667b19e3779f9, p4 = 0x85ebca77c2b2ae63,
                   p5 = 0x27d4eb2f165667c5;

template <class Word>
uint64_t take(std::span<const std::byte>& bytes) {
  Word word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes = bytes.subspan(sizeof word);
  return word;
}

uint64_t mix(uint64_t lane, uint64_t word) { return std::rotl(lane + word * p2, 31) * p1; }

}  // namespace

uint64_t xxh64(std::span<const std::byte> bytes) {
  const size_t size = bytes.size();
  uint64_t hash = p5;
  if (size >= 32) {
    uint64_t a = p1 + p2, b = p2, c = 0, d = -p1;
    while (bytes.size() >= 32) {
      a = mix(a, take<uint64_t>(bytes));
      b = mix(b, take<uint64_t>(bytes));
      c = mix(c, take<uint64_t>(bytes));
      d = mix(d, take<uint64_t>(bytes));
    }
    hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
    for (const uint64_t lane : {a, b, c, d}) hash = (hash ^ mix(0, lane)) * p1 + p4;
  }
  hash += size;
  while (bytes.size() >= 8) hash = std::rotl(hash ^ mix(0, take<uint64_t>(bytes)), 27) * p1 + p4;
  if (bytes.size() >= 4) hash = std::rotl(hash ^ take<uint32_t>(bytes) * p1, 23) * p2 + p3;
  while (!bytes.empty()) hash = std::rotl(hash ^ take<uint8_t>(bytes) * p5, 11) * p1;
  hash = (hash ^ hash >> 33) * p2;
  hash = (hash ^ hash >> 29) * p3;
  return hash ^ hash >> 32;
}

uint64_t fnv1a(std::span<const std::byte> bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const std::byte b : bytes) hash = (hash ^ uint8_t(b)) * 0x100000001b3;
  return hash;
}

}  // namespace tenfold::runtime

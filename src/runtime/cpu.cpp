#include "runtime/cpu.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <fstream>
#include <memory>

#include "runtime/affinity.h"
#include "support/fork.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace tenfold::runtime {
namespace {

enum Register : uint8_t { eax, ebx, ecx, edx };

/// The registers that the system must save for a feature to be usable, as bits of XCR0.
enum State : uint8_t { none = 0, ymm = 0x06, zmm = 0xe6 };

struct X86Feature {
  const char* name;
  unsigned leaf, subleaf;  ///< Of CPUID.
  Register answer;
  int bit;
  State state;
};

// clang-format off
constexpr auto x86_features = std::to_array<X86Feature>({
    {"sse2",            1, 0, edx, 26, none},
    {"sse3",            1, 0, ecx,  0, none},
    {"ssse3",           1, 0, ecx,  9, none},
    {"sse4.1",          1, 0, ecx, 19, none},
    {"sse4.2",          1, 0, ecx, 20, none},
    {"movbe",           1, 0, ecx, 22, none},
    {"popcnt",          1, 0, ecx, 23, none},
    {"lzcnt",  0x80000001, 0, ecx,  5, none},
    {"bmi",             7, 0, ebx,  3, none},
    {"bmi2",            7, 0, ebx,  8, none},
    {"gfni",            7, 0, ecx,  8, none},
    {"avx",             1, 0, ecx, 28, ymm},
    {"f16c",            1, 0, ecx, 29, ymm},
    {"fma",             1, 0, ecx, 12, ymm},
    {"avx2",            7, 0, ebx,  5, ymm},
    {"avxvnni",         7, 1, eax,  4, ymm},
    {"avx512f",         7, 0, ebx, 16, zmm},
    {"avx512dq",        7, 0, ebx, 17, zmm},
    {"avx512ifma",      7, 0, ebx, 21, zmm},
    {"avx512cd",        7, 0, ebx, 28, zmm},
    {"avx512bw",        7, 0, ebx, 30, zmm},
    {"avx512vl",        7, 0, ebx, 31, zmm},
    {"avx512vbmi",      7, 0, ecx,  1, zmm},
    {"avx512vbmi2",     7, 0, ecx,  6, zmm},
    {"avx512vnni",      7, 0, ecx, 11, zmm},
    {"avx512bitalg",    7, 0, ecx, 12, zmm},
    {"avx512vpopcntdq", 7, 0, ecx, 14, zmm},
    {"avx512fp16",      7, 0, edx, 23, zmm},
    {"avx512bf16",      7, 1, eax,  5, zmm},
});
// clang-format on

struct ArmFeature {
  const char* name;
  int word;  ///< 1 for Linux's AT_HWCAP, 2 for AT_HWCAP2.
  int bit;
};

// SVE is left out: vectors have a fixed width here, and NEON serves them.
constexpr auto arm_features = std::to_array<ArmFeature>({
    {"fp-armv8", 1, 0},
    {"neon", 1, 1},
    {"fullfp16", 1, 10},
    {"rdm", 1, 12},
    {"dotprod", 1, 20},
    {"fp16fml", 1, 23},
    {"i8mm", 2, 13},
    {"bf16", 2, 14},
});

#if defined(__x86_64__)
constexpr const auto& host_table = x86_features;

bool cpuid_bit(unsigned leaf, unsigned subleaf, Register answer, int bit) {
  std::array<unsigned, 4> r{};
  return __get_cpuid_count(leaf, subleaf, &r[eax], &r[ebx], &r[ecx], &r[edx]) != 0 && (r[answer] >> bit & 1) != 0;
}

unsigned saved_state() {
  constexpr int osxsave = 27;
  unsigned state = 0;
  if (cpuid_bit(1, 0, ecx, osxsave)) asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

bool detect(const X86Feature& feature) {
  static const unsigned saved = saved_state();
  return (saved & feature.state) == feature.state &&
         cpuid_bit(feature.leaf, feature.subleaf, feature.answer, feature.bit);
}
#else
constexpr const auto& host_table = arm_features;

bool detect(const ArmFeature& feature) {
  return (getauxval(feature.word == 1 ? AT_HWCAP : AT_HWCAP2) >> feature.bit & 1) != 0;
}
#endif

std::vector<std::string> names_in(const auto& table, auto keep) {
  std::vector<std::string> names;
  for (const auto& feature : table) {
    if (keep(feature)) names.emplace_back(feature.name);
  }
  return names;
}

/// Of one cgroup, in either version of its files.
int quota_of(const std::string& mount, const std::string& group) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(mount + group + "/cpu.max") >> quota >> period)) {
    std::ifstream(mount + "/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(mount + "/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

struct Processors {
  cpu_set_t allowed = process_affinity();
  int count = std::min(CPU_COUNT(&allowed), cgroup_quota());
};

constinit std::atomic<const Processors*> counted = nullptr;
[[maybe_unused]] const int recount_on_fork = pthread_atfork(nullptr, nullptr, [] { delete counted.exchange(nullptr); });

[[gnu::cold]] const Processors& count_processors() {
  const Processors* known = nullptr;
  auto fresh = std::make_unique<const Processors>();
  return counted.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

const Processors& processors() {
  const Processors* known = counted.load();
  return known != nullptr ? *known : count_processors();
}

}  // namespace

int cgroup_quota(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  int cpus = quota_of(mount, "");
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "number:controllers:path", and version 2 lists no controllers.
  for (std::string number, controllers, group;
       std::getline(std::getline(std::getline(groups, number, ':'), controllers, ':'), group);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (; group.size() > 1 && group[0] == '/'; group.resize(group.rfind('/')))
      cpus = std::min(cpus, quota_of(mount, group));
  }
  return cpus;
}

std::vector<std::string> detectable_features(std::string_view architecture) {
  const auto all = [](const auto&) { return true; };
  return architecture == "x86_64" ? names_in(x86_features, all) : names_in(arm_features, all);
}

const std::vector<std::string>& host_features() {
  const ForkDelay while_detecting;
  // Never destroyed, because a thread may load a model while the process exits.
  static const auto& features = *new std::vector<std::string>(names_in(host_table, detect));
  return features;
}

int available_cpus() { return processors().count; }

void use_all_cpus() { sched_setaffinity(0, sizeof(cpu_set_t), &processors().allowed); }

}  // namespace tenfold::runtime

// What this machine's processor offers: its instruction sets, and how many threads are worth running.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenfold::runtime {

#if defined(__x86_64__)
inline constexpr std::string_view host_architecture = "x86_64";
#else
inline constexpr std::string_view host_architecture = "aarch64";
#endif

/// The instruction sets of "x86_64" or "aarch64" that the runtime can detect, by LLVM's names. Compiled code may use
/// no others, because the loader could not tell whether a machine has them.
std::vector<std::string> detectable_features(std::string_view architecture);

/// The detectable features that this processor has and the system has enabled.
const std::vector<std::string>& host_features();

/// The processors that the tightest quota among this process's cgroups and their ancestors allows, rounded up, or
/// INT_MAX if there is none. `root` is put before the paths of /proc and /sys.
int cgroup_quota(const std::string& root = "");

/// The processors that this process may run on, within its cgroup's quota. They are counted on first use, also in
/// the child of a fork.
int available_cpus();

/// Lets this thread run on all of them. A new thread has only those of the one that started it.
void use_all_cpus();

}  // namespace tenfold::runtime

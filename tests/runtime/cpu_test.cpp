// The size of the pool, from cgroup files as a container would have them.
#include "runtime/cpu.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <map>

namespace tenfold::runtime {
namespace {

/// `files` lie under /sys/fs/cgroup.
int quota_with(const std::string& membership, std::map<std::string, std::string> files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  files["../../../proc/self/cgroup"] = membership;
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const int quota = cgroup_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CgroupQuota, RoundsUp) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "400000 100000"}}), 4);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "190000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "10000 100000"}}), 1);
}

TEST(CgroupQuota, IsTheTightestAmongTheAncestors) {
  EXPECT_EQ(quota_with("0::/pods/one:a/worker", {{"cpu.max", "max 100000"},
                                                 {"pods/cpu.max", "800000 100000"},
                                                 {"pods/one:a/cpu.max", "300000 100000"},
                                                 {"pods/one:a/worker/cpu.max", "max 100000"},
                                                 {"pods/other/cpu.max", "100000 100000"}}),
            3);
}

TEST(CgroupQuota, ReadsVersionOne) {
  const std::map<std::string, std::string> files = {{"cpu/job/cpu.cfs_quota_us", "100000"},
                                                    {"cpu/job/cpu.cfs_period_us", "50000"},
                                                    {"cpu/other/cpu.cfs_quota_us", "50000"},
                                                    {"cpu/other/cpu.cfs_period_us", "50000"}};
  for (const std::string controllers : {"cpu", "cpu,cpuacct", "cpuacct,cpu"})
    EXPECT_EQ(quota_with("5:cpuset:/other\n4:" + controllers + ":/job\n0::/", files), 2) << controllers;
  // A container sees its own group at the top, whatever its path on the host.
  EXPECT_EQ(quota_with("4:cpu:/docker/id", {{"cpu/cpu.cfs_quota_us", "600"}, {"cpu/cpu.cfs_period_us", "100"}}), 6);
}

TEST(CgroupQuota, MayBeAbsent) {
  EXPECT_EQ(quota_with("", {}), INT_MAX);
  EXPECT_EQ(quota_with("0::", {{"cpu.max", "max 100000"}}), INT_MAX);
  EXPECT_EQ(quota_with("4:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}), INT_MAX);
}

TEST(AvailableCpus, AreWithinTheAffinityAndTheQuota) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  EXPECT_EQ(available_cpus(), std::min(CPU_COUNT(&allowed), cgroup_quota()));
}

}  // namespace
}  // namespace tenfold::runtime

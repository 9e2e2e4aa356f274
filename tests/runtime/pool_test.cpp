#include "runtime/pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <latch>
#include <thread>

namespace tenfold::runtime {
namespace {

template <class Body>
void run(Team& team, int64_t tasks, Body body) {
  const auto call = [](void* context, int64_t begin, int64_t end, int thread) {
    (*static_cast<Body*>(context))(begin, end, thread);
  };
  team.run(tasks, team.size(), call, &body);
}

bool runs_each_once(Team& team, int64_t tasks) {
  std::vector<int> visits(tasks);
  run(team, tasks, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) ++visits[task];
  });
  return std::ranges::count(visits, 1) == tasks;
}

/// The task that each thread starts on, when no thread may finish before all have begun.
std::vector<int64_t> first_tasks(Team& team, int64_t tasks) {
  std::vector<int64_t> first(team.size(), -1);
  std::latch all_begun(team.size());
  run(team, tasks, [&](int64_t begin, int64_t, int thread) {
    if (first[thread] >= 0) return;
    first[thread] = begin;
    all_begun.arrive_and_wait();
  });
  return first;
}

TEST(Pool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    Team team(threads);
    for (const int64_t tasks : {0, 1, 2, 7, 64, 1009, 100'000}) EXPECT_TRUE(runs_each_once(team, tasks)) << tasks;
  }
}

TEST(Pool, CountsBeyond32Bits) {
  constexpr int64_t tasks = (int64_t{1} << 40) + 3;
  Team team(3);
  std::atomic<int64_t> count = 0;
  run(team, tasks, [&](int64_t begin, int64_t end, int) { count += end - begin; });
  EXPECT_EQ(count, tasks);
}

TEST(Pool, EachThreadStartsOnItsOwnShare) {
  Team team(4);
  EXPECT_EQ(first_tasks(team, 100), (std::vector<int64_t>{0, 25, 50, 75}));
}

TEST(Pool, WakesAfterSleeping) {
  Team team(2);
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(first_tasks(team, 2), (std::vector<int64_t>{0, 1}));
    std::this_thread::sleep_for(std::chrono::microseconds(400 + 10 * round));
  }
}

/// Whether the thread is blocked. One that spins or yields has the state R.
bool is_asleep(pid_t thread) {
  std::string number, name, state;
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat") >> number >> name >> state;
  return state == "S";
}

TEST(Pool, SleepsOnceIdle) {
  Team team(3);
  std::vector<pid_t> threads(team.size());
  std::latch all_begun(team.size());
  run(team, team.size(), [&](int64_t, int64_t, int thread) {
    threads[thread] = gettid();
    all_begun.arrive_and_wait();
  });
  // It ends as soon as they sleep. The limit only turns a hang into a failure.
  const auto all_asleep = [&] { return std::all_of(threads.begin() + 1, threads.end(), is_asleep); };
  for (int look = 0; look < 60'000 && !all_asleep(); ++look) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_TRUE(all_asleep());
}

TEST(Pool, StealsFromTheFarEndOfAStuckShare) {
  Team team(2);
  std::latch stolen(1);
  std::atomic<int> thief = -1;
  run(team, 128, [&](int64_t begin, int64_t end, int thread) {
    if (begin == 0) stolen.wait();
    if (end != 64) return;
    thief = thread;
    stolen.count_down();
  });
  EXPECT_EQ(thief, 1);
}

TEST(Pool, ServesManyCallersAtOnce) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Team team(3);
      for (int tasks = 0; tasks < 2000; ++tasks) wrong += runs_each_once(team, tasks) ? 0 : 1;
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Pool, HasWorkersAfterFork) {
  Team team(2);
  first_tasks(team, 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(first_tasks(team, 2)[1] == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tenfold::runtime

// A block's threads as coroutines. Each warp runs alone until it reaches a barrier, so a missing one shows.
#include <ucontext.h>

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

#include "mock.h"

mock::Coordinate threadIdx, blockIdx, gridDim;
alignas(1024) unsigned char shared[mock::most_shared_bytes + 1024];

namespace mock {
namespace {

constexpr unsigned warp_size = 32;

enum class State { Ready, AtExchange, AtBarrier, Done };

struct Thread {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(128 << 10);
  State state;
  Offer offered;
  /// The groups of its copies. The last one is still open.
  std::deque<std::vector<std::function<void()>>> started;
};

ucontext_t scheduler;
std::vector<Thread> all_threads;
Offer offers[warp_size];
const Entry* running;
void** arguments;

void pause_as(State state) {
  Thread& self = all_threads[threadIdx.x];
  self.state = state;
  swapcontext(&self.context, &scheduler);
}

void run_thread() {
  auto& started = all_threads[threadIdx.x].started;
  started.assign(1, {});
  running->run(arguments);
  REQUIRE(std::ranges::all_of(started, std::ranges::empty));
  pause_as(State::Done);
}

size_t count(std::span<Thread> threads, State state) { return std::ranges::count(threads, state, &Thread::state); }

void run_warp(std::span<Thread> lanes) {
  while (true) {
    for (Thread& lane : lanes) {
      threadIdx.x = &lane - all_threads.data();
      swapcontext(&scheduler, &lane.context);
    }
    const size_t exchanging = count(lanes, State::AtExchange);
    if (exchanging == 0) return;
    REQUIRE(exchanging == warp_size);
    std::ranges::transform(lanes, offers, &Thread::offered);
  }
}

void run_block(std::span<Thread> threads) {
  for (Thread& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
    makecontext(&thread.context, run_thread, 0);
  }
  const size_t warps = (threads.size() + warp_size - 1) / warp_size;
  do {
    for (size_t turn = 0; turn < warps; ++turn) {
      const size_t first = warp_size * (blockIdx.x % 2 == 0 ? turn : warps - 1 - turn);
      run_warp(threads.subspan(first, std::min<size_t>(warp_size, threads.size() - first)));
    }
  } while (count(threads, State::AtBarrier) == threads.size());
  REQUIRE(count(threads, State::Done) == threads.size());
}

}  // namespace

const Offer* exchange(const Offer& own) {
  all_threads[threadIdx.x].offered = own;
  pause_as(State::AtExchange);
  return offers;
}

void start_copy(std::function<void()> action) { all_threads[threadIdx.x].started.back().push_back(std::move(action)); }

void await_copies(size_t unfinished_groups) {
  auto& groups = all_threads[threadIdx.x].started;
  for (groups.emplace_back(); groups.size() > unfinished_groups + 1; groups.pop_front()) {
    for (const auto& action : groups.front()) action();
  }
}

void run_grid(const Entry& entry, void** parameters, unsigned blocks, unsigned threads, size_t shared_bytes) {
  constexpr unsigned char poison = 0xff;
  running = &entry;
  arguments = parameters;
  gridDim.x = blocks;
  if (all_threads.size() < threads) all_threads.resize(threads);
  const std::span beyond(shared + shared_bytes, 1024);
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    memset(shared, poison, shared_bytes + beyond.size());
    run_block({all_threads.data(), threads});
    REQUIRE(std::ranges::count(beyond, poison) == std::ssize(beyond));
  }
}

}  // namespace mock

void __syncthreads() { mock::pause_as(mock::State::AtBarrier); }

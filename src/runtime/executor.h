// One call of a model at a time: the runtime's side of the ABI, and the memory that it keeps for the next call.
#pragma once

#include <tenfold/runtime.h>

#include <atomic>
#include <exception>
#include <span>
#include <vector>

#include "runtime/abi.h"
#include "runtime/inputs.h"
#include "runtime/kv_cache.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

namespace tenfold::runtime {

class Executor : protected abi::Call {
 public:
  /// The signature, the code and the weights must outlive the executor.
  Executor(const Signature& signature, abi::Entry entry, const std::byte* constants, int threads);
  virtual ~Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// As `tenfold_profile`, or with null `costs` as `tenfold_run`, but it throws.
  virtual void run(std::span<const tenfold_input> given, tenfold_output* outputs, tenfold_step_cost* costs);
  /// The same for a model that keeps a cache.
  void step(KvCache& cache, std::span<const tenfold_input> given, tenfold_output* outputs, tenfold_step_cost* costs);
  /// After each call: gives back the memory that only an unusually large one needed.
  void trim();

  int thread_limit() const { return thread_limit_; }

 protected:
  // What differs on a GPU.

  /// Runs the entry function on the bound inputs, and throws its failure.
  virtual void enter();
  virtual void launch(const abi::Launch& launch);
  virtual const void* read(const void* element, size_t /*bytes*/) { return element; }
  /// The call's allocation of that number.
  virtual void* allocate(size_t number, int64_t bytes);
  virtual void* grow(size_t block, size_t bytes);
  virtual void* allocate_output(int64_t position, const int64_t* shape);
  /// For an output without a buffer of the caller's.
  virtual void* acquire(size_t bytes) { return acquire_output(bytes); }
  virtual void recycle(void* data) noexcept { recycle_output(data); }

  bool is_profiling() const { return costs_ != nullptr; }
  void count(const abi::Launch& launch, double seconds);

  const Signature& signature_;

 private:
  static const abi::Host host_table;

  void before(const abi::Launch& launch);
  void dispatch(const abi::Launch& launch);
  /// Runs `body`, and keeps what it throws for `run`, since exceptions can't pass through compiled code.
  template <class Body>
  static auto guarded(abi::Call* call, Body body);

  abi::Entry entry_;
  InputBinder binder_;
  int thread_limit_;
  Team team_;
  std::vector<Workspace> workspace_;  ///< The n-th allocation of a call reuses the n-th of the call before.
  std::vector<Workspace> growing_;
  Workspace scratch_;
  size_t scratch_stride_ = 0;  ///< It stays between launches, so that each thread keeps its cache lines.

  // The call in progress.
  KvCache* cache_ = nullptr;
  tenfold_output* outputs_ = nullptr;
  tenfold_step_cost* costs_ = nullptr;
  size_t allocations_ = 0;
  int64_t last_step_ = -1;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace tenfold::runtime

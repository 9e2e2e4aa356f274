// A loaded artifact: the variant that suits this machine, ready for any number of calls at once.
#pragma once

#include <tenfold/runtime.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "runtime/code.h"
#include "runtime/cpu.h"
#include "runtime/executor.h"
#include "runtime/format.h"
#include "support/read_file.h"

namespace tenfold::runtime {

struct Resident;

class Program {
 public:
  /// Runs none of the artifact's code unless it is intact and this machine has its instructions.
  Program(FileContents artifact, int threads);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  std::span<const std::byte> artifact() const { return artifact_.bytes(); }
  const Variant& variant() const { return variant_; }
  /// The most that a call uses.
  int threads() const { return std::min(thread_limit_, available_cpus()); }

  /// As `Executor::run`, from any thread.
  void run(std::span<const tenfold_input> inputs, tenfold_output* outputs, tenfold_step_cost* costs) const;
  void step(KvCache& cache, std::span<const tenfold_input> inputs, tenfold_output* outputs,
            tenfold_step_cost* costs) const;
  /// As `DeviceExecutor::run_on_stream`, from any thread.
  void run_on_stream(std::span<const tenfold_input> inputs, tenfold_output* outputs, void* stream) const;

  void choose_device(int number) const;
  /// Opens the GPU on first use. Null if the kernels run on the CPU.
  const Resident* resident() const;

 private:
  const std::byte* constants() const { return artifact_.data.get() + variant_.weight_offset; }
  /// Calls `use` with an executor that no other call has.
  void with_executor(auto use) const;
  Executor* borrow() const;
  void give_back(Executor* executor) const;

  FileContents artifact_;
  Variant variant_;
  Code code_;
  int thread_limit_;
  mutable std::mutex device_mutex_;
  mutable int device_number_ = 0;
  mutable std::unique_ptr<Resident> resident_;
  /// Executors between calls. There is no lock, so a fork can't leave one held.
  mutable std::array<std::atomic<Executor*>, 256> idle_{};
};

}  // namespace tenfold::runtime

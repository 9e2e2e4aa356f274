// Compiles kernels in parallel, and links them.
#include "codegen/llvm/backend.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/IR/Module.h>

#include <array>
#include <atomic>
#include <future>
#include <mutex>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/machine.h"
#include "runtime/cpu.h"
#include "support/fail.h"
#include "support/fork.h"
#include "support/memory_file.h"

LLD_HAS_DRIVER(elf)

namespace tenfold::native {
namespace {

/// Enough to spread the cost of a module, and few enough to keep the cores evenly busy.
constexpr int kernels_per_module = 3;
/// A longer entry function runs for a negligible share of the time, but would dominate optimisation.
constexpr size_t longest_optimized_entry = 200;

/// Emits the kernels in [begin, end), and the entry function if that range holds the number of kernels.
std::string translate(const Program& program, const Target& target, const Machine& machine, int begin, int end,
                      const std::function<std::string(llvm::Module&)>& finish) {
  const ForkDelay in_llvm;
  llvm::LLVMContext context;
  llvm::Module module("tenfold", context);
  machine.adopt(module);
  for (int i = begin; i < end; ++i) {
    i < std::ssize(program.kernels) ? Emitter::emit_kernel(module, program, i, target)
                                    : Emitter::emit_entry(module, program, target);
  }
  machine.optimize(module);
  return finish(module);
}

/// In the format of `ar`, so that any number of objects take one file descriptor.
std::string archive_of(const std::vector<std::string>& objects) {
  std::string archive = "!<arch>\n";
  for (size_t i = 0; i < objects.size(); ++i) {
    archive +=
        fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", fmt::format("{}.o/", i), 0, 0, 0, 644, objects[i].size());
    archive.append(objects[i]).append(objects[i].size() % 2, '\n');
  }
  return archive;
}

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.number()); }

std::string read_to_end(const Descriptor& pipe) {
  std::string bytes;
  std::array<char, 1 << 14> piece{};
  for (ssize_t count = 0; (count = read(pipe.number(), piece.data(), piece.size())) != 0;) {
    if (count < 0 && errno != EINTR) fail<Unsupported>("cannot read the linker's output: {}", system_message());
    if (count > 0) bytes.append(piece.data(), count);
  }
  return bytes;
}

void run_linker(const std::string& archive, const std::string& output) {
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const std::array arguments = {"ld.lld",       "-shared",         "-z",           "defs", "--threads=1", "-o",
                                output.c_str(), "--whole-archive", archive.c_str()};
  if (lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail<InternalError>("internal error: linking failed: {}", messages);
  }
}

/// It needs no folder. The output goes through a pipe, since for any regular file lld makes another one beside it.
std::string link(const std::vector<std::string>& objects) {
  static std::mutex lld_state;
  const ForkSafeLock lock(lld_state);
  const MemoryFile archive(archive_of(objects));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail<Unsupported>("cannot make a pipe to link through: {}", system_message());
  const Descriptor outlet(ends[0]);
  std::future<std::string> elf;
  {
    const Descriptor inlet(ends[1]);
    elf = std::async(std::launch::async, read_to_end, std::cref(outlet));
    run_linker(path_of(archive), path_of(inlet));
  }
  return elf.get();
}

}  // namespace

std::string compile(const Program& program, const Target& target, const std::function<void(double)>& report) {
  const int kernels = static_cast<int>(program.kernels.size());
  std::vector<std::string> objects(1 + (kernels + kernels_per_module - 1) / kernels_per_module);
  std::atomic<int> next = 0;
  const auto work = [&] {
    runtime::use_all_cpus();
    const Machine optimizing(target, true);
    const Machine quick(target, false);
    for (int job = next++; job < std::ssize(objects); job = next++) {
      const Machine& machine = job == 0 && program.body.size() > longest_optimized_entry ? quick : optimizing;
      const int begin = job == 0 ? kernels : (job - 1) * kernels_per_module;
      const int end = job == 0 ? kernels + 1 : std::min(begin + kernels_per_module, kernels);
      objects[job] =
          translate(program, target, machine, begin, end, [&](llvm::Module& m) { return machine.object_code(m); });
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(runtime::available_cpus(), objects.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  const int jobs = static_cast<int>(objects.size());
  const llvm::scope_exit leave_no_job([&] { next = jobs; });
  for (auto& worker : workers) {
    while (report && worker.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
      report(static_cast<double>(std::min(next.load(), jobs)) / jobs);
    }
    worker.get();
  }
  return link(objects);
}

std::string llvm_text(const Program& program, const Target& target) {
  return translate(program, target, Machine(target, true), 0, static_cast<int>(program.kernels.size()) + 1,
                   [](llvm::Module& module) {
                     std::string text;
                     llvm::raw_string_ostream(text) << module;
                     return text;
                   });
}

std::string assembly_text(const Program& program, const Target& target) {
  const Machine machine(target, true);
  return translate(program, target, machine, 0, static_cast<int>(program.kernels.size()) + 1,
                   [&](llvm::Module& module) { return machine.assembly(module); });
}

}  // namespace tenfold::native

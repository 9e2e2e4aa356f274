// Compiles kernels in parallel, and links them.
#include "codegen/llvm/backend.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/FileSystem.h>

#include <atomic>
#include <fstream>
#include <future>
#include <mutex>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/machine.h"
#include "runtime/cpu.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/mapped_file.h"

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

std::string link(const std::vector<std::string>& objects) {
  llvm::SmallString<128> made;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("tenfold", made)) {
    fail<Unsupported>("cannot make a temporary folder to link in: {}", error.message());
  }
  const std::string folder(made);
  const llvm::scope_exit remove([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  const std::string output = folder + "/model.so";
  std::vector<std::string> words = {"ld.lld", "-shared", "-z", "defs", "--threads=1", "-o", output};
  for (const std::string& object : objects) {
    words.push_back(fmt::format("{}/{}.o", folder, words.size()));
    if (!(std::ofstream(words.back(), std::ios::binary) << object << std::flush))
      fail<Unsupported>("cannot write '{}'", words.back());
  }

  static std::mutex lld_state;
  const std::scoped_lock lock(lld_state);
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const auto arguments = mapped(words, [](const std::string& word) { return word.c_str(); });
  if (lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail<InternalError>("internal error: linking failed: {}", messages);
  }
  const MappedFile file = map_file(output);
  return {reinterpret_cast<const char*>(file.data.get()), file.size};
}

}  // namespace

std::string compile(const Program& program, const Target& target, const std::function<void(double)>& report) {
  const int kernels = static_cast<int>(program.kernels.size());
  std::vector<std::string> objects(1 + (kernels + kernels_per_module - 1) / kernels_per_module);
  std::atomic<int> next = 0;
  const auto work = [&] {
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

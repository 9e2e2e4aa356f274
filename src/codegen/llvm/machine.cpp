#include "codegen/llvm/machine.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "codegen/llvm/backend.h"
#include "runtime/cpu.h"
#include "support/fail.h"
#include "support/fork.h"
#include "support/lists.h"

namespace tenfold::native {
namespace {

/// The schedule has done what LLVM's loop and vector passes would, so these few are all that pay.
constexpr const char* pipeline =
    "function(sroa,early-cse<memssa>,loop-mssa(licm),instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

/// Strength reduction writes addresses anew inside their loops, and never hoists a division by a variable out again.
/// It doesn't look through a freeze.
void hide_divisions(llvm::Function& function) {
  for (llvm::Instruction& division : llvm::instructions(function)) {
    if (!division.isIntDivRem() || llvm::isa<llvm::Constant>(division.getOperand(1))) continue;
    auto* frozen = new llvm::FreezeInst(&division, "", std::next(division.getIterator()));
    division.replaceUsesWithIf(frozen, [&](llvm::Use& use) { return use.getUser() != frozen; });
  }
}

std::string_view name_of(Architecture architecture) {
  return architecture == Architecture::X86_64 ? "x86_64" : "aarch64";
}

llvm::Triple triple_of(Architecture architecture) {
  return llvm::Triple(fmt::format("{}-unknown-linux-gnu", name_of(architecture)));
}

const llvm::Target& backend_for(Architecture architecture) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo(), LLVMInitializeX86Target(), LLVMInitializeX86TargetMC(),
        LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo(), LLVMInitializeAArch64Target(), LLVMInitializeAArch64TargetMC(),
        LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(triple_of(architecture), error);
}

Target host_target() {
  const Architecture architecture =
      runtime::host_architecture == "x86_64" ? Architecture::X86_64 : Architecture::AArch64;
  return on_this_machine(describe_cpu(llvm::sys::getHostCPUName().str(), architecture, runtime::host_features()));
}

Target named_target(const std::string& name) {
  for (const Architecture architecture : {Architecture::X86_64, Architecture::AArch64}) {
    const auto describe = [&](const std::string& cpu) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(
          backend_for(architecture).createMCSubtargetInfo(triple_of(architecture), cpu, ""));
    };
    if (name == "help" || !describe("")->isCPUStringValid(name)) continue;
    const auto cpu = describe(name);
    const auto has = [&](const std::string& feature) { return cpu->checkFeatures("+" + feature); };
    return describe_cpu(name, architecture, filtered(runtime::detectable_features(name_of(architecture)), has));
  }
  fail<Unsupported>("unknown target '{}': use 'host' or an LLVM CPU name, such as x86-64-v3, x86-64-v4 or neoverse-n1",
                    name);
}

}  // namespace

Target resolve_target(const std::string& name) {
  const ForkDelay in_llvm;
  Target target = name == "host" ? host_target() : named_target(name);
  if (target.architecture == Architecture::X86_64 && !contains(target.features, "sse4.1")) {
    fail<Unsupported>("the target '{}' lacks SSE4.1: use x86-64-v2 or later", name);
  }
  return target;
}

Machine::Machine(const Target& target, bool optimizes) : optimizes_(optimizes) {
  const ForkDelay in_llvm;
  // The base CPU plus the listed features, so that no instruction is used that the loader can't test for.
  const char* base = target.architecture == Architecture::X86_64 ? "x86-64" : "generic";
  const std::string features = fmt::format("+{}", fmt::join(target.features, ",+"));
  machine_.reset(backend_for(target.architecture)
                     .createTargetMachine(triple_of(target.architecture), base, features, {}, llvm::Reloc::PIC_,
                                          std::nullopt,
                                          optimizes ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

Machine::~Machine() = default;

void Machine::adopt(llvm::Module& module) const {
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
}

void Machine::optimize(llvm::Module& module) const {
  std::string problems;
  llvm::raw_string_ostream report(problems);
  if (llvm::verifyModule(module, &report)) fail<InternalError>("internal error: invalid LLVM IR: {}", problems);
  if (!optimizes_) return;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
  for (llvm::Function& function : module) hide_divisions(function);
}

std::string Machine::generate(llvm::Module& module, bool as_text) const {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  const auto kind = as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  ensure(!machine_->addPassesToEmitFile(passes, stream, nullptr, kind), "LLVM can emit code for the target");
  passes.run(module);
  return std::string(code);
}

}  // namespace tenfold::native

// LLVM's optimiser and code generator, set up for a target.
#pragma once

#include <memory>
#include <string>

#include "target/target.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tenfold::native {

/// For use by one thread at a time.
class Machine {
 public:
  /// A machine that does not optimise generates code several times as quickly.
  Machine(const Target& target, bool optimizes);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  /// Gives an empty module the target's data layout.
  void adopt(llvm::Module& module) const;
  void optimize(llvm::Module& module) const;
  std::string object_code(llvm::Module& module) const { return generate(module, false); }
  std::string assembly(llvm::Module& module) const { return generate(module, true); }

 private:
  std::string generate(llvm::Module& module, bool as_text) const;

  std::unique_ptr<llvm::TargetMachine> machine_;
  bool optimizes_;
};

}  // namespace tenfold::native

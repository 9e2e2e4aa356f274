// Translates one function of a loop program into LLVM IR.
//
// The body of a vector loop is emitted once, for all lanes: a value that depends on the lane is a vector, any other
// stays scalar, and a condition that depends on the lane becomes a mask.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "loops/program.h"
#include "target/target.h"

namespace tenfold::native {

class Emitter {
 public:
  static void emit_kernel(llvm::Module& module, const Program& program, int kernel, const Target& target);
  static void emit_entry(llvm::Module& module, const Program& program, const Target& target);

 private:
  using Value = llvm::Value;

  struct Known {
    Value* value = nullptr;
    int depth = 0;       ///< How many loops enclose the innermost variable that it depends on.
    uint64_t reads = 0;  ///< The `bit` of each array that it depends on.
    int time = 0;
  };
  struct Memory {
    Value* pointer = nullptr;
    llvm::MDNode* alias_tag = nullptr;
    int bit = 0;
    bool in_registers = false;
    bool on_device = false;
  };

  /// Values that are emitted while it lives are forgotten afterwards, since they don't dominate what follows.
  class Scope {
   public:
    explicit Scope(Emitter& emitter) : emitter_(emitter), start_(emitter.history_.size()) {}
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Emitter& emitter_;
    size_t start_;
  };

  Emitter(llvm::Function* function, const Program& program, const Target& target);

  // statements.cpp
  void emit(const Block& block);
  void emit(const For& loop);
  void emit(const If& branch);
  void emit(const Break& exit);
  void emit(const Allocate& allocation);
  void emit(const Launch& launch);
  void in_lanes(const Expr& var, int count, const std::function<void()>& body);
  void emit_loop(const Expr& var, Value* begin, Value* end, bool may_be_empty, const Block& body);
  void emit_branch(Value* condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
  void return_if(Value* condition, const std::function<void()>& before = {});
  void emit_check(const Expr& condition, const std::string& message, const Exprs& details);
  Value* call_host(size_t member, llvm::Type* result, std::vector<Value*> args);
  Value* read_from_device(Value* pointer, DType dtype, Value* condition);
  Value* field(Value* object, size_t offset, llvm::Type* type);
  Value* on_stack(const std::vector<Value*>& words);
  Value* stack_memory(llvm::Type* type, int64_t count);
  void bind(const Expr& var, Value* value, int depth);
  void bind(const ArrayRef& array, Value* pointer, bool in_registers = false);

  // values.cpp
  Value* value(const Expr& e) { return known(e).value; }
  Known known(const Expr& e);
  Value* compute(const Expr& e);
  Value* compute_float(const Expr& e, const std::vector<Value*>& args);
  Value* compute_integer(const Expr& e, const std::vector<Value*>& args);
  Value* compute_sum(const Expr& e);
  Value* convert(Value* x, DType from, DType to);
  Value* divide(const Expr& e, Value* a, Value* b);
  Value* compare_lanes(const Expr& e);
  Value* branch_to_side(const Expr& e);
  Value* choose_by_branch(Value* condition, const std::function<Value*()>& then,
                          const std::function<Value*()>& otherwise);
  bool varies(const Expr& e);
  llvm::Type* type_of(DType dtype);
  Value* widened(Value* x);
  Value* both(Value* mask, Value* other);
  Value* any(Value* mask);

  // dot_product.cpp
  /// Emits a loop that adds a few products of bytes to each lane of an accumulator, as one step. False if it is not
  /// one.
  bool emit_dot_product(const For& steps);
  /// Null unless `e` adds one such product, and the target does that quickest as a dot product.
  Value* add_byte_product(const Expr& e);

  // access.cpp
  /// Where the lanes of an access lie: at constant distances from `base`, or else at `offsets` from it.
  struct Address {
    Value* base = nullptr;
    std::vector<int64_t> pattern;
    Value* offsets = nullptr;
    std::vector<Value*> rows;  ///< If any, the pattern has a part for each, which starts at that offset.

    bool is_contiguous() const;
  };
  Address address(const ArrayRef& array, const Expr& index);
  bool find_runs(Address& at, const Expr& across);
  Value* element_pointer(const Address& at, llvm::Type* type, int64_t place);
  Value* emit_load(const Expr& element, Value* condition);
  Value* load_lanes(const Address& at, llvm::Type* type, Value* mask, const Memory& memory);
  void emit_store(const Store& store);
  void store_lanes(const Address& at, Value* lanes, const Memory& memory);
  void emit_prefetch(const Prefetch& hint);
  llvm::Type* stored_type(DType dtype);
  Value* lane_pointers(const Address& at, llvm::Type* type);

  llvm::Function* function_;
  const Program& program_;
  const Target& target_;
  llvm::IRBuilder<> ir_;
  Value* call_;
  Value* scratch_ = nullptr;
  std::unordered_map<size_t, Value*> call_words_;

  std::unordered_map<Expr, Known> known_;
  Known inputs_;
  std::vector<std::pair<Expr, Known>> history_;  ///< What each change to `known_` replaced.
  std::unordered_map<ArrayRef, Memory> memory_;
  std::array<int, 64> last_store_{};
  int time_ = 0;
  int depth_ = 0;
  llvm::BasicBlock* after_loop_ = nullptr;

  Expr lane_;  ///< The variable of the vector loop, if within one.
  int lanes_ = 0;
  Value* mask_ = nullptr;  ///< The lanes that run; null for all.
  std::unordered_map<Expr, bool> varies_;
};

}  // namespace tenfold::native

// Functions, control flow, buffers and calls into the runtime.
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <cstddef>

#include "codegen/llvm/emitter.h"
#include "loops/threads.h"
#include "runtime/abi.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold::native {
namespace {

/// Names come from users, so symbols keep only their letters and digits. Each starts with the kernel's number.
llvm::Function* declare_kernel(llvm::Module& module, const Kernel& kernel) {
  std::string name = kernel.name.substr(0, 48);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 || c > 127; }, '_');
  llvm::IRBuilder<> ir(module.getContext());
  auto* type = llvm::FunctionType::get(
      ir.getVoidTy(), {ir.getPtrTy(), ir.getPtrTy(), ir.getInt64Ty(), ir.getInt64Ty(), ir.getPtrTy()}, false);
  auto* function = llvm::cast<llvm::Function>(module.getOrInsertFunction(name, type).getCallee());
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return function;
}

}  // namespace

Emitter::Emitter(llvm::Function* function, const Program& program, const Target& target)
    : function_(function),
      program_(program),
      target_(target),
      ir_(llvm::BasicBlock::Create(function->getContext(), "", function)),
      call_(function->getArg(0)) {
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("no-builtins");
  if (!target.gpu) function->addFnAttr("tune-cpu", target.cpu);
  if (target.architecture == Architecture::X86_64)
    function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
}

Emitter::Scope::~Scope() {
  for (auto& history = emitter_.history_; history.size() > start_; history.pop_back()) {
    emitter_.known_[history.back().first] = history.back().second;
  }
}

void Emitter::emit_kernel(llvm::Module& module, const Program& program, int number, const Target& target) {
  const Kernel& kernel = program.kernels[number];
  Emitter e(declare_kernel(module, kernel), program, target);
  e.scratch_ = e.function_->getArg(4);
  size_t word = 0;
  const auto argument = [&](llvm::Type* type) {
    return e.field(e.function_->getArg(1), sizeof(int64_t) * word++, type);
  };
  for (const ArrayRef& array : kernel.arrays) e.bind(array, argument(e.ir_.getPtrTy()));
  for (const Expr& scalar : kernel.scalars) e.bind(scalar, argument(e.type_of(scalar.dtype())), 0);
  e.emit_loop(kernel.task, e.function_->getArg(2), e.function_->getArg(3), true, kernel.body);
  e.ir_.CreateRetVoid();
}

void Emitter::emit_entry(llvm::Module& module, const Program& program, const Target& target) {
  llvm::IRBuilder<> ir(module.getContext());
  auto* type = llvm::FunctionType::get(ir.getVoidTy(), {ir.getPtrTy()}, false);
  Emitter e(llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, abi::entry_name, module), program, target);
  e.bind(thread_count(), e.field(e.call_, offsetof(abi::Call, threads), ir.getInt64Ty()), 0);
  e.emit(program.body);
  e.ir_.CreateRetVoid();
}

void Emitter::bind(const Expr& var, Value* value, int depth) {
  history_.emplace_back(var, std::exchange(known_[var], {value, depth}));
  varies_[var] = value->getType()->isVectorTy();
}

void Emitter::bind(const ArrayRef& array, Value* pointer, bool in_registers) {
  // A kernel's arrays never overlap, which a type of their own tells LLVM. In the entry function they may.
  llvm::MDBuilder metadata(ir_.getContext());
  llvm::MDNode* type =
      metadata.createTBAAScalarTypeNode(std::to_string(memory_.size()), metadata.createTBAARoot("arrays"));
  llvm::MDNode* tag = scratch_ != nullptr ? metadata.createTBAAStructTagNode(type, type, 0) : nullptr;
  const int bit = static_cast<int>(memory_.size() % last_store_.size());
  memory_.try_emplace(array, Memory{nullptr, tag, bit, in_registers}).first->second.pointer = pointer;
}

void Emitter::emit(const Block& block) {
  for (const Statement& s : block) {
    match(
        s->kind(), [&](const Let& let) { bind(let.var, value(let.value), depth_); },
        [&](const Store& store) { emit_store(store); }, [&](const Prefetch& hint) { emit_prefetch(hint); },
        [&](const Assert& a) { emit_check(a.condition, a.message, a.details); },
        [](const OfThreads auto&) { ensure(false, "only a GPU has threads that work together"); },
        [&](const auto& other) { emit(other); });
  }
}

void Emitter::emit(const For& loop) {
  if (lanes_ == 0 && emit_dot_product(loop)) return;
  if (loop.kind != LoopKind::Vector) {
    ensure(!varies(loop.extent), "a loop's extent is the same for all lanes");
    // LLVM would hoist all that it can out of a loop that runs at most once, and spill it.
    if (!loop.extent.as_int() && scratch_ != nullptr && proven(loop.extent <= 1)) {
      return emit_branch(value(0 < loop.extent), [&] {
        bind(loop.var, ir_.getInt64(0), depth_);
        emit(loop.body);
      });
    }
    return emit_loop(loop.var, ir_.getInt64(0), value(loop.extent), loop.extent->low < 1, loop.body);
  }
  in_lanes(loop.var, static_cast<int>(loop.extent->high), [&] { emit(loop.body); });
}

void Emitter::in_lanes(const Expr& var, int count, const std::function<void()>& body) {
  ensure(lanes_ == 0, "vector loops don't nest");
  const Scope scope(*this);
  lane_ = var;
  lanes_ = count;
  varies_.clear();
  bind(lane_, ir_.CreateStepVector(llvm::FixedVectorType::get(ir_.getInt64Ty(), lanes_)), 0);
  body();
  lanes_ = 0;
}

void Emitter::emit_loop(const Expr& var, Value* begin, Value* end, bool may_be_empty, const Block& body) {
  const auto loop = [&] {
    const Scope scope(*this);
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    auto* top = llvm::BasicBlock::Create(ir_.getContext(), "", function_);
    ir_.CreateBr(top);
    ir_.SetInsertPoint(top);
    llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    counter->addIncoming(begin, before);
    last_store_.fill(++time_);  // An earlier iteration may have stored anything.
    bind(var, counter, ++depth_);
    auto* after = llvm::BasicBlock::Create(ir_.getContext());
    llvm::BasicBlock* after_outer = std::exchange(after_loop_, after);
    emit(body);
    after_loop_ = after_outer;
    --depth_;
    Value* next = ir_.CreateAdd(counter, ir_.getInt64(1), "", true, true);
    counter->addIncoming(next, ir_.GetInsertBlock());
    after->insertInto(function_);
    ir_.CreateCondBr(ir_.CreateICmpNE(next, end), top, after);
    ir_.SetInsertPoint(after);
  };
  may_be_empty ? emit_branch(ir_.CreateICmpSLT(begin, end), loop) : loop();
}

void Emitter::emit(const Break& exit) {
  Value* condition = value(exit.condition);
  auto* stay = llvm::BasicBlock::Create(ir_.getContext(), "", function_);
  ir_.CreateCondBr(condition, after_loop_, stay);
  ir_.SetInsertPoint(stay);
}

void Emitter::emit_branch(Value* condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  const auto block = [&] { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); };
  const std::array sides = {std::pair(block(), &then), std::pair(block(), &otherwise)};
  llvm::BasicBlock* after = block();
  ir_.CreateCondBr(condition, sides[0].first, sides[1].first);
  for (const auto& [start, side] : sides) {
    const Scope scope(*this);
    ir_.SetInsertPoint(start);
    if (*side) (*side)();
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
}

void Emitter::emit(const If& branch) {
  Value* condition = value(branch.condition);
  if (!condition->getType()->isVectorTy()) {
    return emit_branch(condition, [&] { emit(branch.then); }, [&] { emit(branch.otherwise); });
  }
  Value* outer = mask_;
  const auto under = [&](Value* lanes, const Block& body) {
    const auto with_mask = [&](Value* mask) {
      mask_ = mask;
      emit(body);
      mask_ = outer;
    };
    // With no lane running, even what is the same for all lanes must not happen.
    const auto masked = [&] { emit_branch(any(lanes), [&] { with_mask(lanes); }); };
    // A mask of several vectors is slow to take apart.
    target_.has_masks&& lanes_ <= 32 ? masked()
                                     : emit_branch(ir_.CreateAndReduce(lanes), [&] { with_mask(nullptr); }, masked);
  };
  under(both(outer, condition), branch.then);
  if (!branch.otherwise.empty()) under(both(outer, ir_.CreateNot(condition)), branch.otherwise);
}

void Emitter::return_if(Value* condition, const std::function<void()>& before) {
  auto* leave = llvm::BasicBlock::Create(ir_.getContext(), "", function_);
  auto* stay = llvm::BasicBlock::Create(ir_.getContext(), "", function_);
  ir_.CreateCondBr(condition, leave, stay, llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
  ir_.SetInsertPoint(leave);
  if (before) {
    const Scope scope(*this);
    before();
  }
  ir_.CreateRetVoid();
  ir_.SetInsertPoint(stay);
}

void Emitter::emit_check(const Expr& condition, const std::string& message, const Exprs& details) {
  Value* failing = both(mask_, ir_.CreateNot(value(condition)));
  return_if(any(failing), [&] {
    const auto of_first_failure = [&](const Expr& detail) {
      Value* lanes = value(detail);
      if (!lanes->getType()->isVectorTy()) return lanes;
      Value* bits = ir_.CreateBitCast(widened(failing), ir_.getIntNTy(lanes_));
      return ir_.CreateExtractElement(lanes, ir_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, ir_.getTrue()));
    };
    call_host(offsetof(abi::Host, fail), ir_.getVoidTy(),
              {ir_.CreateGlobalString(message), on_stack(mapped(details, of_first_failure))});
  });
}

llvm::Value* Emitter::field(Value* object, size_t offset, llvm::Type* type) {
  return ir_.CreateLoad(type, ir_.CreatePtrAdd(object, ir_.getInt64(offset)));
}

llvm::Value* Emitter::call_host(size_t member, llvm::Type* result, std::vector<Value*> args) {
  args.insert(args.begin(), call_);
  auto* type = llvm::FunctionType::get(result, mapped(args, [](Value* arg) { return arg->getType(); }), false);
  return ir_.CreateCall(type, field(field(call_, offsetof(abi::Call, host), ir_.getPtrTy()), member, ir_.getPtrTy()),
                        args);
}

llvm::Value* Emitter::stack_memory(llvm::Type* type, int64_t count) {
  llvm::IRBuilder<> top(&function_->getEntryBlock(), function_->getEntryBlock().begin());
  return top.CreateAlloca(llvm::ArrayType::get(type, count));
}

llvm::Value* Emitter::on_stack(const std::vector<Value*>& words) {
  // One call's words are dead when the next call's are written, so those of one length share their memory.
  Value*& memory = call_words_[words.size()];
  if (memory == nullptr) memory = stack_memory(ir_.getInt64Ty(), std::max<int64_t>(std::ssize(words), 1));
  for (size_t i = 0; i < words.size(); ++i)
    ir_.CreateStore(words[i], ir_.CreateConstGEP1_64(ir_.getInt64Ty(), memory, i));
  return memory;
}

void Emitter::emit(const Allocate& allocation) {
  const auto at_place = [&](Value* base) { return ir_.CreatePtrAdd(base, value(allocation.place)); };
  const auto of_input = [&](size_t member) {
    Value* inputs = field(call_, offsetof(abi::Call, inputs), ir_.getPtrTy());
    return field(inputs, allocation.place->integer * sizeof(abi::Input) + member, ir_.getPtrTy());
  };
  const auto from_host = [&](size_t member, std::vector<Value*> args) {
    Value* pointer = call_host(member, ir_.getPtrTy(), std::move(args));
    return_if(ir_.CreateIsNull(pointer));
    return pointer;
  };
  const Array& array = *allocation.array;
  const auto pointer = [&]() -> Value* {
    using enum tenfold::Memory;
    switch (allocation.memory) {
      case Registers: return stack_memory(stored_type(array.dtype), array.shape[0]->high);
      case Scratch: return at_place(scratch_);
      case Weights: return at_place(field(call_, offsetof(abi::Call, weights), ir_.getPtrTy()));
      case Input: return of_input(offsetof(abi::Input, data));
      case InputShape: return of_input(offsetof(abi::Input, shape));
      case Workspace:
        if (allocation.parent) return at_place(memory_.at(allocation.parent).pointer);
        return from_host(offsetof(abi::Host, allocate), {value(size_in_bytes(array))});
      case Growing: return from_host(offsetof(abi::Host, grow), {value(allocation.place), value(size_in_bytes(array))});
      case Shared: ensure(false, "only a GPU has shared memory"); break;
      case Output: break;
    }
    const auto shape = mapped(allocation.output_shape, [&](const Expr& extent) { return value(extent); });
    return from_host(offsetof(abi::Host, allocate_output), {value(allocation.place), on_stack(shape)});
  };
  bind(allocation.array, pointer(), allocation.memory == tenfold::Memory::Registers);
  Memory& memory = memory_.at(allocation.array);
  memory.on_device = target_.gpu && !memory.in_registers && allocation.memory != tenfold::Memory::InputShape;
}

/// Gives the address of a copy of the element, or of 0 where `condition` is false.
llvm::Value* Emitter::read_from_device(Value* pointer, DType dtype, Value* condition) {
  if (condition != nullptr)
    pointer = ir_.CreateSelect(condition, pointer, llvm::Constant::getNullValue(ir_.getPtrTy()));
  Value* copy = call_host(offsetof(abi::Host, read), ir_.getPtrTy(), {pointer, ir_.getInt64(size_of(dtype))});
  return_if(ir_.CreateIsNull(copy));
  return copy;
}

void Emitter::emit(const Launch& launch) {
  // The words are `abi::Launch`, and then the arguments that it points to.
  constexpr size_t header_words = sizeof(abi::Launch) / sizeof(int64_t);
  Value* kernel = llvm::Constant::getNullValue(ir_.getPtrTy());
  if (!target_.gpu) kernel = declare_kernel(*function_->getParent(), program_.kernels[launch.kernel]);
  std::vector<Value*> words = {kernel, call_};
  for (const Expr& e :
       {launch.tasks, launch.scratch_bytes, launch.flops, launch.bytes, Expr(launch.step), Expr(launch.kernel)})
    words.push_back(value(e));
  for (const ArrayRef& array : launch.arrays) words.push_back(memory_.at(array).pointer);
  for (const Expr& scalar : launch.scalars) words.push_back(value(scalar));
  Value* record = on_stack(words);
  ir_.CreateStore(ir_.CreateConstGEP1_64(ir_.getInt64Ty(), record, header_words),
                  ir_.CreatePtrAdd(record, ir_.getInt64(offsetof(abi::Launch, arguments))));
  return_if(ir_.CreateIsNotNull(call_host(offsetof(abi::Host, launch), ir_.getInt64Ty(), {record})));
  last_store_.fill(++time_);
}

}  // namespace tenfold::native

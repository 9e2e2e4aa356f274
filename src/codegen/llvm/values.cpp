// Arithmetic, on scalars and on the lanes of a vector loop.
#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "codegen/llvm/emitter.h"
#include "expr/index.h"
#include "expr/scalar.h"
#include "expr/walk.h"
#include "loops/random_bits.h"
#include "runtime/abi.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::native {
namespace {

namespace id = llvm::Intrinsic;

bool is_vector(const llvm::Value* x) { return x->getType()->isVectorTy(); }

llvm::Value* like(const llvm::Value* x, int64_t number) {
  return llvm::ConstantInt::get(x->getType(), static_cast<uint64_t>(number), true, true);
}

}  // namespace

llvm::Type* Emitter::type_of(DType dtype) {
  if (dtype == DType::Float32) return ir_.getFloatTy();
  if (dtype == DType::Float64) return ir_.getDoubleTy();
  return ir_.getIntNTy(dtype == DType::Bool ? 1 : 8 * size_of(dtype));
}

llvm::Value* Emitter::widened(Value* x) { return is_vector(x) ? x : ir_.CreateVectorSplat(lanes_, x); }

llvm::Value* Emitter::both(Value* mask, Value* other) {
  if (mask == nullptr || other == nullptr) return mask != nullptr ? mask : other;
  return ir_.CreateAnd(widened(mask), widened(other));
}

llvm::Value* Emitter::any(Value* mask) { return is_vector(mask) ? ir_.CreateOrReduce(mask) : mask; }

bool Emitter::varies(const Expr& e) {
  if (lanes_ == 0) return false;
  if (const auto found = varies_.find(e); found != varies_.end()) return found->second;
  const bool result = std::ranges::any_of(e->args, [&](const Expr& arg) { return varies(arg); });
  return varies_[e] = result;
}

Emitter::Known Emitter::known(const Expr& e) {
  if (e == random_bits()) return {call_host(offsetof(abi::Host, random_bits), ir_.getInt64Ty(), {})};
  Known result = known_[e];
  bool is_current = result.value != nullptr;
  for (uint64_t arrays = result.reads; arrays != 0 && is_current; arrays &= arrays - 1) {
    is_current = last_store_[std::countr_zero(arrays)] <= result.time;
  }
  if (!is_current) {
    // `inputs_` gathers the depth and the reads of all that is looked up meanwhile.
    const Known outer = std::exchange(inputs_, {});
    Value* made = compute(e);
    result = std::exchange(inputs_, outer);
    result.value = made;
    result.time = time_;
    history_.emplace_back(e, std::exchange(known_[e], result));
  }
  inputs_.depth = std::max(inputs_.depth, result.depth);
  inputs_.reads |= result.reads;
  return result;
}

llvm::Value* Emitter::compute(const Expr& e) {
  switch (e.op()) {
    case Op::Var: fail<InternalError>("internal error: '{}' has no value here", e->text);
    case Op::Const: {
      uint64_t bits = 0;
      scalar_of(e).write(&bits);
      return ir_.CreateBitCast(ir_.getIntN(type_of(e.dtype())->getScalarSizeInBits(), bits), type_of(e.dtype()));
    }
    case Op::Load: return emit_load(e, nullptr);
    case Op::Masked: return e.arg(1).op() == Op::Load ? emit_load(e.arg(1), value(e.arg(0))) : value(e.arg(1));
    case Op::Check: emit_check(e.arg(0), e->text, {e->args.begin() + 2, e->args.end()}); return value(e.arg(1));
    case Op::Cast: return convert(value(e.arg(0)), e.arg(0).dtype(), e.dtype());
    default: break;
  }
  if (e.op() == Op::Add && e->is_index) return compute_sum(e);
  if (Value* sum = add_byte_product(e)) return sum;
  if (Value* mask = compare_lanes(e)) return mask;
  if (Value* side = branch_to_side(e)) return side;

  std::vector<Value*> args = mapped(e->args, [&](const Expr& arg) { return value(arg); });
  if (std::ranges::any_of(args, is_vector)) {
    for (Value*& arg : std::span(args).subspan(e.op() == Op::Select ? 1 : 0)) arg = widened(arg);
  }
  if (e.op() == Op::Select) return ir_.CreateSelect(args[0], args[1], args[2]);
  if (e.op() == Op::Bitcast) return ir_.CreateBitCast(args[0], args[0]->getType()->getWithNewType(type_of(e.dtype())));
  return is_float(e.arg(0).dtype()) ? compute_float(e, args) : compute_integer(e, args);
}

/// Adds the terms of outer loops first, so that their partial sums can be hoisted.
llvm::Value* Emitter::compute_sum(const Expr& e) {
  std::vector<std::tuple<bool, int, size_t>> order;
  for (size_t i = 0; i < e->args.size(); ++i) order.emplace_back(is_vector(value(e.arg(i))), known(e.arg(i)).depth, i);
  std::ranges::sort(order);
  Value* sum = nullptr;
  for (const auto& [vector, depth, i] : order) {
    Value* term = value(e.arg(i));
    sum = sum == nullptr ? term : ir_.CreateAdd(vector ? widened(sum) : sum, term);
  }
  return sum;
}

/// A comparison of indices that is linear in the lane needs only narrow lanes and one scalar.
llvm::Value* Emitter::compare_lanes(const Expr& e) {
  if ((e.op() != Op::Lt && e.op() != Op::Eq) || !e.arg(0)->is_index || !e.arg(1)->is_index || !varies(e))
    return nullptr;
  constexpr int64_t reach = 1 << 20;
  const auto line = linear_in(e.arg(0) - e.arg(1), lane_);
  if (!line || !line->stride.as_int() || std::abs(line->stride->integer) * lanes_ >= reach || varies(line->offset))
    return nullptr;
  Value* limit = widened(ir_.CreateTrunc(value(maximum(minimum(-line->offset, reach), -reach)), ir_.getInt32Ty()));
  Value* steps = ir_.CreateMul(ir_.CreateStepVector(limit->getType()), like(limit, line->stride->integer));
  return e.op() == Op::Lt ? ir_.CreateICmpSLT(steps, limit) : ir_.CreateICmpEQ(steps, limit);
}

/// A select between two sources, as in a concatenation or a border, evaluates only the sides that some lane takes.
llvm::Value* Emitter::branch_to_side(const Expr& e) {
  if (e.op() != Op::Select || e.arg(0)->has_load || !e.arg(1)->has_load || !e.arg(2)->has_load) return nullptr;
  // What both sides need comes first, or nested selects would repeat it exponentially.
  const Exprs first = subexpressions({e.arg(1)});
  const std::unordered_set<Expr> in_first(first.begin(), first.end());
  for (const Expr& part : subexpressions({e.arg(2)})) {
    if (part->has_load && part.op() != Op::Load && in_first.contains(part)) value(part);
  }

  const auto side = [&](size_t i) { return [&, i] { return varies(e) ? widened(value(e.arg(i))) : value(e.arg(i)); }; };
  Value* condition = value(e.arg(0));
  if (!is_vector(condition)) return choose_by_branch(condition, side(1), side(2));
  const auto unused = [&] {
    return llvm::Constant::getNullValue(llvm::FixedVectorType::get(type_of(e.dtype()), lanes_));
  };
  Value* first_side = choose_by_branch(any(condition), side(1), unused);
  return ir_.CreateSelect(condition, first_side, choose_by_branch(ir_.CreateAndReduce(condition), unused, side(2)));
}

llvm::Value* Emitter::choose_by_branch(Value* condition, const std::function<Value*()>& then,
                                       const std::function<Value*()>& otherwise) {
  std::vector<std::pair<Value*, llvm::BasicBlock*>> sides;
  const auto note = [&](Value* result) { sides.emplace_back(result, ir_.GetInsertBlock()); };
  emit_branch(condition, [&] { note(then()); }, [&] { note(otherwise()); });
  llvm::PHINode* chosen = ir_.CreatePHI(sides[0].first->getType(), 2);
  for (const auto& [result, block] : sides) chosen->addIncoming(result, block);
  return chosen;
}

llvm::Value* Emitter::compute_float(const Expr& e, const std::vector<Value*>& args) {
  Value* a = args[0];
  Value* b = args.back();
  switch (e.op()) {
    case Op::Add: return ir_.CreateFAdd(a, b);
    case Op::Sub: return ir_.CreateFSub(a, b);
    case Op::Mul: return ir_.CreateFMul(a, b);
    case Op::Div: return ir_.CreateFDiv(a, b);
    case Op::Neg: return ir_.CreateFNeg(a);
    case Op::Fma: return ir_.CreateIntrinsic(id::fmuladd, {a->getType()}, args);
    case Op::Abs: return ir_.CreateUnaryIntrinsic(id::fabs, a);
    case Op::Sqrt: return ir_.CreateUnaryIntrinsic(id::sqrt, a);
    case Op::Floor: return ir_.CreateUnaryIntrinsic(id::floor, a);
    case Op::Ceil: return ir_.CreateUnaryIntrinsic(id::ceil, a);
    case Op::Round: return ir_.CreateUnaryIntrinsic(id::roundeven, a);
    case Op::Eq: return ir_.CreateFCmpOEQ(a, b);
    case Op::Lt: return ir_.CreateFCmpOLT(a, b);
    case Op::Le: return ir_.CreateFCmpOLE(a, b);
    case Op::Min:
    case Op::Max: {
      // A failed comparison gives `a`, so its NaN is kept for free. A constant, which is no NaN, goes into `b`.
      const auto is_number = [&](size_t i) { return e.arg(i).op() == Op::Const && !std::isnan(e.arg(i)->real); };
      if (is_number(0)) std::swap(a, b);
      Value* best = ir_.CreateSelect(e.op() == Op::Max ? ir_.CreateFCmpOGT(b, a) : ir_.CreateFCmpOLT(b, a), b, a);
      return is_number(0) || is_number(1)
                 ? best
                 : ir_.CreateSelect(ir_.CreateFCmpUNO(b, b), llvm::ConstantFP::getNaN(b->getType()), best);
    }
    default: fail<InternalError>("internal error: '{}' reached code generation", name_of(e.op()));
  }
}

llvm::Value* Emitter::compute_integer(const Expr& e, const std::vector<Value*>& args) {
  Value* a = args[0];
  Value* b = args.back();
  const bool is_signed = is_signed_integer(e.arg(0).dtype());
  const auto fold = [&](llvm::Instruction::BinaryOps op) {
    for (Value* next : std::span(args).subspan(1)) a = ir_.CreateBinOp(op, a, next);
    return a;
  };
  const int bits = static_cast<int>(a->getType()->getScalarSizeInBits());
  switch (e.op()) {
    case Op::Add: return fold(llvm::Instruction::Add);
    case Op::Mul: return fold(llvm::Instruction::Mul);
    case Op::And: return fold(llvm::Instruction::And);
    case Op::Or: return ir_.CreateOr(a, b);
    case Op::Xor: return ir_.CreateXor(a, b);
    case Op::Sub: return ir_.CreateSub(a, b);
    case Op::Neg: return ir_.CreateNeg(a);
    case Op::Not: return ir_.CreateNot(a);
    case Op::Abs: return is_signed ? ir_.CreateBinaryIntrinsic(id::abs, a, ir_.getFalse()) : a;
    case Op::Min: return ir_.CreateBinaryIntrinsic(is_signed ? id::smin : id::umin, a, b);
    case Op::Max: return ir_.CreateBinaryIntrinsic(is_signed ? id::smax : id::umax, a, b);
    case Op::Eq: return ir_.CreateICmpEQ(a, b);
    case Op::Lt: return is_signed ? ir_.CreateICmpSLT(a, b) : ir_.CreateICmpULT(a, b);
    case Op::Le: return is_signed ? ir_.CreateICmpSLE(a, b) : ir_.CreateICmpULE(a, b);
    case Op::Div:
    case Op::Mod: return divide(e, a, b);
    case Op::Clamp:
      return ir_.CreateBinaryIntrinsic(id::smax, ir_.CreateBinaryIntrinsic(id::smin, a, ir_.CreateSub(b, like(b, 1))),
                                       like(a, 0));
    case Op::Shl:
    case Op::Shr: {
      if (e.op() == Op::Shr && is_signed)
        return ir_.CreateAShr(a, ir_.CreateBinaryIntrinsic(id::umin, b, like(b, bits - 1)));
      Value* shifted = e.op() == Op::Shl ? ir_.CreateShl(a, b) : ir_.CreateLShr(a, b);
      return ir_.CreateSelect(ir_.CreateICmpULT(b, like(b, bits)), shifted, like(a, 0));
    }
    default: fail<InternalError>("internal error: '{}' reached code generation", name_of(e.op()));
  }
}

/// Rounds down, and never traps.
llvm::Value* Emitter::divide(const Expr& e, Value* a, Value* b) {
  const bool is_quotient = e.op() == Op::Div;
  Value* zero = like(a, 0);
  Value* by_zero = ir_.CreateICmpEQ(b, zero);
  const auto unless_by_zero = [&](Value* result) {
    return e->is_index && e.arg(1)->low >= 0 ? result : ir_.CreateSelect(by_zero, zero, result);
  };
  if (is_unsigned(e.dtype()) || (e.arg(0)->low >= 0 && e.arg(1)->low >= 0)) {
    Value* divisor = ir_.CreateSelect(by_zero, like(b, 1), b);
    return unless_by_zero(is_quotient ? ir_.CreateUDiv(a, divisor) : ir_.CreateURem(a, divisor));
  }
  Value* by_minus_one = ir_.CreateICmpEQ(b, like(b, -1));
  Value* divisor = ir_.CreateSelect(ir_.CreateOr(by_zero, by_minus_one), like(b, 1), b);
  Value* remainder = ir_.CreateSRem(a, divisor);
  Value* rounded_up =
      ir_.CreateAnd(ir_.CreateICmpNE(remainder, zero), ir_.CreateICmpSLT(ir_.CreateXor(remainder, divisor), zero));
  if (!is_quotient) return ir_.CreateAdd(remainder, ir_.CreateSelect(rounded_up, divisor, zero));
  Value* quotient = ir_.CreateSub(ir_.CreateSDiv(a, divisor), ir_.CreateZExt(rounded_up, a->getType()));
  return unless_by_zero(ir_.CreateSelect(by_minus_one, ir_.CreateNeg(a), quotient));
}

llvm::Value* Emitter::convert(Value* x, DType from, DType to) {
  llvm::Type* type = x->getType()->getWithNewType(type_of(to));
  Value* zero = llvm::Constant::getNullValue(x->getType());
  if (to == DType::Bool) return is_float(from) ? ir_.CreateFCmpUNE(x, zero) : ir_.CreateICmpNE(x, zero);
  // Elsewhere a float16 is only its bits.
  llvm::Type* half = x->getType()->getWithNewType(ir_.getHalfTy());
  if (from == DType::Float16) return ir_.CreateFPExt(ir_.CreateBitCast(x, half), type);
  if (to == DType::Float16) return ir_.CreateBitCast(ir_.CreateFPTrunc(convert(x, from, DType::Float32), half), type);
  if (is_float(from) && is_float(to)) return ir_.CreateFPCast(x, type);
  if (is_float(from)) {
    // LLVM's saturating conversions take a vector apart.
    const double end = std::ldexp(1.0, 8 * size_of(to) - is_signed_integer(to));
    Value* low = llvm::ConstantFP::get(x->getType(), is_unsigned(to) ? 0 : -end);
    Value* high = llvm::ConstantFP::get(x->getType(), end);
    Value* inside =
        ir_.CreateSelect(ir_.CreateFCmpOLT(x, high), ir_.CreateSelect(ir_.CreateFCmpOGT(x, low), x, low), zero);
    Value* whole = is_unsigned(to) ? ir_.CreateFPToUI(inside, type) : ir_.CreateFPToSI(inside, type);
    return ir_.CreateSelect(ir_.CreateFCmpOGE(x, high), like(whole, highest(to)->integer), whole);
  }
  if (is_float(to)) return is_signed_integer(from) ? ir_.CreateSIToFP(x, type) : ir_.CreateUIToFP(x, type);
  return ir_.CreateIntCast(x, type, is_signed_integer(from));
}

}  // namespace tenfold::native

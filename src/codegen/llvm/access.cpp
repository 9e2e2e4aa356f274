// Loads and stores. The shape of an index decides between a scalar, a whole vector, a shuffle and a gather.
#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/KnownBits.h>

#include "codegen/llvm/emitter.h"
#include "expr/index.h"
#include "expr/polynomial.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold::native {
namespace {

/// Weights are read in place while they are folded, wherever their file has them.
const llvm::Align unaligned(1);

template <class Instruction>
Instruction* tagged(Instruction* access, llvm::MDNode* alias_tag) {
  access->setMetadata(llvm::LLVMContext::MD_tbaa, alias_tag);
  return access;
}

constexpr int shortest_run = 4;
/// Stands in a pattern for the distance between two rows that is known only at run time.
constexpr int64_t row_distance = int64_t{1} << 40;

/// The lanes of an access as runs of consecutive elements, all of one length.
struct Runs {
  std::vector<int> lanes;  ///< In the order of memory, and after those the lanes that repeat an element.
  int length = 1;

  explicit Runs(const std::vector<int64_t>& pattern) : lanes(pattern.size()) {
    std::iota(lanes.begin(), lanes.end(), 0);
    std::map<int64_t, int> seen;
    const std::vector<int> repeats = mapped(pattern, [&](int64_t place) { return seen[place]++; });
    std::ranges::sort(lanes, {}, [&](int lane) { return std::pair(repeats[lane], pattern[lane]); });
    length = static_cast<int>(lanes.size());
    for (int i = 1; i < std::ssize(lanes); ++i) {
      if (pattern[lanes[i]] != pattern[lanes[i - 1]] + 1) length = std::gcd(length, i);
    }
  }
  std::vector<int> of(size_t first) const { return {lanes.begin() + first, lanes.begin() + first + length}; }
};

/// A function that loads the lanes of `vector` whose bits are set, and gives zeros for the others. Where there is no
/// such instruction, LLVM writes a branch for each lane: too many to repeat at each load of a tile of bytes.
llvm::Function* masked_loader(llvm::Function& caller, llvm::FixedVectorType* vector) {
  const unsigned count = vector->getNumElements();
  const std::string name = "load_" + std::to_string(count) + "x" + std::to_string(vector->getScalarSizeInBits());
  if (llvm::Function* known = caller.getParent()->getFunction(name)) return known;

  llvm::IRBuilder<> ir(caller.getContext());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(vector, {ir.getPtrTy(), ir.getIntNTy(count)}, false),
                                          llvm::GlobalValue::InternalLinkage, name, caller.getParent());
  function->addFnAttrs(llvm::AttrBuilder(ir.getContext(), caller.getAttributes().getFnAttrs()));
  function->setMemoryEffects(llvm::MemoryEffects::argMemOnly(llvm::ModRefInfo::Ref));
  function->setWillReturn();
  const auto block = [&] { return llvm::BasicBlock::Create(ir.getContext(), "", function); };
  llvm::BasicBlock *entry = block(), *whole = block(), *by_lanes = block();
  llvm::Value *start = function->getArg(0), *zeros = llvm::Constant::getNullValue(vector);

  // If both ends may be read, so may all between them.
  ir.SetInsertPoint(entry);
  llvm::Value* mask = ir.CreateBitCast(function->getArg(1), vector->getWithNewType(ir.getInt1Ty()));
  llvm::Value* first = ir.CreateTrunc(function->getArg(1), ir.getInt1Ty());
  ir.CreateCondBr(ir.CreateAnd(first, ir.CreateIsNeg(function->getArg(1))), whole, by_lanes);
  ir.SetInsertPoint(whole);
  ir.CreateRet(ir.CreateSelect(mask, ir.CreateAlignedLoad(vector, start, unaligned), zeros));
  ir.SetInsertPoint(by_lanes);
  ir.CreateRet(ir.CreateMaskedLoad(vector, start, unaligned, mask, zeros));
  return function;
}

Exprs terms_of(const Expr& index) { return index.op() == Op::Add && index->is_index ? index->args : Exprs{index}; }

}  // namespace

bool Emitter::Address::is_contiguous() const {
  return !pattern.empty() && rows.empty() &&
         std::ranges::adjacent_find(pattern, [](int64_t a, int64_t b) { return b != a + 1; }) == pattern.end();
}

llvm::Type* Emitter::stored_type(DType dtype) { return dtype == DType::Bool ? ir_.getInt8Ty() : type_of(dtype); }

Emitter::Address Emitter::address(const ArrayRef& array, const Expr& index) {
  Address at{memory_.at(array).pointer};
  Expr across = 0;
  Expr displacement = 0;
  std::map<int, Expr> by_depth;
  for (const Expr& term : terms_of(index)) {
    Expr& sum = varies(term)             ? across
                : term.op() == Op::Const ? displacement
                                         : by_depth.try_emplace(known(term).depth, 0).first->second;
    sum = sum + term;
  }
  if (!across.is(0) && !across->has_load && find_all({across}, Op::Var) == Exprs{lane_}) {
    const auto at_lane = [&](int64_t lane) {
      return across == lane_ ? lane : substitute(across, {{lane_, lane}})->integer;
    };
    for (int lane = 0; lane < lanes_; ++lane) at.pattern.push_back(at_lane(lane));
    const int64_t first = std::ranges::min(at.pattern);
    for (int64_t& distance : at.pattern) distance -= first;
    displacement = displacement + first;
  } else if (!across.is(0) && !find_runs(at, across)) {
    at.offsets = widened(value(across));
  }

  // One step for each loop, so that each can be hoisted, and the constant last, where it joins the instruction.
  for (const auto& [depth, sum] : by_depth) at.base = ir_.CreateGEP(stored_type(array->dtype), at.base, value(sum));
  if (!displacement.is(0)) at.base = ir_.CreateGEP(stored_type(array->dtype), at.base, value(displacement));
  return at;
}

/// Lanes may form runs although their distances are known only at run time, as in the transpose of a dynamic shape.
bool Emitter::find_runs(Address& at, const Expr& across) {
  const auto splits_lane = [&](const Expr& e) { return e.arg(0) == lane_; };
  if (!across->is_index || across->has_load || std::ranges::none_of(find_all({across}, Op::Div), splits_lane))
    return false;
  Exprs rows;
  std::vector<int64_t> pattern;
  for (int lane = 0; lane < lanes_; ++lane) {
    const Polynomial place = substitute(across, {{lane_, lane}});
    const Expr row = (place - place.constant()).expr();
    if (varies(row) || place.constant() < 0 || place.constant() >= row_distance - 1) return false;
    add_unique(rows, row);
    pattern.push_back(position(rows, row) * row_distance + place.constant());
  }
  if (Runs(pattern).length < shortest_run) return false;
  at.pattern = std::move(pattern);
  at.rows = mapped(rows, [&](const Expr& row) { return value(row); });
  return true;
}

llvm::Value* Emitter::element_pointer(const Address& at, llvm::Type* type, int64_t place) {
  if (at.rows.empty()) return ir_.CreateConstGEP1_64(type, at.base, place);
  return ir_.CreateConstGEP1_64(type, ir_.CreateGEP(type, at.base, at.rows[place / row_distance]),
                                place % row_distance);
}

llvm::Value* Emitter::lane_pointers(const Address& at, llvm::Type* type) {
  if (at.offsets != nullptr) return ir_.CreateGEP(type, at.base, at.offsets);
  const auto distance = [&](int64_t d) -> llvm::Constant* { return ir_.getInt64(d); };
  return ir_.CreateGEP(type, at.base, llvm::ConstantVector::get(mapped(at.pattern, distance)));
}

llvm::Value* Emitter::emit_load(const Expr& element, Value* condition) {
  const Memory& memory = memory_.at(element->array);
  inputs_.reads |= uint64_t{1} << memory.bit;
  const Expr& index = element.arg(0);

  // A stride of 0 or 1, from a broadcast that is decided at run time.
  const auto line = varies(index) && index != lane_ ? linear_in(index, lane_) : std::nullopt;
  if (line && !line->stride.as_int() && line->stride->low >= 0 && line->stride->high <= 1 && !varies(line->offset)) {
    Value* moves = value(eq(line->stride, 1));
    Value* lanes = emit_load(load(element->array, {line->offset + lane_}), both(condition, moves));
    return ir_.CreateSelect(moves, lanes, widened(emit_load(load(element->array, {line->offset}), condition)));
  }

  llvm::Type* type = stored_type(element.dtype());
  Address at = address(element->array, index);
  if (memory.on_device) at.base = read_from_device(at.base, element.dtype(), std::exchange(condition, nullptr));
  if (condition != nullptr && (!varies(index) || !condition->getType()->isVectorTy()) && at.offsets == nullptr &&
      (at.pattern.empty() || at.is_contiguous())) {
    // A load that is skipped as a whole reads zeros in its place.
    auto* zeros_type = llvm::ArrayType::get(type, std::max(lanes_, 1));
    auto* zeros = new llvm::GlobalVariable(*function_->getParent(), zeros_type, true, llvm::GlobalValue::PrivateLinkage,
                                           llvm::Constant::getNullValue(zeros_type));
    zeros->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
    Value* wanted = condition->getType()->isVectorTy() ? any(both(mask_, condition)) : condition;
    at.base = ir_.CreateSelect(wanted, at.base, zeros);
    condition = nullptr;
  }
  Value* mask = memory.in_registers ? nullptr : both(mask_, condition);
  Value* loaded = varies(index) ? load_lanes(at, type, mask != nullptr ? widened(mask) : nullptr, memory)
                                : tagged(ir_.CreateAlignedLoad(type, at.base, unaligned), memory.alias_tag);
  if (element.dtype() != DType::Bool) return loaded;
  return ir_.CreateICmpNE(loaded, llvm::Constant::getNullValue(loaded->getType()));
}

llvm::Value* Emitter::load_lanes(const Address& at, llvm::Type* type, Value* mask, const Memory& memory) {
  const auto run_of = [&](int64_t count, Value* wanted, int64_t first = 0) -> Value* {
    auto* vector = llvm::FixedVectorType::get(type, count);
    Value* start = element_pointer(at, type, first);
    if (wanted == nullptr) return tagged(ir_.CreateAlignedLoad(vector, start, unaligned), memory.alias_tag);
    if (!target_.has_masks && type->getScalarSizeInBits() < 32 && count >= 16) {
      auto* bits = llvm::FixedVectorType::get(ir_.getIntNTy(type->getScalarSizeInBits()), count);
      Value* flags = ir_.CreateBitCast(wanted, ir_.getIntNTy(count));
      return ir_.CreateBitCast(
          tagged(ir_.CreateCall(masked_loader(*function_, bits), {start, flags}), memory.alias_tag), vector);
    }
    // For AVX2, LLVM may drop a mask that it finds to be all false only late, and load the whole run.
    if (llvm::computeKnownBits(wanted, function_->getDataLayout()).isZero())
      return llvm::Constant::getNullValue(vector);
    return tagged(ir_.CreateMaskedLoad(vector, start, unaligned, wanted, llvm::Constant::getNullValue(vector)),
                  memory.alias_tag);
  };
  if (at.is_contiguous()) return run_of(lanes_, mask);

  // Lanes that lie close together are one run and a shuffle. The run holds only what lies between lanes that are read.
  const int64_t span = at.pattern.empty() || !at.rows.empty() ? INT64_MAX : std::ranges::max(at.pattern) + 1;
  if (span <= 4 * int64_t{lanes_} && lanes_ <= 64 &&
      (mask == nullptr || std::has_single_bit(static_cast<unsigned>(lanes_)))) {
    const std::vector<int> picks(at.pattern.begin(), at.pattern.end());
    const auto width = static_cast<int64_t>(target_.has_masks ? std::bit_ceil(static_cast<uint64_t>(span)) : span);
    Value* wanted = nullptr;
    if (mask != nullptr || width > span) {
      std::vector<uint64_t> readers(width);
      for (int lane = 0; lane < lanes_; ++lane) readers[picks[lane]] |= uint64_t{1} << lane;
      const auto bits = [&](uint64_t set) -> llvm::Constant* { return ir_.getIntN(lanes_, set); };
      Value* reading = llvm::ConstantVector::get(mapped(readers, bits));
      if (mask != nullptr)
        reading = ir_.CreateAnd(reading, ir_.CreateVectorSplat(width, ir_.CreateBitCast(mask, ir_.getIntNTy(lanes_))));
      wanted = ir_.CreateIsNotNull(reading);
    }
    return ir_.CreateShuffleVector(run_of(width, wanted), picks);
  }

  if (const Runs runs(at.pattern); runs.length >= shortest_run) {
    std::vector<Value*> parts;
    std::vector<int> places(lanes_);
    for (int i = 0; i < lanes_; ++i) places[runs.lanes[i]] = i;
    for (int first = 0; first < lanes_; first += runs.length) {
      parts.push_back(run_of(runs.length, mask ? ir_.CreateShuffleVector(mask, runs.of(first)) : nullptr,
                             at.pattern[runs.lanes[first]]));
    }
    return ir_.CreateShuffleVector(llvm::concatenateVectors(ir_, parts), places);
  }

  auto* vector = llvm::FixedVectorType::get(type, lanes_);
  Value* lanes = llvm::Constant::getNullValue(vector);
  // AMD's gather instruction takes longer than a load for each lane.
  if (mask != nullptr || (at.offsets != nullptr && !target_.cpu.starts_with("znver"))) {
    return tagged(ir_.CreateMaskedGather(vector, lane_pointers(at, type), unaligned, mask, lanes), memory.alias_tag);
  }
  for (int lane = 0; lane < lanes_; ++lane) {
    Value* offset = at.offsets != nullptr ? ir_.CreateExtractElement(at.offsets, lane) : ir_.getInt64(at.pattern[lane]);
    auto* one = ir_.CreateAlignedLoad(type, ir_.CreateGEP(type, at.base, offset), unaligned);
    lanes = ir_.CreateInsertElement(lanes, tagged(one, memory.alias_tag), lane);
  }
  return lanes;
}

void Emitter::emit_store(const Store& store) {
  const Memory& memory = memory_.at(store.array);
  Value* stored = value(store.value);
  if (store.array->dtype == DType::Bool)
    stored = ir_.CreateZExt(stored, stored->getType()->getWithNewType(ir_.getInt8Ty()));
  Address at = address(store.array, store.index[0]);
  if (varies(store.index[0]) || stored->getType()->isVectorTy()) {
    if (at.offsets == nullptr) at.pattern.resize(lanes_);
    store_lanes(at, widened(stored), memory);
  } else {
    tagged(ir_.CreateAlignedStore(stored, at.base, unaligned), memory.alias_tag);
  }
  last_store_[memory.bit] = ++time_;
}

void Emitter::store_lanes(const Address& at, Value* lanes, const Memory& memory) {
  llvm::Type* type = lanes->getType()->getScalarType();
  if (at.is_contiguous() && mask_ == nullptr) {
    tagged(ir_.CreateAlignedStore(lanes, at.base, unaligned), memory.alias_tag);
  } else if (at.is_contiguous()) {
    tagged(ir_.CreateMaskedStore(lanes, at.base, unaligned, mask_), memory.alias_tag);
  } else if (const Runs runs(at.pattern); runs.length >= shortest_run) {
    for (int first = 0; first < lanes_; first += runs.length) {
      Value* start = element_pointer(at, type, at.pattern[runs.lanes[first]]);
      Value* run = ir_.CreateShuffleVector(lanes, runs.of(first));
      if (mask_ == nullptr)
        tagged(ir_.CreateAlignedStore(run, start, unaligned), memory.alias_tag);
      else
        tagged(ir_.CreateMaskedStore(run, start, unaligned, ir_.CreateShuffleVector(mask_, runs.of(first))),
               memory.alias_tag);
    }
  } else if (mask_ != nullptr || at.offsets != nullptr) {
    tagged(ir_.CreateMaskedScatter(lanes, lane_pointers(at, type), unaligned, mask_), memory.alias_tag);
  } else {
    for (int lane = 0; lane < lanes_; ++lane) {
      Value* place = ir_.CreateConstGEP1_64(type, at.base, at.pattern[lane]);
      tagged(ir_.CreateAlignedStore(ir_.CreateExtractElement(lanes, lane), place, unaligned), memory.alias_tag);
    }
  }
}

void Emitter::emit_prefetch(const Prefetch& hint) {
  // A row that data chooses is used within a few iterations; anything else, in the next tile at the earliest.
  constexpr int read = 0, into_l1 = 3, into_l2 = 2, data = 1;
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {address(hint.array, hint.index[0]).base, ir_.getInt32(read),
                       ir_.getInt32(hint.index[0]->has_load ? into_l1 : into_l2), ir_.getInt32(data)});
}

}  // namespace tenfold::native

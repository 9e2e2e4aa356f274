// Sums of products of bytes, on the instructions that add several of them to each lane.
#include "target/dot_product.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/emitter.h"
#include "expr/walk.h"
#include "loops/bytes.h"

namespace tenfold::native {
namespace {

namespace id = llvm::Intrinsic;

/// The two bytes in `total + int32(a) * int32(b)`.
std::optional<std::array<Expr, 2>> byte_factors(const Expr& sum) {
  if (sum.op() != Op::Add || !is_byte_product(sum.arg(1))) return std::nullopt;
  return std::array{sum.arg(1).arg(0).arg(0), sum.arg(1).arg(1).arg(0)};
}

/// Four bytes in each 32-bit lane.
struct Bytes {
  llvm::Value* words;
  bool is_signed;
};

class DotProducts {
 public:
  DotProducts(llvm::IRBuilder<>& ir, const Target& target, int lanes) : ir_(ir), target_(target), lanes_(lanes) {}

  bool is_native(bool a_is_signed, bool b_is_signed) const {
    return has_dot_product(target_) && (a_is_signed == b_is_signed) == is_arm() && is_whole_register();
  }

  /// `total` plus the four products in each lane. Nothing saturates.
  llvm::Value* add(llvm::Value* total, Bytes a, Bytes b) {
    if (!is_native(a.is_signed, b.is_signed)) {
      for (const int byte : {0, 1}) total = ir_.CreateAdd(total, pair_sums(halves(a, byte), halves(b, byte)));
      return total;
    }
    if (a.is_signed) std::swap(a, b);
    if (!is_arm()) {
      return call(by_width({id::x86_avx512_vpdpbusd_128, id::x86_avx512_vpdpbusd_256, id::x86_avx512_vpdpbusd_512}), {},
                  {total, a.words, b.words});
    }
    return call(a.is_signed ? id::aarch64_neon_sdot : id::aarch64_neon_udot, {of_bits(32), of_bits(8)},
                {total, a.words, b.words});
  }

 private:
  bool is_arm() const { return target_.architecture == Architecture::AArch64; }
  bool is_whole_register() const {
    return contains(std::array{4, 8, 16}, lanes_) && 4 * lanes_ <= target_.vector_bytes;
  }
  id::ID by_width(std::array<id::ID, 3> choices) const { return choices[lanes_ / 8]; }
  llvm::Type* of_bits(int bits) const { return llvm::FixedVectorType::get(ir_.getIntNTy(bits), lanes_ * 32 / bits); }

  llvm::Value* call(id::ID instruction, llvm::ArrayRef<llvm::Type*> types, std::vector<llvm::Value*> args) {
    llvm::Function* function = id::getOrInsertDeclaration(ir_.GetInsertBlock()->getModule(), instruction, types);
    for (size_t i = 0; i < args.size(); ++i) args[i] = ir_.CreateBitCast(args[i], function->getArg(i)->getType());
    return ir_.CreateCall(function, args);
  }

  /// The lower or upper half of each element of `bits`, extended to all of it.
  llvm::Value* half(llvm::Value* x, int bits, int which, bool is_signed) {
    x = ir_.CreateBitCast(x, of_bits(bits));
    if (which == 0) x = ir_.CreateShl(x, bits / 2);
    return is_signed ? ir_.CreateAShr(x, bits / 2) : ir_.CreateLShr(x, bits / 2);
  }
  llvm::Value* halves(Bytes x, int byte) { return half(x.words, 16, byte, x.is_signed); }

  /// The two products of 16-bit numbers in each lane, added.
  llvm::Value* pair_sums(llvm::Value* a, llvm::Value* b) {
    if (!is_arm() && is_whole_register() &&
        contains(target_.features, std::array{"sse2", "avx2", "avx512bw"}[lanes_ / 8])) {
      return call(by_width({id::x86_sse2_pmadd_wd, id::x86_avx2_pmadd_wd, id::x86_avx512_pmaddw_d_512}), {}, {a, b});
    }
    const auto product = [&](int which) { return ir_.CreateMul(half(a, 32, which, true), half(b, 32, which, true)); };
    llvm::Value* lower = product(0);
    return ir_.CreateAdd(lower, product(1));
  }

  llvm::IRBuilder<>& ir_;
  const Target& target_;
  int lanes_;
};

}  // namespace

bool Emitter::emit_dot_product(const For& steps) {
  const For* lanes = steps.extent.is(dot_length) && steps.body.size() == 1 ? as<For>(steps.body[0]) : nullptr;
  const Store* update = lanes != nullptr && lanes->kind == LoopKind::Vector && lanes->body.size() == 1
                            ? as<Store>(lanes->body[0])
                            : nullptr;
  const auto factors = update != nullptr ? byte_factors(update->value) : std::nullopt;
  if (!factors || update->value.arg(0) != load(update->array, update->index) || uses(update->index[0], steps.var) ||
      !uses(update->index[0], lanes->var) || !memory_.at(update->array).in_registers)
    return false;

  const int count = static_cast<int>(lanes->extent->high);
  // A factor is evaluated for all steps of all lanes at once, so one that is stored in that order is a plain load.
  const auto bytes_of = [&](const Expr& factor) {
    const int words = uses(factor, lanes->var) ? count : 1;
    const Expr place = axis(dot_length * words, "lane");
    Value* bytes = nullptr;
    in_lanes(place, dot_length * words, [&] {
      bytes = widened(value(substitute(factor, {{steps.var, place % dot_length}, {lanes->var, place / dot_length}})));
    });
    if (words == 1) bytes = ir_.CreateVectorSplat(count, ir_.CreateBitCast(bytes, ir_.getInt32Ty()));
    return Bytes{bytes, is_signed_integer(factor.dtype())};
  };
  const Bytes a = bytes_of((*factors)[0]), b = bytes_of((*factors)[1]);
  in_lanes(lanes->var, count, [&] {
    const Expr sum = variable(DType::Int32, "sum");
    bind(sum, DotProducts(ir_, target_, count).add(value(update->value.arg(0)), a, b), depth_);
    emit_store({update->array, update->index, sum});
  });
  return true;
}

llvm::Value* Emitter::add_byte_product(const Expr& e) {
  const auto factors = byte_factors(e);
  if (!factors || !varies(e)) return nullptr;
  DotProducts products(ir_, target_, lanes_);
  const auto [a, b] = *factors;
  if (!products.is_native(is_signed_integer(a.dtype()), is_signed_integer(b.dtype()))) return nullptr;
  const auto alone = [&](const Expr& byte) {
    return Bytes{widened(convert(value(byte), DType::UInt8, DType::Int32)), is_signed_integer(byte.dtype())};
  };
  const Bytes first = alone(a), second = alone(b);
  return products.add(widened(value(e.arg(0))), first, second);
}

}  // namespace tenfold::native

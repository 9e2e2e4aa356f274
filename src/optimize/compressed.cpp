// A file may widen its weights before it uses them, and the planner would then store the wide ones. These rules have
// the reader take them as they are stored.
#include <algorithm>

#include "graph/formula.h"
#include "graph/host_array.h"
#include "ops/constants.h"
#include "ops/ops.h"
#include "ops/storage_types.h"
#include "optimize/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

bool is_stored(const Tensor& x) { return x.node().as<Constant>() != nullptr; }

/// The node's rows of a table that is widened, widened after they are taken.
Tensor widened_rows(const Node& take, const Tensor& table, const Tensor& indices) {
  const Node& widen = table.node();
  if ((!use_of(widen, "astype") && !use_of(widen, "dequantize")) || !is_stored(widen.inputs[0]) ||
      size_of(widen.inputs[0].dtype()) >= size_of(table.dtype()))
    return {};
  const auto rows = [&](const Tensor& x) {
    return x.rank() == 0 && x != widen.inputs[0] ? x : rebuild(take, {ops::broadcast_to(x, table.shape()), indices})[0];
  };
  return rebuild(widen, mapped(widen.inputs, rows))[0];
}

/// A constant matrix of codes, with a scale for each block of a column.
struct BlockedWeights {
  Tensor codes, scales, zero;  ///< The last two have one element for each block, or `zero` has rank 0.
  int depth_axis;
  int64_t block;

  static std::optional<BlockedWeights> of(const Tensor& weights) {
    const Call* transpose = use_of(weights.node(), "transpose");
    const Node& node = transpose ? weights.node().inputs[0].node() : weights.node();
    if (weights.rank() != 2 || weights.dtype() == DType::Float64 || !use_of(node, "dequantize")) return std::nullopt;
    const int depth_axis = transpose && transpose->attributes.get<Ints>("axes") == Ints{1, 0} ? 1 : 0;
    const Tensor &codes = node.inputs[0], &scales = node.inputs[1], &zero = node.inputs[2];
    const Call *blocks = use_of(scales.node(), "repeat_blocks"), *zero_blocks = use_of(zero.node(), "repeat_blocks");
    if ((transpose && depth_axis == 0) || !blocks || !is_stored(codes) || codes.shape() != scales.shape() ||
        !is_integer(ops::scalar::decoded_type(codes.dtype())) || size_of(codes.dtype()) != 1 ||
        (zero.rank() > 0 && (!zero_blocks || zero_blocks->attributes != blocks->attributes)))
      return std::nullopt;

    // Shorter blocks don't fill words, and longer ones would be mostly padding.
    const int64_t block = blocks->attributes.get<int64_t>("block");
    if (blocks->attributes.get<int64_t>("axis") != depth_axis || block % 16 != 0 ||
        !proven(block <= codes.dim(depth_axis)))
      return std::nullopt;
    return BlockedWeights{codes, scales.node().inputs[0], zero_blocks ? zero.node().inputs[0] : zero, depth_axis,
                          block};
  }

  int bits() const { return ops::scalar::bits_of(codes.dtype()); }
  /// What makes the lowest code zero.
  int offset() const { return is_signed_integer(ops::scalar::decoded_type(codes.dtype())) ? 1 << (bits() - 1) : 0; }
  Tensor by_column(const Tensor& x) const { return depth_axis == 0 ? ops::transpose(x) : x; }

  // As block_matmul takes them.

  Tensor packed_codes() const {
    const HostArray given = HostArray::of_constant(codes);
    const int64_t depth = given.shape[depth_axis], columns = given.shape[1 - depth_axis];
    const int64_t blocks = (depth + block - 1) / block, width = bits(), lowest_code = offset();
    const HostArray packed = HostArray::zeros(DType::UInt8, {columns, blocks, block * width / 8});
    std::byte* bytes = const_cast<std::byte*>(packed.data.get());
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t k = 0; k < depth; ++k) {
        const std::byte stored = given.data.get()[depth_axis == 0 ? k * columns + n : n * depth + k];
        const int64_t code = (std::to_integer<int>(stored) + lowest_code) & ((1 << width) - 1);
        const int64_t bit = (n * blocks * block + k) * width;
        bytes[bit / 8] |= static_cast<std::byte>(code << bit % 8);
      }
    }
    return constant_tensor(DType::UInt8, packed.shape, packed.data, codes.name());
  }

  Tensor zero_points() const {
    const Tensor raised = ops::astype(ops::astype(zero, DType::Int32) + offset(), DType::UInt8);
    if (ops::uniform_value(raised) == 1 << (bits() - 1)) return {};
    return by_column(ops::broadcast_to(raised, scales.shape()));
  }
};

Tensor product_by_blocks(const Tensor& x, const Tensor& weights, const Tensor& bias) {
  const std::optional<BlockedWeights> w = BlockedWeights::of(weights);
  if (!w || (bias.defined() && bias.shape() != Shape{weights.dim(1)})) return {};
  return ops::block_matmul(x, w->packed_codes(), w->by_column(w->scales), w->zero_points(), bias, w->bits());
}

}  // namespace

Graph keep_compressed(const Graph& graph) {
  return transform(graph, [](const Node& node, const Tensors& inputs) {
    const Tensor result = use_of(node, "take")     ? widened_rows(node, inputs[0], inputs[1])
                          : use_of(node, "matmul") ? product_by_blocks(inputs[0], inputs[1], optional_input(inputs, 2))
                                                   : Tensor();
    return result.defined() ? Tensors{result} : Tensors();
  });
}

}  // namespace tenfold

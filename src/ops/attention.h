// The parts of attention layers that are more than matrix products and a softmax.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x`, [batch, heads, sequence, width], with pairs of its first elements turned by the angles that have `cosines` and
/// `sines`, [batch, sequence, pairs]. A pair is neighbours if `interleaved`, and otherwise `pairs` apart.
Tensor rotary_embedding(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved = false);

/// A copy of `cache` with `update` written over it along `axis`, from the place that `starts` has for each sample on
/// axis 0. With `circular`, places wrap around; otherwise one that is out of range fails the call.
Tensor update_cache(const Tensor& cache, const Tensor& update, const Tensor& starts, int64_t axis = -2,
                    bool circular = false);

/// `weights`, [batch, heads, queries, keys], times `rows`, [batch, heads, keys, width], of which each sample has only
/// the first `lengths`. The others may hold anything.
Tensor weighted_rows(const Tensor& weights, const Tensor& rows, const Tensor& lengths);

/// Attention by a recurrence on `state`, [batch, heads, key width, value width]. For each token, the state's rows are
/// multiplied by `decay`, if it is given, and gain `keys` times `values`; with `rate`, times that share of what the
/// state doesn't yet give for the key. `queries`, [batch, tokens, heads, readers, key width], then read it. Keys and
/// decay are [batch, tokens, heads, key width], values likewise, and the rate is [batch, tokens, heads].
/// Gives what was read, the last state and, with `keep_states`, the state after each token.
Tensors linear_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& state,
                         const Tensor& decay = {}, const Tensor& rate = {}, bool keep_states = false);

}  // namespace tenfold::ops

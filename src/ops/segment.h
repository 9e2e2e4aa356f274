// Segment sums: rows are sorted into groups, the segments, by an id for each, and every segment is added up.
//
// The dense form sums the rows of the data as they come. The sparse forms first look each row up by an index, so a row
// may count many times or never, as in an embedding bag or a graph's messages; the rows looked up are never stored.
//
// Ids may come in any order, and an empty segment is zero. An id or index that is negative or too large fails the call.
// Without `num_segments`, the result has as many rows as the largest id plus one, which is found at run time.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// Row s of `num_segments` is the sum of `data`[j] over all j with `segment_ids`[j] == s.
Tensor segment_sum(const Tensor& data, const Tensor& segment_ids, const Expr& num_segments = {});
/// Row s of `num_segments` is the sum of `data`[`indices`[j]] over all j with `segment_ids`[j] == s.
Tensor sparse_segment_sum(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                          const Expr& num_segments = {});
/// The sparse_segment_sum of `data`, `indices`, `segment_ids` and `num_segments`, divided by each segment's length.
Tensor sparse_segment_mean(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                           const Expr& num_segments = {});
/// The sparse_segment_sum of `data`, `indices`, `segment_ids` and `num_segments`, divided by the square root of each
/// segment's length.
Tensor sparse_segment_sqrtn(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                            const Expr& num_segments = {});

}  // namespace tenfold::ops

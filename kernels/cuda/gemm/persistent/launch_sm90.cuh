// What the launches of every kind of persistent GEMM share.
#pragma once

#include <algorithm>

#include "kernels/cuda/gemm/persistent/kernel_sm90.cuh"
#include "kernels/cuda/gemm/persistent/persistent_gemm.hpp"

namespace rlbits::kernels::cuda {

inline int gemm_clusters(const Context& context) { return context.multiprocessors / 2; }

/// All but the results. `columns` is as in GemmParams.
template <typename G>
GemmParams gemm_params(const GroupedGemm& gemm, int64_t columns) {
  constexpr int64_t kMostInBand = 8;  // so that the tiles in work at one time form a square
  const int64_t pairs = ceil_div(gemm.a.rows, 2 * kGemmRows);
  return {.tiling = {.offsets = gemm.groups.offsets,
                     .counts = gemm.groups.counts,
                     .experts = gemm.groups.experts,
                     .rows = static_cast<int>(gemm.a.rows),
                     .across = static_cast<int>(ceil_div(columns, G::kColumns)),
                     .steps = static_cast<int>(ceil_div(gemm.a.cols, G::kDepth)),
                     .band = static_cast<int>(ceil_div(pairs, ceil_div(pairs, kMostInBand))),
                     .whole_turns = 0,
                     .splits = 1},
          .columns = static_cast<int>(columns),
          .a_scales = static_cast<const float*>(gemm.a.scales),
          .b_scales = static_cast<const float*>(gemm.b.scales),
          .b_scales_stride = gemm.b_stride.scales / bytes_of(Format::F32),
          .scales_rows = gemm.a.encoding.scaling == Scaling::Row,
          .scales_columns = gemm.b.encoding.scaling == Scaling::Row};
}

/// `maps` comes with those of the epilogue.
template <typename G>
void launch_gemm(const Context& context, const GroupedGemm& gemm, GemmMaps maps, const GemmParams& params) {
  const bool own_b = gemm.groups.offsets != nullptr && !G::kAdds;
  const int64_t rows = G::kTransposesB ? gemm.b.cols : gemm.b.rows;
  maps.a = tma_descriptor(gemm.a, G::kTransposesA ? G::kDepth : kGemmRows);
  maps.b = tma_descriptor(gemm.b, {.rows = rows,
                                   .box_rows = G::kTransposesB ? G::kDepth : G::kProducts / 2,
                                   .half_stride = rows,
                                   .groups = own_b ? gemm.groups.experts : 1,
                                   .group_bytes = own_b ? gemm.b_stride.data : gemm.b.bytes()});
  launch(
      context, "in a persistent matmul", persistent_gemm_kernel<G>,
      {.blocks = 2U * gemm_clusters(context), .threads = kGemmThreads, .shared_bytes = kGemmSharedBytes, .cluster = 2},
      maps, params);
}

inline CUtensorMap tma_descriptor(const Tensor& tensor, int64_t box_rows) {
  return tma_descriptor(by_rows(tensor, {tensor.format}), box_rows);
}

}  // namespace rlbits::kernels::cuda

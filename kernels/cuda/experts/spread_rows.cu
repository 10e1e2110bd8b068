// Copies many tokens' rows to their sorted places, as `permute` and `combine_backward` do in training. Each expert has
// tokens from all over the batch, so in the sorted order a token's row would leave L2 before its next use. These
// kernels take other orders. Bound by memory bandwidth.
#include "kernels/cuda/experts/experts.hpp"
#include "kernels/cuda/quantize/patch.cuh"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kSpreadWarps = 8;

template <typename T>
__device__ __forceinline__ Stored<T, 8> weighted(const Stored<T, 8>& values, float weight) {
  Vec products;
#pragma unroll
  for (int i = 0; i < 8; ++i) products[i] = weight * values[i];
  return narrow<T>(products);
}

/// A warp takes a pair. After the last pair, it takes one of the rows that may pad an expert.
template <typename T>
__global__ void __launch_bounds__(32 * kSpreadWarps) spread_rows_kernel(const __grid_constant__ SpreadRows args) {
  constexpr int kAtOnce = 4;  // loads in flight
  const ExpertGroups& groups = args.groups;
  const int pair = blockIdx.x * kSpreadWarps + threadIdx.x / 32;
  const int first = threadIdx.x % 32 * 8;
  const int64_t cols = args.source.cols;
  T* out = static_cast<T*>(args.out.wide.data);
  if (const int beyond = pair - static_cast<int>(groups.pairs()); beyond >= 0) {
    const int expert = beyond / groups.alignment;
    if (expert >= groups.experts || out == nullptr) return;
    const int row = groups.offsets[expert] + groups.counts[expert] + beyond % groups.alignment;
    for (int col = first; row < groups.offsets[expert + 1] && col < cols; col += 32 * 8)
      store(out + row * cols + col, Vec{});
    return;
  }
  const int row = groups.pair_rows[pair];
  const float weight = args.weights != nullptr ? args.weights[pair] : 1;
  const T* source = static_cast<const T*>(args.source.data) + pair / groups.active * cols;
  float dot = 0;
  for (int start = first; row >= 0 && start < cols; start += kAtOnce * 32 * 8) {
    Stored<T, 8> values[kAtOnce] = {};
    Stored<T, 8> others[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int col = start + i * 32 * 8;
      if (col < cols) values[i] = fetch(source + col);
      if (col < cols && args.dots != nullptr)
        others[i] = fetch_streaming(static_cast<const T*>(args.others.data) + row * cols + col);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int col = start + i * 32 * 8;
      if (col < cols && out != nullptr) store_streaming(out + row * cols + col, weighted(values[i], weight));
#pragma unroll
      for (int j = 0; j < 8; ++j) dot += values[i][j] * others[i][j];
    }
  }
  if (args.dots == nullptr) return;
  dot = reduce_lanes(dot, Sum{});
  if (first == 0) args.dots[pair] = dot;
}

/// Writes only the quantised copies. Block (x, y, z) takes column x of slab z, and a slab of all tokens stays in L2.
__global__ void __launch_bounds__(kPatchThreads, 3) spread_tiles_kernel(const __grid_constant__ SpreadRows args) {
  const ExpertGroups& groups = args.groups;
  Patch<Bf16> patch({}, blockIdx.z * gridDim.x + blockIdx.x);
  if (patch.first_line(true) >= args.source.cols || patch.first_line(false) >= groups.offsets[groups.experts]) return;
  const int col = patch.first_line(true) + patch.col;
  float weights[8] = {};
#pragma unroll
  for (int r = 0; r < 8; ++r) {
    const int pair = groups.row_pairs[patch.first_line(false) + patch.row + r];
    if (pair < 0 || col >= args.source.cols) continue;
    patch.rows[r] = fetch(static_cast<const Bf16*>(args.source.data) + pair / groups.active * args.source.cols + col);
    if (args.weights != nullptr) weights[r] = args.weights[pair];
  }
  if (args.weights != nullptr) {
#pragma unroll
    for (int r = 0; r < 8; ++r) patch.rows[r] = weighted(patch.rows[r], weights[r]);
  }
  write_groupwise_tile(patch, args.out, own_line_amax(patch));
}

}  // namespace

bool CudaExperts::spread_rows(SpreadRows args) {
  const ExpertGroups& groups = args.groups;
  const Operand& rowwise = args.out.rowwise;
  const bool in_blocks = rowwise.quantized() && rowwise.encoding == Encoding{Format::E4m3, Scaling::Block} &&
                         args.source.format == Format::Bf16 && args.out.columnwise;
  if (groups.alignment != kTrainingAlignment || bytes_of(args.source.format) != 2 || args.source.cols % 8 != 0 ||
      (rowwise.quantized() && !in_blocks))
    return false;
  if (in_blocks) {
    const int64_t across = ceil_div(args.source.cols, kScaleBlock);
    const int64_t fitting = context_.l2_bytes / 3 / (groups.tokens * row_bytes(Format::Bf16, kScaleBlock));
    const int64_t slabs = ceil_div(across, std::max<int64_t>(fitting, 2));
    launch(context_, "quantising sorted rows", spread_tiles_kernel,
           {dim3(blocks_for(across, slabs), blocks_for(groups.capacity, kScaleBlock), static_cast<unsigned>(slabs)),
            kPatchThreads},
           args);
    if (args.dots == nullptr) return true;
    args.out = {};
  }
  launch(context_, "spreading rows",
         args.source.format == Format::F16 ? spread_rows_kernel<F16> : spread_rows_kernel<Bf16>,
         {blocks_for(groups.pairs() + int64_t{groups.experts} * groups.alignment, kSpreadWarps), 32 * kSpreadWarps},
         args);
  return true;
}

}  // namespace rlbits::kernels::cuda

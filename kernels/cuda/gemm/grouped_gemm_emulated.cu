// The grouped GEMM that needs nothing of the card: operands are widened to FP32 in shared memory, and multiplied by
// FMA.
#include "kernels/cuda/gemm/expert_tile.cuh"
#include "kernels/cuda/gemm/grouped_gemm.hpp"
#include "kernels/cuda/quantize/operand_values.cuh"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kEmulatedSide = 64;
constexpr int kEmulatedDepth = 32;
constexpr int kEmulatedThreads = kEmulatedSide * kEmulatedDepth / 8;

/// Holds the summed axis first.
using EmulatedTile = float[kEmulatedDepth][kEmulatedSide + 4];

/// Each thread brings one Vec. Zeros stand past the rows, and past `end` of the summed axis.
__device__ __forceinline__ void load_emulated_tile(EmulatedTile& tile, const Operand& from, int first_row,
                                                   int first_col, int end) {
  const int row = from.transposed ? threadIdx.x % (kEmulatedSide / 8) * 8 : threadIdx.x / (kEmulatedDepth / 8);
  const int col = from.transposed ? threadIdx.x / (kEmulatedSide / 8) : threadIdx.x % (kEmulatedDepth / 8) * 8;
  Vec values = {};
  if (first_row + row < from.rows && first_col + col < end) {
    values = multiplied_values(from, from.transposed ? first_col + col : first_row + row,
                               from.transposed ? first_row + row : first_col + col);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) tile[from.transposed ? col : col + i][from.transposed ? row + i : row] = values[i];
}

/// Block (x, y) takes tile x of the rows and tile y of the columns, for expert z where the experts divide the sum. A
/// thread has four by four sums.
__global__ void __launch_bounds__(kEmulatedThreads) emulated_grouped_kernel(const __grid_constant__ GroupedGemm g) {
  __shared__ __align__(16) EmulatedTile a_tile;
  __shared__ __align__(16) EmulatedTile b_tile;
  const int32_t* offsets = g.groups.offsets;
  const ExpertTile tile = g.adds ? ExpertTile{static_cast<int>(blockIdx.z),
                                              static_cast<int>(blockIdx.x) * kEmulatedSide, static_cast<int>(g.a.rows)}
                                 : find_expert_tile(offsets, g.groups.experts, kEmulatedSide, blockIdx.x);
  if (tile.expert < 0) return;
  const Operand b = g.b_stride.advance(g.b, tile.expert);
  const int begin = g.adds ? offsets[tile.expert] : 0;
  const int end = g.adds ? offsets[tile.expert + 1] : static_cast<int>(g.a.cols);
  const int down = threadIdx.x / (kEmulatedSide / 4) * 4;
  const int across = threadIdx.x % (kEmulatedSide / 4) * 4;
  Floats<4> sums[4] = {};
  for (int first = begin; first < end; first += kEmulatedDepth) {
    __syncthreads();
    load_emulated_tile(a_tile, g.a, tile.first, first, end);
    load_emulated_tile(b_tile, b, blockIdx.y * kEmulatedSide, first, end);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kEmulatedDepth; ++k) {
      const Floats<4> left = load<4>(&a_tile[k][down]);
      const Floats<4> right = load<4>(&b_tile[k][across]);
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = fmaf(left[i / 4], right[i % 4], sums[i / 4][i % 4]);
    }
  }
  const int col = blockIdx.y * kEmulatedSide + across;
  if (begin == end || col >= b.rows) return;
  Floats<4> of_columns;
#pragma unroll
  for (int j = 0; j < 4; ++j) of_columns[j] = outer_scale_at(b, col + j);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = tile.first + down + i;
    if (row >= tile.end) break;
    const float of_row = outer_scale_at(g.a, row);
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[i][j] = sums[i][j] * of_row * of_columns[j];
    const int64_t at = tile.expert * g.out_stride + row * g.out.cols + col;
    if (g.adds) {
      add_atomically(static_cast<float*>(g.out.data) + at, sums[i]);
    } else {
      store_as(g.out.format, g.out.data, at, sums[i]);
    }
  }
}

}  // namespace

void emulated_grouped_gemm(const Context& context, const GroupedGemm& gemm) {
  if (gemm.a.rows % 8 != 0 || gemm.b.rows % 8 != 0 || gemm.a.cols % 8 != 0)
    throw CudaError("the sides of an expert's matrices must be multiples of 8");
  const ExpertGroups& groups = gemm.groups;
  // Each expert may end in a tile that is partly empty.
  const dim3 blocks(blocks_for(gemm.a.rows, kEmulatedSide) + (gemm.adds ? 0 : groups.experts),
                    blocks_for(gemm.b.rows, kEmulatedSide), gemm.adds ? groups.experts : 1);
  launch(context, "in an emulated grouped matmul", emulated_grouped_kernel, {blocks, kEmulatedThreads}, gemm);
}

}  // namespace rlbits::kernels::cuda

// The residual addition, RMS norm and quantisation in one kernel, and the norm's backward pass. A block holds a row in
// registers, so each element is read once. Bound by bandwidth in training, and by latency in decode.
#include <utility>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/quantize/row_out.cuh"

namespace rlbits::kernels::cuda {
namespace {

template <typename T, int Vecs>
__global__ void __launch_bounds__(1024) add_norm_kernel(AddNormArgs args, RowOut out) {
  release_dependents();
  Stored<T, 8> weight[Vecs] = {};
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    if (column_of<Vecs>(i) < out.cols) weight[i] = fetch(static_cast<const T*>(args.weight.data) + column_of<Vecs>(i));
  }
  wait_for_producers();

  const int64_t row = blockIdx.x;
  const float update_scale = row_scale(args.update, row);
  Vec values[Vecs] = {};
  float squares = 0;
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    if (column_of<Vecs>(i) >= out.cols) continue;
    const int64_t at = row * out.cols + column_of<Vecs>(i);
    values[i] = load(static_cast<const T*>(args.residual.data) + at);
    if (args.update.values.data != nullptr) {
      const Vec update = load(static_cast<const T*>(args.update.values.data) + at);
#pragma unroll
      for (int j = 0; j < 8; ++j) values[i][j] += update[j] * update_scale;
      store(static_cast<T*>(args.sum.data) + at, values[i]);
      values[i] = rounded<T>(values[i]);
    }
#pragma unroll
    for (int j = 0; j < 8; ++j) squares += values[i][j] * values[i][j];
  }
  const float scale = 1 / sqrtf(reduce_block(squares, Sum{}) / static_cast<float>(out.cols) + args.epsilon);
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
#pragma unroll
    for (int j = 0; j < 8; ++j) values[i][j] = values[i][j] * scale * weight[i][j];
  }
  finish_row<T>(out, row, values);
}

/// As `reduce_block` for two sums, with one barrier. `turn` alternates between 0 and 1.
__device__ __forceinline__ float2 sum_both_over_block(float a, float b, int turn) {
  __shared__ float2 warps[2][32];
  const bool upper = threadIdx.x % 32 >= 16;
  const float own = reduce_lanes<16>((upper ? b : a) + __shfl_xor_sync(kWholeWarp, upper ? a : b, 16), Sum{});
  float2& of_warp = warps[turn][threadIdx.x / 32];
  if (threadIdx.x % 16 == 0) (upper ? of_warp.y : of_warp.x) = own;
  __syncthreads();
  float2 sums{};
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp)
    sums = {sums.x + warps[turn][warp].x, sums.y + warps[turn][warp].y};
  return sums;
}

template <typename T, int Vecs>
struct NormBackwardRow {
  Stored<T, 8> input[Vecs] = {};
  Stored<T, 8> gradient[Vecs] = {};
  Stored<T, 8> residual[Vecs] = {};

  /// Zeros past the edges.
  __device__ __forceinline__ NormBackwardRow(const NormBackwardArgs& args, int64_t row) {
#pragma unroll
    for (int i = 0; i < Vecs; ++i) {
      if (row >= args.input.rows || column_of<Vecs>(i) >= args.input.cols) continue;
      const int64_t at = row * args.input.cols + column_of<Vecs>(i);
      input[i] = fetch(static_cast<const T*>(args.input.data) + at);
      gradient[i] = fetch(static_cast<const T*>(args.gradient.data) + at);
      if (args.residual_gradient.data != nullptr)
        residual[i] = fetch(static_cast<const T*>(args.residual_gradient.data) + at);
    }
  }
};

/// The most in a block, and on a multiprocessor.
constexpr int norm_backward_threads(int vecs) { return vecs == 2 ? 512 : 1024; }

/// A block walks over many rows, so that the weight's gradient costs it one round of atomics.
template <typename T, int Vecs>
__global__ void __launch_bounds__(norm_backward_threads(Vecs)) norm_backward_kernel(NormBackwardArgs args, RowOut out) {
  constexpr bool kFetchesAhead = Vecs <= 2 && sizeof(T) == 2;  // as far as registers allow
  const float inverse_cols = 1 / static_cast<float>(out.cols);
  Vec weight_gradient[Vecs] = {};
  uint32_t amax = 0;
  int turn = 0;
  NormBackwardRow<T, Vecs> ahead(args, kFetchesAhead ? blockIdx.x : args.input.rows);
  for (int row = blockIdx.x; row < out.rows; row += gridDim.x, turn ^= 1) {
    if (const int64_t next = row + (kFetchesAhead ? 2 : 1) * gridDim.x; threadIdx.x == 0 && next < out.rows) {
      for (const void* from : {args.input.data, args.gradient.data, args.residual_gradient.data}) {
        if (from != nullptr) prefetch_bytes(static_cast<const T*>(from) + next * out.cols, out.cols * sizeof(T));
      }
    }
    const NormBackwardRow<T, Vecs> now = kFetchesAhead ? ahead : NormBackwardRow<T, Vecs>(args, row);
    if constexpr (kFetchesAhead) ahead = {args, row + gridDim.x};
    Stored<T, 8> weight[Vecs] = {};
    float squares = 0;
    float along_input = 0;
#pragma unroll
    for (int i = 0; i < Vecs; ++i) {
      if (column_of<Vecs>(i) < out.cols)
        weight[i] = fetch(static_cast<const T*>(args.weight.data) + column_of<Vecs>(i));
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        squares += now.input[i][j] * now.input[i][j];
        along_input += now.gradient[i][j] * weight[i][j] * now.input[i][j];
      }
    }
    const float2 sums = sum_both_over_block(squares, along_input, turn);
    const float scale = rsqrtf(sums.x * inverse_cols + args.epsilon);
    const float share = sums.y * inverse_cols * scale * scale;
    Vec values[Vecs];
#pragma unroll
    for (int i = 0; i < Vecs; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        weight_gradient[i][j] += now.gradient[i][j] * now.input[i][j] * scale;
        values[i][j] = now.residual[i][j] + (now.gradient[i][j] * weight[i][j] - now.input[i][j] * share) * scale;
      }
    }
    amax = max(amax, write_wide_row<T>(out, row, values));
  }
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    if (column_of<Vecs>(i) < out.cols) add_atomically(args.weight_gradient + column_of<Vecs>(i), weight_gradient[i]);
  }
  if (out.amax != nullptr) publish_amax(out.amax, amax);
}

}  // namespace

void CudaBackend::add_norm(const AddNormArgs& args) {
  const RowOut out = open_output(args.out, false);
  const RowGrid shape = row_grid(args.residual.rows, out.cols, true);
  with_row_type(args.residual.format, shape.vecs, [&]<typename T, typename V>(T, V) {
    launch(context_, "normalising", add_norm_kernel<T, V::value>, shape.grid, args, out);
  });
  close_output(args.out, out);
}

void CudaBackend::norm_backward(const NormBackwardArgs& args) {
  const RowOut out = open_output(args.out, true);
  RowGrid shape = row_grid(args.input.rows, out.cols, true);
  if (std::cmp_greater(shape.grid.threads, norm_backward_threads(shape.vecs))) {
    shape.vecs *= 2;
    shape.grid.threads = 32 * blocks_for(out.cols / 8, int64_t{32} * shape.vecs);
  }
  const unsigned resident = context_.multiprocessors * (norm_backward_threads(shape.vecs) / shape.grid.threads);
  with_row_type(args.input.format, shape.vecs, [&]<typename T, typename V>(T, V) {
    launch(context_, "in a norm's backward pass", norm_backward_kernel<T, V::value>,
           {std::min(shape.grid.blocks.x, resident), shape.grid.threads}, args, out);
  });
  close_output(args.out, out);
}

}  // namespace rlbits::kernels::cuda

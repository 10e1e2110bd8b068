// The way from tokens to rows that are sorted by expert, and back. A block takes a row. Bound by bandwidth in training,
// and by latency in decode.
#include "kernels/cuda/experts/experts.hpp"
#include "kernels/cuda/ops/swiglu.cuh"
#include "kernels/cuda/quantize/row_out.cuh"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kCombineThreads = 128;

template <typename T, int Vecs>
__global__ void __launch_bounds__(1024)
    permute_kernel(const T* input, const int32_t* row_pairs, int active, RowOut out) {
  release_dependents();
  wait_for_producers();
  const int pair = row_pairs[blockIdx.x];
  Vec values[Vecs] = {};
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    const int col = column_of<Vecs>(i);
    if (pair >= 0 && col < out.cols) values[i] = load(input + int64_t{pair / active} * out.cols + col);
  }
  finish_row<T>(out, blockIdx.x, values);
}

__device__ __forceinline__ float pair_weight(const CombineArgs& args, int64_t pair) {
  return args.weights != nullptr ? args.weights[pair] : 1;
}

template <typename T>
__device__ __forceinline__ float shared_weight(const CombineArgs& args, int64_t token) {
  return args.gate.data != nullptr ? sigmoid(static_cast<float>(static_cast<const T*>(args.gate.data)[token])) : 1;
}

/// Block (x, y) takes part y of token x.
template <typename T>
__global__ void __launch_bounds__(kCombineThreads) combine_kernel(const __grid_constant__ CombineArgs args) {
  constexpr int kAtOnce = 4;  // loads in flight
  release_dependents();
  wait_for_producers();
  const int64_t token = blockIdx.x;
  const int64_t cols = args.out.cols;
  const int col = column_of<1>(0);
  if (col >= cols) return;
  Vec sums = {};
  const auto add = [&](const Stored<T, 8>& values, float weight) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i] += weight * values[i];
  };
  for (int first = 0; first < args.groups.active; first += kAtOnce) {
    Stored<T, 8> values[kAtOnce] = {};
    float weights[kAtOnce] = {};
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const int64_t pair = token * args.groups.active + first + j;
      const int row = first + j < args.groups.active ? args.groups.pair_rows[pair] : -1;
      if (row < 0) continue;
      values[j] = fetch(static_cast<const T*>(args.rows.data) + row * cols + col);
      weights[j] = pair_weight(args, pair);
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) add(values[j], weights[j]);
  }
  if (const T* shared = static_cast<const T*>(args.shared.values.data))
    add(fetch(shared + token * cols + col), shared_weight<T>(args, token) * row_scale(args.shared, token));
  store(static_cast<T*>(args.out.data) + token * cols + col, sums);
}

/// The gradient of one sorted row, or with `shared`, of the shared expert's row for one token.
template <typename T, int Vecs>
__global__ void __launch_bounds__(1024)
    combine_backward_kernel(const __grid_constant__ CombineBackwardArgs args, bool shared, RowOut out) {
  const CombineArgs& forward = args.forward;
  const int64_t row = blockIdx.x;
  const int pair = shared ? 0 : forward.groups.row_pairs[row];
  Vec values[Vecs] = {};
  if (pair >= 0) {
    const int64_t token = shared ? row : pair / forward.groups.active;
    const float weight = shared ? shared_weight<T>(forward, token) : pair_weight(forward, pair);
    const T* input = static_cast<const T*>(shared ? forward.shared.values.data : forward.rows.data) + row * out.cols;
    float dot = 0;
#pragma unroll
    for (int i = 0; i < Vecs; ++i) {
      const int col = column_of<Vecs>(i);
      if (col >= out.cols) continue;
      const Vec gradient = load(static_cast<const T*>(args.gradient.data) + token * out.cols + col);
      const Vec inputs = load(input + col);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        dot += gradient[j] * inputs[j];
        values[i][j] = weight * gradient[j];
      }
    }
    dot = reduce_block(dot, Sum{});
    if (threadIdx.x == 0 && !shared) args.weight_gradients[pair] = dot;
    if (threadIdx.x == 0 && shared && forward.gate.data != nullptr)
      static_cast<T*>(args.gate_gradient.data)[token] = static_cast<T>(weight * (1 - weight) * dot);
  }
  finish_row<T>(out, row, values);
}

__global__ void __launch_bounds__(256)
    clear_spare_kernel(uint4* rows, int64_t row_words, const int32_t* used, int64_t capacity) {
  for (int64_t i = *used * row_words + blockIdx.x * 256 + threadIdx.x; i < capacity * row_words; i += gridDim.x * 256)
    rows[i] = {};
}

}  // namespace

void CudaExperts::permute(const PermuteArgs& args) {
  if (spread_rows({args.input, args.groups, args.out})) return;
  const RowOut out = backend_.open_output(args.out, false);
  RowGrid shape = row_grid(out.rows, out.cols, out.needs_whole_rows());
  shape.grid.early = starts_early(args.groups.tokens);
  with_row_type(args.input.format, shape.vecs, [&]<typename T, typename V>(T, V) {
    launch(context_, "permuting rows", permute_kernel<T, V::value>, shape.grid, args.input.as<const T>(),
           args.groups.row_pairs, args.groups.active, out);
  });
  backend_.close_output(args.out, out);
}

void CudaExperts::combine(const CombineArgs& args) {
  if (args.gate && args.gate.format != args.out.format)
    throw CudaError("a shared expert's gate must have its output's format");
  const dim3 blocks(static_cast<unsigned>(args.groups.tokens), blocks_for(args.out.cols / 8, kCombineThreads));
  with_type(args.out.format, [&]<typename T>(T) {
    launch(context_, "combining experts", combine_kernel<T>,
           {blocks, kCombineThreads, 0, starts_early(args.groups.tokens)}, args);
  });
}

void CudaExperts::combine_backward(const CombineBackwardArgs& args) {
  for (const bool shared : {false, true}) {
    const QuantizedOutput& output = shared ? args.shared_gradient : args.rows_gradient;
    if (!output.wide) continue;
    const CombineArgs& forward = args.forward;
    if (!shared &&
        spread_rows({args.gradient, forward.groups, output, forward.weights, forward.rows, args.weight_gradients}))
      continue;
    if (!shared) backend_.zero(args.weight_gradients, args.forward.groups.pairs() * bytes_of(Format::F32));
    const RowOut out = backend_.open_output(output, false);
    const RowGrid shape = row_grid(out.rows, out.cols, true);
    with_row_type(output.wide.format, shape.vecs, [&]<typename T, typename V>(T, V) {
      launch(context_, "in the backward pass of combining experts", combine_backward_kernel<T, V::value>,
             {shape.grid.blocks, shape.grid.threads}, args, shared, out);
    });
    backend_.close_output(output, out);
  }
}

void CudaExperts::clear_spare(const Tensor& input, const QuantizedOutput& output, const ExpertGroups& groups) {
  const ScaleSpec spec = output.rowwise.encoding.scales();
  if (!spec.needs_amax() && !(output.columnwise.quantized() && !spec.blockwise())) return;
  launch(context_, "clearing spare rows", clear_spare_kernel, {4U * context_.multiprocessors, 256}, input.as<uint4>(),
         input.first(1).bytes() / 16, groups.offsets + groups.experts, input.rows);
}

}  // namespace rlbits::kernels::cuda

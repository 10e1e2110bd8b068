// The router's choice of experts, its gradient, and the sort by expert. All are small, and bound by latency.
#include "kernels/cuda/experts/experts.hpp"
#include "kernels/cuda/runtime/vector.cuh"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kRouteWarps = 4;
constexpr int kLaneExperts = kMostExperts / 32;

/// A warp holds a token: lane l has experts l, l + 32 and so on, and choice l.
using LaneScores = Floats<kLaneExperts>;

__device__ __forceinline__ int lane_expert(int i) { return 32 * i + threadIdx.x % 32; }

template <typename T>
__device__ __forceinline__ LaneScores scores_of(const Router& router, int64_t token) {
  LaneScores scores;
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) {
    const int e = lane_expert(i);
    scores[i] = -INFINITY;
    if (e >= router.logits.cols) continue;
    scores[i] = static_cast<float>(static_cast<const T*>(router.logits.data)[token * router.logits.cols + e]);
    if (router.bias != nullptr) scores[i] += router.bias[e];
  }
  return scores;
}

/// This lane's choice, or -1 past the last.
__device__ __forceinline__ int top_expert(const LaneScores& scores, int active) {
  uint32_t keys[kLaneExperts];  // ordered as the scores are, and never 0
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) {
    const uint32_t bits = scores[i] == 0 ? 0 : __float_as_uint(fmaxf(scores[i], -INFINITY));
    keys[i] = bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  }
  int own = -1;
  for (int j = 0; j < active; ++j) {
    uint32_t best = 0;
    int expert = 0;
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) {
      if (keys[i] > best) expert = lane_expert(i);
      best = max(best, keys[i]);
    }
    expert = __reduce_min_sync(kWholeWarp, best == __reduce_max_sync(kWholeWarp, best) ? expert : kMostExperts);
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) keys[i] = lane_expert(i) == expert ? 0 : keys[i];
    if (j == static_cast<int>(threadIdx.x % 32)) own = expert;
  }
  return own;
}

/// From a value for each choice to one for each expert, which is 0 for those that weren't chosen.
__device__ __forceinline__ LaneScores by_expert(float of_choice, int choice, int active) {
  LaneScores values = {};
  for (int j = 0; j < active; ++j) {
    const int expert = __shfl_sync(kWholeWarp, choice, j);
    const float value = __shfl_sync(kWholeWarp, of_choice, j);
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) values[i] = lane_expert(i) == expert ? value : values[i];
  }
  return values;
}

__device__ __forceinline__ float by_choice(const LaneScores& values, int choice) {
  float own = 0;
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) {
    const float value = __shfl_sync(kWholeWarp, values[i], choice & 31);
    if (choice >> 5 == i) own = value;
  }
  return own;
}

/// Every expert's share of the softmax. Normalised, those that weren't chosen have none.
__device__ __forceinline__ LaneScores shares_of(const Router& router, LaneScores scores, int choice, int active) {
  if (router.normalize) {
    const LaneScores chosen = by_expert(1, choice, active);
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) scores[i] = chosen[i] != 0 ? scores[i] : -INFINITY;
  }
  float largest = -INFINITY;
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) largest = fmaxf(largest, scores[i]);
  largest = reduce_lanes(largest, Max{});
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) sum += scores[i] = expf(scores[i] - largest);
  sum = reduce_lanes(sum, Sum{});
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) scores[i] /= sum;
  return scores;
}

__device__ __forceinline__ void add_to_total(int64_t* total, int count) {
  if (total != nullptr) atomicAdd(reinterpret_cast<unsigned long long*>(total), static_cast<unsigned long long>(count));
}

template <typename T>
__global__ void __launch_bounds__(32 * kRouteWarps) route_kernel(const __grid_constant__ RouteArgs args) {
  release_dependents();
  wait_for_producers();
  const int64_t token = blockIdx.x * kRouteWarps + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int active = args.out.active;
  if (token >= args.out.tokens) return;
  const DecodeRows& rows = args.rows;
  const LaneScores scores = scores_of<T>(args.router, token);
  const bool routed = (args.tokens == nullptr || args.tokens[token] >= 0) &&
                      (rows.generated == nullptr || rows.generated[token] < rows.limits[token]);
  int choice = -1;
  float weight = 0;
  if (routed) {
    choice = top_expert(scores, active);
    if (args.recorded != nullptr) {
      const int recorded = lane < active ? args.recorded[token * args.route_stride + lane] : -1;
      const bool missing = by_choice(by_expert(1, recorded, active), choice) == 0 && lane < active;
      if (__ballot_sync(kWholeWarp, missing) != 0 && lane == 0) add_to_total(args.mismatches, 1);
      if (args.replay) choice = recorded;
    }
    weight = by_choice(shares_of(args.router, scores, choice, active), choice);
  }
  if (lane >= active) return;
  if (args.router.weight_format == Format::Bf16) weight = static_cast<float>(static_cast<Bf16>(weight));
  if (args.router.weight_format == Format::F16) weight = static_cast<float>(static_cast<F16>(weight));
  args.out.experts[token * active + lane] = choice;
  args.out.weights[token * active + lane] = weight;
  if (!routed || args.record == nullptr) return;
  const int64_t place = rows.generated != nullptr ? token * args.response_stride + rows.generated[token] : token;
  args.record[place * args.route_stride + lane] = static_cast<uint8_t>(choice);
}

template <typename T>
__global__ void __launch_bounds__(32 * kRouteWarps)
    route_backward_kernel(const __grid_constant__ RouteBackwardArgs args) {
  const int64_t token = blockIdx.x * kRouteWarps + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int active = args.routing.active;
  if (token >= args.routing.tokens) return;
  LaneScores gradients = {};
  if (args.routing.experts[token * active] >= 0) {
    const int choice = lane < active ? args.routing.experts[token * active + lane] : -1;
    const LaneScores shares = shares_of(args.router, scores_of<T>(args.router, token), choice, active);
    gradients = by_expert(lane < active ? args.weight_gradients[token * active + lane] : 0, choice, active);
    float mean = 0;
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) mean += shares[i] * gradients[i];
    mean = reduce_lanes(mean, Sum{});
#pragma unroll
    for (int i = 0; i < kLaneExperts; ++i) gradients[i] = shares[i] * (gradients[i] - mean);
  }
  const Tensor& out = args.logits_gradient;
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) {
    if (lane_expert(i) >= out.cols) break;
    const int64_t at = token * out.cols + lane_expert(i);  // an FP32 router's gradient is narrower than its logits
    if (out.format == Format::F32) static_cast<float*>(out.data)[at] = gradients[i];
    if (out.format == Format::Bf16) static_cast<Bf16*>(out.data)[at] = static_cast<Bf16>(gradients[i]);
    if (out.format == Format::F16) static_cast<F16*>(out.data)[at] = static_cast<F16>(gradients[i]);
  }
}

/// Block e fills expert e's rows, and a last block takes the pairs and rows that belong to none. Every block counts all
/// the pairs for itself, which is quicker than waiting for the others. Each warp has a run of pairs, to keep their
/// order. It lets no later kernel start early, since the decode GEMM reads the offsets before it waits.
__global__ void __launch_bounds__(1024) sort_kernel(const __grid_constant__ SortArgs args) {
  __shared__ int counts[kMostExperts + 1];
  __shared__ int of_warps[32];
  const ExpertGroups& groups = args.out;
  const int own = blockIdx.x;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const auto pairs = static_cast<int>(groups.pairs());
  const int run = 32 * ((pairs + blockDim.x - 1) / blockDim.x);
  const auto group_of = [&](int pair) {
    if (pair >= pairs) return -1;
    const int group = args.experts[pair] - args.first_expert;
    return group >= 0 && group < groups.experts ? group : groups.experts;
  };
  const auto padded = [&](int count) { return (count + groups.alignment - 1) / groups.alignment * groups.alignment; };
  for (int e = threadIdx.x; e <= groups.experts; e += blockDim.x) counts[e] = 0;
  __syncthreads();
  wait_for_producers();

  int found = 0;
#pragma unroll 4
  for (int i = lane; i < run; i += 32) {
    const int group = group_of(warp * run + i);
    if (group >= 0 && group <= own) atomicAdd(&counts[group], 1);
    found += group == own ? 1 : 0;
  }
  found = __reduce_add_sync(kWholeWarp, found);
  if (lane == 0) of_warps[warp] = found;
  __syncthreads();
  int first = 0;
  for (int e = lane; e < own; e += 32) first += padded(counts[e]);
  first = __reduce_add_sync(kWholeWarp, first);

  const bool spare = own == groups.experts;
  int next = first + __reduce_add_sync(kWholeWarp, lane < warp ? of_warps[lane] : 0);
#pragma unroll 4
  for (int i = lane; i < run; i += 32) {
    const int pair = warp * run + i;
    const bool mine = group_of(pair) == own;
    const unsigned lanes = __ballot_sync(kWholeWarp, mine);
    const int row = next + __popc(lanes & ((1U << lane) - 1));
    next += __popc(lanes);
    if (mine) groups.pair_rows[pair] = spare ? -1 : row;
    if (mine && !spare) groups.row_pairs[row] = pair;
  }
  const int count = spare ? 0 : counts[own];
  const int64_t end = spare ? groups.capacity : first + padded(count);
  for (int64_t row = first + count + threadIdx.x; row < end; row += blockDim.x) groups.row_pairs[row] = -1;
  if (threadIdx.x != 0) return;
  groups.offsets[own] = first;
  __threadfence();
  if (spare) return;
  groups.counts[own] = count;
  if (args.loads != nullptr) args.loads[own] += count;
  if (count > 0) add_to_total(args.touched, 1);
}

}  // namespace

void CudaExperts::route(const RouteArgs& args) {
  const Grid grid{blocks_for(args.out.tokens, kRouteWarps), 32 * kRouteWarps, 0, starts_early(args.out.tokens)};
  with_type(args.router.logits.format,
            [&]<typename T>(T) { launch(context_, "routing", route_kernel<T>, grid, args); });
}

void CudaExperts::route_backward(const RouteBackwardArgs& args) {
  with_type(args.router.logits.format, [&]<typename T>(T) {
    launch(context_, "in the router's backward pass", route_backward_kernel<T>,
           {blocks_for(args.routing.tokens, kRouteWarps), 32 * kRouteWarps}, args);
  });
}

void CudaExperts::sort(const SortArgs& args) {
  const bool few = starts_early(args.out.tokens);
  launch(context_, "sorting by expert", sort_kernel,
         {static_cast<unsigned>(args.out.experts + 1), few ? 256U : 1024U, 0, few}, args);
}

}  // namespace rlbits::kernels::cuda

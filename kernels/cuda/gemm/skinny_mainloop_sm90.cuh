// The decode GEMM's main loop: what a warpgroup does with a stage, for each way of scaling.
#pragma once

#include "kernels/cuda/gemm/skinny_pipeline.cuh"
#include "kernels/cuda/gemm/wgmma.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// The weights' row behind a thread's upper sums, or its lower. Past the matrix it is the last one.
__device__ __forceinline__ int weight_row(const SkinnyParams& p, int lower) {
  const int row = min(static_cast<int>(blockIdx.z * p.rows + threadIdx.x / 32 * 16), p.outputs - 16);
  return (p.activates ? (row + lower * p.outputs) / 2 : row + 8 * lower) + threadIdx.x % 32 / 4;
}

/// The scales of a thread's two rows for each step: a word that is one FP32 scale, or four of MX. The four lanes that
/// share the rows each fetch those of another step, four steps or more ahead of their use.
template <SkinnyKind Kind, typename Part>
class StepScales {
 public:
  __device__ __forceinline__ StepScales(const SkinnyParams& p, const Part& part, const Ring& ring) : part_(part) {
    fetch_ahead(p, ring, 0);
    advance(p, ring, 0);
  }

  /// Steps are asked for in order.
  __device__ __forceinline__ uint2 of(const SkinnyParams& p, const Ring& ring, int step) {
    const uint2 words{__shfl_sync(kWholeWarp, now_[0], step, 4), __shfl_sync(kWholeWarp, now_[1], step, 4)};
    if (step % 4 == 3) advance(p, ring, step + 1);
    return words;
  }

 private:
  __device__ __forceinline__ void advance(const SkinnyParams& p, const Ring& ring, int step) {
    now_[0] = ahead_[0];
    now_[1] = ahead_[1];
    fetch_ahead(p, ring, step + 4);
  }

  __device__ __forceinline__ void fetch_ahead(const SkinnyParams& p, const Ring& ring, int first) {
    const int col = min(ring.first_step + first + static_cast<int>(threadIdx.x % 4), p.steps - 1) * kStepBytes;
    const int cols = p.steps * kStepBytes;
    __builtin_assume(col >= 0 && cols > 0);
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int row = weight_row(p, lower);
      __builtin_assume(row >= 0);
      const auto word =
          static_cast<uint32_t>(Kind == SkinnyKind::Mx ? mx_scale_index(row, col / kMxBlock, cols) >> 2
                                                       : float_scale_index(Scaling::Tile, row, col, 0, cols));
      ahead_[lower] = __ldg(static_cast<const uint32_t*>(part_.weight_scales(p)) + word);
    }
  }

  const Part& part_;
  uint32_t now_[2];
  uint32_t ahead_[2];
};

template <Format F, bool Adds, typename Accumulator, int Count>
__device__ __forceinline__ void multiply_step(Accumulator (&sums)[Count], uint64_t weights, uint64_t tokens) {
  if constexpr (Adds) pin(sums);
  wgmma_begin();
  wgmma<F, Adds>(sums, weights, tokens);
#pragma unroll
  for (int byte = 32; byte < kStepBytes; byte += 32) wgmma<F, true>(sums, weights + byte / 16, tokens + byte / 16);
  wgmma_commit();
  wgmma_wait();
  pin(sums);
}

/// A step is one block, whose product takes both its scales as it is promoted to FP32. The product needs registers of
/// its own, so it is made for 64 tokens at a time.
template <int Count>
__device__ __forceinline__ void multiply_block_step(float (&sums)[Count], uint64_t weights, uint64_t tokens,
                                                    uint2 of_weights, const float* token_scales) {
  constexpr int kAtOnce = Count < 32 ? Count : 32;
#pragma unroll
  for (int first = 0; first < Count; first += kAtOnce) {
    float product[kAtOnce];
    multiply_step<Format::E4m3, false>(product, weights, tokens + 2 * first * kStepBytes / 16);
#pragma unroll
    for (int i = first; i < first + kAtOnce; i += 4) {
      const Floats<2> of_tokens = load<2>(token_scales + 2 * i + 2 * (threadIdx.x % 4));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float of_weight = __uint_as_float(j < 2 ? of_weights.x : of_weights.y);
        sums[i + j] = fmaf(product[i - first + j] * of_tokens[j % 2], of_weight, sums[i + j]);
      }
    }
    pin(sums);  // or the next product would start while this one still holds its registers
  }
}

/// Calls `multiply(step, stage, weights, tokens)` on each stage once it is full, with the two tiles' descriptors.
template <typename Multiply>
__device__ __forceinline__ void for_each_stage(const SkinnyParams& p, const Ring& ring, const Multiply& multiply) {
  const int group = __shfl_sync(kWholeWarp, threadIdx.x / 128, 0);  // so that it stays in a uniform register
  RingCursor at;
#pragma unroll 1
  for (int step = 0; step < ring.steps; ++step, at.advance(p.stages)) {
    const int stage = at.stage;
    const uint32_t tiles = shared_address(ring.memory + stage * p.stage_bytes);
    ring.full[stage].wait(at.parity);
    // A last warpgroup with fewer than 64 rows reads on past them, and its spare sums are dropped.
    multiply(step, stage, tile_descriptor(tiles + group * kTileBytes), tile_descriptor(tiles + p.rows * kStepBytes));
    __syncwarp();
    if (threadIdx.x % 32 == 0) ring.empty[stage].arrive();
  }
}

/// Scales that hold for a whole sum are applied once it is complete.
template <Format F, int Tokens, typename Part>
__device__ __forceinline__ void multiply_then_scale(const SkinnyParams& p, const Part& part, const Ring& ring,
                                                    float (&sums)[Tokens / 2]) {
  constexpr int kHeld = (Tokens + 31) / 32;
  const int lane = threadIdx.x % 32;
  float of_weights[2];
#pragma unroll
  for (int lower = 0; lower < 2; ++lower)
    of_weights[lower] = static_cast<const float*>(part.weight_scales(p))[p.scales_weights ? weight_row(p, lower) : 0];
  wait_for_producers();
  float of_tokens[kHeld];  // lane l holds those of tokens l, l + 32 and so on
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int token = part.token(p) + 32 * i + lane;
    of_tokens[i] = p.token_scales[p.scales_tokens ? min(token, p.tokens - 1) : 0];
  }
  std::conditional_t<F == Format::I8, int32_t, float> exact[Tokens / 2] = {};
  for_each_stage(p, ring,
                 [&](int, int, uint64_t weights, uint64_t tokens) { multiply_step<F, true>(exact, weights, tokens); });
#pragma unroll
  for (int i = 0; i < Tokens / 4; ++i) {
    const float of_token = __shfl_sync(kWholeWarp, of_tokens[i / 8], i / 2 * 8 + 2 * (lane % 4) + i % 2);
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int at = i / 2 * 4 + 2 * lower + i % 2;
      sums[at] = static_cast<float>(exact[at]) * (of_token * of_weights[lower]);
    }
  }
}

/// Adds the block's steps to `sums`, with all their scales. Returns after the kernels before this one have finished.
template <SkinnyKind Kind, int Tokens, typename Part>
__device__ __forceinline__ void multiply(const SkinnyParams& p, const Part& part, const Ring& ring,
                                         float (&sums)[Tokens / 2]) {
  if constexpr (Kind == SkinnyKind::Fp8 || Kind == SkinnyKind::Int8) {
    multiply_then_scale<Kind == SkinnyKind::Fp8 ? Format::E4m3 : Format::I8, Tokens>(p, part, ring, sums);
  } else if constexpr (Kind == SkinnyKind::Block) {
    StepScales<Kind, Part> scales(p, part, ring);
    wait_for_producers();
    for_each_stage(p, ring, [&](int step, int stage, uint64_t weights, uint64_t tokens) {
      multiply_block_step(sums, weights, tokens, scales.of(p, ring, step), ring.token_scales<Tokens>(p, stage));
    });
  } else {
    wait_for_producers();
    for_each_stage(p, ring, [&](int, int, uint64_t weights, uint64_t tokens) {
      multiply_step<Kind == SkinnyKind::F16 ? Format::F16 : Format::Bf16, true>(sums, weights, tokens);
    });
  }
}

}  // namespace rlbits::kernels::cuda

#endif

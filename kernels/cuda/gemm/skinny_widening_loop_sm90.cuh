// The decode GEMM's feed and main loop for weights that are widened in registers.
//
// A step's tokens take two or four times the bytes of as many rows of weights, and come from L2. So they have a ring of
// their own, in chunks of about 16 KiB, which leaves room for a deep ring of weights. Each few columns are widened
// while those before multiply.
#pragma once

#include "kernels/cuda/gemm/skinny_epilogue_sm90.cuh"
#include "kernels/cuda/gemm/skinny_mainloop_sm90.cuh"
#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/gemm/skinny_widening_sm90.cuh"
#include "kernels/cuda/quantize/widened_mx.cuh"

namespace rlbits::kernels::cuda {

/// The tiles of tokens, of 64 columns each, in one stage of their ring.
RLBITS_HOST_DEVICE constexpr int chunk_tiles(SkinnyKind kind, int tokens) {
  const int fitting = tokens > 64 ? 1 : 128 / tokens;
  return fitting < token_tiles(kind) ? fitting : token_tiles(kind);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// The ring of weights, which lies after that of tokens and before the scales of 4-bit weights. It has no barriers for
/// empty stages: a stage is free when its step's last chunk of tokens is.
struct WeightRing {
  Barrier* full;
  unsigned char* memory;

  __device__ __forceinline__ WeightRing(const SkinnyParams& p, const Ring& tokens)
      : memory(tokens.memory + p.stages * p.stage_bytes) {
    __shared__ Barrier barriers[kMostStages];
    full = barriers;
  }
  [[nodiscard]] __device__ __forceinline__ unsigned char* codes(const SkinnyParams& p, int stage) const {
    return memory + stage * p.rows * kStepBytes;
  }
  [[nodiscard]] __device__ __forceinline__ unsigned char* scales(const SkinnyParams& p, int stage) const {
    return codes(p, p.weight_stages) + stage * p.rows * p.row_scale_bytes;
  }
};

/// One thread calls it.
template <SkinnyKind Kind, int Tokens, typename Part>
__device__ __forceinline__ void feed_widening(const SkinnyParams& p, const Part& part, const Ring& ring,
                                              const CUtensorMap& weights, const CUtensorMap& tokens) {
  constexpr int kTiles = chunk_tiles(Kind, Tokens);
  constexpr int kChunks = token_tiles(Kind) / kTiles;  // in a step
  const WeightRing packed(p, ring);
  for (int stage = 0; stage < p.weight_stages; ++stage) packed.full[stage].init(1);
  fence_barrier_init();

  const uint64_t shared = shared_by_blocks_policy();
  const uint64_t once = part.reads_alone(p) ? read_once_policy() : shared;
  const int row = blockIdx.z * p.rows;
  const int group = part.first_group(p) + row / 16;
  const int scale_bytes = min(p.rows, p.outputs - row) * p.row_scale_bytes;
  const int halved = p.activates ? 1 : 0;  // scales come for the gate's rows, and then the up matrix's
  const auto copy_weights = [&](int step, int stage) {
    packed.full[stage].expect(p.rows * kStepBytes + scale_bytes);
    copy_tile(packed.codes(p, stage), weights, (ring.first_step + step) * kStepBytes, 0, group, packed.full[stage],
              once);
    for (int half = 0; is_four_bit(Kind) && half <= halved; ++half) {
      const int first = (ring.first_step + step) * p.outputs + ((row + half * p.outputs) >> halved);
      copy_bytes(packed.scales(p, stage) + half * p.rows / 2 * p.row_scale_bytes,
                 static_cast<const char*>(part.weight_scales(p)) + int64_t{first} * p.row_scale_bytes,
                 scale_bytes >> halved, packed.full[stage]);
    }
  };
  const auto copy_tokens = [&](int chunk, int stage) {
    ring.full[stage].expect(p.stage_bytes);
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      copy_tile(ring.memory + stage * p.stage_bytes + i * p.tile_tokens * kStepBytes, tokens,
                ((ring.first_step * kChunks + chunk) * kTiles + i) * kStepBytes, part.token(p), 0, ring.full[stage],
                shared);
    }
  };

  prefetch_map(tokens);
  const int chunks = ring.steps * kChunks;
  int step = 0;
  int chunk = 0;
  const int first_steps = min(p.weight_stages, ring.steps);
  const int first_chunks = min(p.stages, chunks);
  for (; step < min(p.early_steps, first_steps); ++step) copy_weights(step, step);
  wait_for_producers();
  while (chunk < first_chunks || step < first_steps) {  // in the order of their use
    if (chunk < first_chunks && (chunk < step * kChunks || step == first_steps)) {
      copy_tokens(chunk, chunk);
      ++chunk;
    } else {
      copy_weights(step, step);
      ++step;
    }
  }

  RingCursor freed;
  RingCursor refilled;
  for (int done = 1; chunk < chunks || step < ring.steps; ++done, freed.advance(p.stages)) {
    ring.empty[freed.stage].wait(freed.parity);
    if (chunk < chunks) copy_tokens(chunk++, freed.stage);
    if (done % kChunks == 0 && step < ring.steps) {
      copy_weights(step++, refilled.stage);
      refilled.advance(p.weight_stages);
    }
  }
}

/// sums += weights * tokens^T. A width that isn't a power of two takes several instructions.
template <int First = 0, int Count>
__device__ __forceinline__ void multiply_fragment(float (&sums)[Count], const uint32_t (&weights)[4], uint64_t tokens) {
  constexpr int kLeft = Count - First;
  constexpr int kNow = kLeft >= 64 ? 64 : (kLeft >= 32 ? 32 : (kLeft >= 16 ? 16 : 8));
  wgmma_from_registers(reinterpret_cast<float(&)[kNow]>(sums[First]), weights, tokens + 2 * First * kStepBytes / 16);
  if constexpr (kNow < kLeft) multiply_fragment<First + kNow>(sums, weights, tokens);
}

/// Hands a warp its 16 rows of the weights, step by step and a quarter at a time.
template <SkinnyKind Kind, typename Part>
class WeightReader {
 public:
  __device__ __forceinline__ WeightReader(const SkinnyParams& p, const Part& part, const Ring& ring)
      : packed_(p, ring), mx_scales_(p, part, ring) {
    const int lane = threadIdx.x % 32;
    const int warp = min(static_cast<int>(threadIdx.x / 32), p.rows / 16 - 1);  // spare ones repeat the last
    codes_at_ = (16 * warp + lane % 16) * kStepBytes + 16 * (lane / 16 ^ lane % 8);
    scales_at_ = ((p.activates ? 8 : 16) * warp + lane / 4) * p.row_scale_bytes;
  }

  /// Waits for the next step.
  __device__ __forceinline__ void open(const SkinnyParams& p, const Ring& ring, int step) {
    if constexpr (Kind == SkinnyKind::Mx) mx_words_ = mx_scales_.of(p, ring, step);
    packed_.full[at_.stage].wait(at_.parity);
    if constexpr (is_four_bit(Kind)) {
      const unsigned char* upper = packed_.scales(p, at_.stage) + scales_at_;
      of_lane_[0] = Scales::of_lane(p, upper);
      of_lane_[1] = Scales::of_lane(p, upper + (p.activates ? p.rows / 2 : 8) * p.row_scale_bytes);
    }
    codes_ = at_.stage * p.rows * kStepBytes + codes_at_;
    at_.advance(p.weight_stages);
  }

  [[nodiscard]] __device__ __forceinline__ PackedQuarter<Kind> quarter(int q) const {
    PackedQuarter<Kind> found;
    load_matrices<false>(found.words, packed_.memory + (codes_ ^ 32 * q));
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      if constexpr (is_four_bit(Kind)) {
        found.scales[lower] = of_lane_[lower].from_lane(q);
      } else {
        found.scales[lower] = Scales::of_mx(lower == 0 ? mx_words_.x : mx_words_.y, q);
      }
    }
    return found;
  }

 private:
  using Scales = QuarterScales<Kind>;
  struct NoStepScales {
    __device__ NoStepScales(const SkinnyParams& /*p*/, const Part& /*part*/, const Ring& /*ring*/) {}
  };

  WeightRing packed_;
  RingCursor at_;
  int codes_at_;  ///< in a stage
  int scales_at_;
  int codes_;  ///< in the ring
  std::conditional_t<Kind == SkinnyKind::Mx, StepScales<Kind, Part>, NoStepScales> mx_scales_;
  uint2 mx_words_;
  Scales of_lane_[2];
};

/// A tile holds only the block's own tokens, so wgmma may read on past them; those sums are dropped.
template <SkinnyKind Kind, int Tokens, typename Part>
__device__ __forceinline__ void multiply_by_warpgroups(const SkinnyParams& p, const Ring& ring,
                                                       WeightReader<Kind, Part>& weights, float (&sums)[Tokens / 2]) {
  using Quarter = PackedQuarter<Kind>;
  constexpr int kGroup = Tokens <= kWidestShared ? 2 : 1;  // the fragments that are widened and multiplied together
  constexpr int kAhead = Tokens < kWidestShared ? 1 : 0;   // the quarters that are loaded before their turn
  // A ring of few stages must free each as soon as it can. A longer one frees it once the next is multiplying.
  constexpr bool kDrains = Tokens <= kWidestShared;
  constexpr int kInChunk = 4 * chunk_tiles(Kind, Tokens);
  const uint64_t first_tile = tile_descriptor(shared_address(ring.memory));
  RingCursor tokens;
  int multiplying = -1;  // the stage of tokens that the tensor cores may still read
  pin(sums);
#pragma unroll 1
  for (int step = 0; step < ring.steps; ++step) {
    Quarter quarters[4];
    uint64_t tile = 0;  // of tokens
    weights.open(p, ring, step);
    if constexpr (kAhead > 0) quarters[0] = weights.quarter(0);
#pragma unroll
    for (int first = 0; first < 4 * Quarter::kFragments; first += kGroup) {
      uint32_t wide[kGroup][4];
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        const int q = (first + i) / Quarter::kFragments;
        const int fragment = (first + i) % Quarter::kFragments;
        if (fragment == 0 && q + kAhead < 4) quarters[q + kAhead] = weights.quarter(q + kAhead);
        quarters[q].widen(q, fragment, wide[i]);
        pin(wide[i]);
      }
      if (first % kInChunk == 0) ring.full[tokens.stage].wait(tokens.parity);
      if (first % 4 == 0) {
        tile = first % kInChunk == 0 ? first_tile + static_cast<uint32_t>(tokens.stage * (p.stage_bytes >> 4))
                                     : tile + static_cast<uint32_t>(p.tile_tokens * (kStepBytes / 16));
        asm volatile("" : "+l"(tile));  // or the sums below are regrouped into more instructions
      }
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < kGroup; ++i) multiply_fragment(sums, wide[i], tile + 2 * (first % 4 + i));
      wgmma_commit();
      const bool last = (first + kGroup) % kInChunk == 0;
      if (kDrains && last) {
        wgmma_wait();
        if (threadIdx.x % 32 == 0) ring.empty[tokens.stage].arrive();
      } else {
        wgmma_wait<1>();
      }
      if (!kDrains && first % kInChunk == 0) {
        if (threadIdx.x % 32 == 0 && (first > 0 || multiplying >= 0)) ring.empty[multiplying].arrive();
        multiplying = tokens.stage;
      }
      if (last) tokens.advance(p.stages);
    }
  }
  wgmma_wait();
  pin(sums);
}

/// For eight tokens, mma.sync takes fewer instructions, and no warp waits for another. A chunk is then a step.
template <SkinnyKind Kind, typename Part>
__device__ __forceinline__ void multiply_by_warps(const SkinnyParams& p, const Ring& ring,
                                                  WeightReader<Kind, Part>& weights, float (&sums)[4]) {
  using Quarter = PackedQuarter<Kind>;
  const int lane = threadIdx.x % 32;
  const bool spare = __shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x / 32), 0) >= p.rows / 16;
  const int tokens_at = lane % 8 * kStepBytes + 16 * (lane / 8 ^ lane % 8);
  float chains[2][4] = {};  // of sums, so that an instruction needn't wait for the one before
  RingCursor tokens;
#pragma unroll 1
  for (int step = 0; step < ring.steps; ++step, tokens.advance(p.stages)) {
    ring.full[tokens.stage].wait(tokens.parity);
    if (!spare) {
      weights.open(p, ring, step);
      const int chunk = tokens.stage * p.stage_bytes + tokens_at;
      Quarter quarter;
#pragma unroll
      for (int first = 0; first < 4 * Quarter::kFragments; first += 2) {
        if (first % Quarter::kFragments == 0) quarter = weights.quarter(first / Quarter::kFragments);
        uint32_t inputs[4];
        load_matrices<false>(inputs, ring.memory + (chunk ^ first % 4 * 32) + first / 4 * 8 * kStepBytes);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          uint32_t wide[4];
          quarter.widen(first / Quarter::kFragments, first % Quarter::kFragments + i, wide);
          asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
              "{%0,%1,%2,%3};"
              : "+f"(chains[i][0]), "+f"(chains[i][1]), "+f"(chains[i][2]), "+f"(chains[i][3])
              : "r"(wide[0]), "r"(wide[1]), "r"(wide[2]), "r"(wide[3]), "r"(inputs[2 * i]), "r"(inputs[2 * i + 1]));
        }
      }
    }
    __syncwarp();
    if (lane == 0) ring.empty[tokens.stage].arrive();
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] = chains[0][i] + chains[1][i];
}

/// As `multiply`.
template <SkinnyKind Kind, int Tokens, typename Part>
__device__ __forceinline__ void multiply_widening(const SkinnyParams& p, const Part& part, const Ring& ring,
                                                  float (&sums)[Tokens / 2]) {
  WeightReader<Kind, Part> weights(p, part, ring);
  const float tensor_scale =
      Kind == SkinnyKind::Nvfp4 ? static_cast<const float*>(part.weight_scales(p))[p.tensor_scale] : 1;
  wait_for_producers();
  ring.full[0].wait(0);  // by then the weights' barriers are initialised
  if constexpr (Tokens == 8) {
    multiply_by_warps(p, ring, weights, sums);
  } else {
    multiply_by_warpgroups<Kind, Tokens>(p, ring, weights, sums);
  }
#pragma unroll
  for (int i = 0; Kind != SkinnyKind::Mxfp4 && i < Tokens / 2; ++i)
    sums[i] = sums[i] * static_cast<float>(1ULL << kWideningShift) * tensor_scale;
}

/// As `write_sums_through`, for a tile of whole MX blocks.
template <int Count>
__device__ __forceinline__ void write_widened_mx(const SkinnyParams& p, const OutputTile& to,
                                                 const float (&sums)[Count], unsigned char* ring) {
  const int threads = blockDim.x - 32;
  const OutputTile gathered = gather_sums<Bf16>(p, to, sums, ring, threads);
  const int lanes = to.columns / 8;
  for (int i = threadIdx.x; i / 32 * 32 < to.tokens * lanes; i += threads) {
    const int token = min(i / lanes, to.tokens - 1);
    const int col = i % lanes * 8;
    store_widened_mx(load(reinterpret_cast<const Bf16*>(gathered.first) + token * gathered.stride + col), p.mx_rule,
                     reinterpret_cast<Bf16*>(to.first) + token * to.stride, col, i < to.tokens * lanes);
  }
}

#endif

}  // namespace rlbits::kernels::cuda

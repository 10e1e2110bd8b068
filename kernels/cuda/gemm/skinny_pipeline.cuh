// The decode GEMM's kinds and parameters, and the ring of stages through which TMA brings its operands.
#pragma once

#include "kernels/cuda/gemm/expert_tile.cuh"
#include "kernels/cuda/gemm/hopper.cuh"
#include "kernels/formats/expert_sizes.hpp"

namespace rlbits::kernels::cuda {

inline constexpr int kTileRows = 64;  ///< of the weights, in one warpgroup
inline constexpr int kTileBytes = kTileRows * kStepBytes;
inline constexpr int kMostStages = 8;  ///< a deeper ring fills so early that it slows the kernels before it

/// `Fp8` and `Int8` have a scale for each token, and one for the weights or for each of their rows. `Block` has scales
/// for each step. `Mx` multiplies in BF16, and its tokens come widened. The last three are weights beside BF16 tokens.
enum class SkinnyKind : uint8_t { Bf16, F16, Fp8, Int8, Block, Mx, Nvfp4, Mxfp4, Int4 };

RLBITS_HOST_DEVICE constexpr bool is_four_bit(SkinnyKind kind) { return kind >= SkinnyKind::Nvfp4; }
/// Whether the weights are widened to BF16 in registers.
RLBITS_HOST_DEVICE constexpr bool widens(SkinnyKind kind) { return kind >= SkinnyKind::Mx; }

/// The tokens' side of a step takes this many tiles of 128 bytes a row.
RLBITS_HOST_DEVICE constexpr int token_tiles(SkinnyKind kind) {
  return is_four_bit(kind) ? 4 : (kind == SkinnyKind::Mx ? 2 : 1);
}

/// A stage holds weights and then tokens. Block scales of tokens lie after the last stage.
struct SkinnyParams {
  uint16_t* out;
  const float* token_scales;
  const void* weight_scales;
  bool scales_tokens;  ///< each has a scale of its own, or else one serves all
  bool scales_weights;
  bool activates;     ///< the map puts eight gate rows above their eight up rows, and their SwiGLU is written
  bool rounds_to_mx;  ///< that SwiGLU is written as widened MX tokens
  MxRule mx_rule;
  int tokens;
  int tile_tokens;  ///< that a block takes: an even share, which may leave part of its tile empty
  int outputs;      ///< the weights' rows
  int steps;
  int rows;
  int stages;
  int stage_bytes;
  int copied_bytes;     ///< of weights and tokens, in one stage
  int weight_stages;    ///< where weights are widened; the stages above then hold only tokens
  int early_steps;      ///< of those weights, that are asked for before any tokens
  int row_scale_bytes;  ///< of 4-bit weights, in one step
  int tensor_scale;     ///< where NVFP4's lies among the weights' scales, in words

  // Where the tokens are sorted by expert.
  const int32_t* offsets;
  int experts;
  int expert_groups;  ///< from one expert to the next, in the weights' map
  int64_t expert_scale_bytes;
};

/// The tokens that a block takes, and the weights that they meet, where there is one matrix.
struct DensePart {
  static constexpr bool kGrouped = false;

  __device__ __forceinline__ explicit DensePart(const SkinnyParams& /*p*/) {}
  __device__ __forceinline__ bool exists() const { return true; }
  __device__ __forceinline__ int token(const SkinnyParams& p) const { return blockIdx.y * p.tile_tokens; }
  __device__ __forceinline__ int end(const SkinnyParams& p) const { return p.tokens; }
  /// Whether no other block reads its weights.
  __device__ __forceinline__ bool reads_alone(const SkinnyParams& /*p*/) const { return gridDim.y == 1; }
  __device__ __forceinline__ int first_group(const SkinnyParams& /*p*/) const { return 0; }
  __device__ __forceinline__ const void* weight_scales(const SkinnyParams& p) const { return p.weight_scales; }
};

/// The same among experts. The sort is complete before this kernel can start, so it too fetches its weights early. The
/// grid is sized for the worst case, and spare blocks leave at once.
struct ExpertPart {
  static constexpr bool kGrouped = true;
  ExpertTile tile;
  bool alone;

  __device__ __forceinline__ explicit ExpertPart(const SkinnyParams& p) {
    __shared__ int32_t offsets[kMostExperts + 1];
    for (int e = threadIdx.x; e <= p.experts; e += blockDim.x) offsets[e] = __ldcg(p.offsets + e);
    __syncthreads();
    tile = find_expert_tile(offsets, p.experts, p.tile_tokens, blockIdx.y);
    alone = tile.end - offsets[max(tile.expert, 0)] <= p.tile_tokens;
    if (!exists() && blockIdx.y == 0) wait_for_producers();  // or with no rows at all, the kernel would end too soon
  }
  __device__ __forceinline__ bool exists() const { return tile.expert >= 0; }
  __device__ __forceinline__ int token(const SkinnyParams& /*p*/) const { return tile.first; }
  __device__ __forceinline__ int end(const SkinnyParams& /*p*/) const { return tile.end; }
  __device__ __forceinline__ bool reads_alone(const SkinnyParams& /*p*/) const { return alone; }
  __device__ __forceinline__ int first_group(const SkinnyParams& p) const { return tile.expert * p.expert_groups; }
  __device__ __forceinline__ const void* weight_scales(const SkinnyParams& p) const {
    return static_cast<const char*>(p.weight_scales) + tile.expert * p.expert_scale_bytes;
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct Ring {
  Barrier* full;
  Barrier* empty;
  unsigned char* memory;
  int first_step;
  int steps;

  template <int Tokens>
  [[nodiscard]] __device__ __forceinline__ float* token_scales(const SkinnyParams& p, int stage) const {
    return reinterpret_cast<float*>(memory + p.stages * p.stage_bytes) + stage * Tokens;
  }
};

/// One thread calls it.
template <SkinnyKind Kind, int Tokens, typename Part>
__device__ __forceinline__ void feed(const SkinnyParams& p, const Part& part, const Ring& ring,
                                     const CUtensorMap& weights, const CUtensorMap& tokens) {
  const uint64_t shared = shared_by_blocks_policy();
  const uint64_t once = part.reads_alone(p) ? read_once_policy() : shared;
  const int group = part.first_group(p) + blockIdx.z * p.rows / 16;
  const int token = part.token(p);
  const int scale_bytes = Kind == SkinnyKind::Block ? 4 * min(p.tile_tokens, (p.tokens + 3) / 4 * 4 - token) : 0;
  const auto byte = [&](int step) { return (ring.first_step + step) * kStepBytes; };
  const auto copy_weights = [&](int step, int stage) {
    ring.full[stage].expect(p.copied_bytes + scale_bytes);
    copy_tile(ring.memory + stage * p.stage_bytes, weights, byte(step), 0, group, ring.full[stage], once);
  };
  const auto copy_tokens = [&](int step, int stage) {
    copy_tile(ring.memory + stage * p.stage_bytes + p.rows * kStepBytes, tokens, byte(step), token, 0, ring.full[stage],
              shared);
    if constexpr (Kind == SkinnyKind::Block) {
      copy_bytes(ring.token_scales<Tokens>(p, stage),
                 p.token_scales + float_scale_index(Scaling::Block, token, byte(step), p.tokens, 0), scale_bytes,
                 ring.full[stage]);
    }
  };

  prefetch_map(tokens);
  const int filled = min(p.stages, ring.steps);
  for (int step = 0; step < filled; ++step) copy_weights(step, step);
  wait_for_producers();
  for (int step = 0; step < filled; ++step) copy_tokens(step, step);

  RingCursor at;
  for (int step = filled; step < ring.steps; ++step, at.advance(p.stages)) {
    ring.empty[at.stage].wait(at.parity);
    copy_weights(step, at.stage);
    copy_tokens(step, at.stage);
  }
}

#endif

}  // namespace rlbits::kernels::cuda

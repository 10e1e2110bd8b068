// The wide decode GEMM's variants and parameters, and the ring of stages through which TMA brings its operands.
#pragma once

#include <algorithm>

#include "kernels/cuda/gemm/hopper.cuh"

namespace rlbits::kernels::cuda {

inline constexpr int kWideStages = 8;  ///< at most
inline constexpr int kWideFeederRegisters = 40;

/// `Groups` warpgroups each multiply 64 tokens by `Rows` rows of the weights. With `Blockwise`, each step has scales.
template <Format F, bool Blockwise, int Groups, int Rows>
struct WideGemm {
  using Out = std::conditional_t<F == Format::F16, F16, Bf16>;
  using Sum = std::conditional_t<F == Format::I8, int32_t, float>;
  static constexpr Format kFormat = F;
  static constexpr bool kBlockwise = Blockwise;
  static constexpr bool kScalesSums = format_info(F).bits == 8 && !Blockwise;
  static constexpr int kGroups = Groups;
  static constexpr int kRows = Rows;
  /// One instruction takes at most 256 rows, and a product that is promoted needs registers of its own.
  static constexpr int kParts = Rows > (Blockwise ? 144 : 256) ? 2 : 1;
  static constexpr int kPartSums = Rows / kParts / 2;
  /// A stage's scales: one for each token, then one for each eight rows.
  static constexpr int kScaleFloats = Blockwise ? 64 * Groups + (Rows / 8 + 3) / 4 * 4 : 0;
  static constexpr int kWanted = (Rows / 2 + (Blockwise ? kPartSums : (kParts == 1 ? 8 : 0)) + 39) / 8 * 8;
  static constexpr int kRegisters = kWanted < 232 ? kWanted : 232;  ///< of a thread that multiplies
  /// No more than it needs, so that it can start beside the short kernel before it.
  static constexpr int kLaunchRegisters =
      round_up(std::max<int>(kPartSums + 32, ceil_div(Groups* kRegisters + kWideFeederRegisters, Groups + 1)), 8);
};

/// A stage holds tokens and then weights. All stages' scales lie after the last.
struct WideParams {
  uint16_t* out;
  const float* token_scales;
  const float* weight_scales;
  bool scales_tokens;  ///< each has a scale of its own, or else one serves all
  bool scales_weights;
  bool activates;  ///< the map puts eight gate rows above their eight up rows, and their SwiGLU is written
  int pairs;       ///< 1 where neighbouring blocks share each fetch of weights
  int splits;
  int tokens;
  int tile_tokens;  ///< an even share, which may leave part of a tile empty
  int token_tiles;
  int outputs;  ///< the weights' rows
  int rows;     ///< of a tile
  int tiles;
  int steps;
  int stages;
  int stage_bytes;
  int scales_offset;
  int inbox_offset;  ///< where the other splits' sums arrive
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Blocks are numbered by their place in a pair, then by their split, and then by their first tile.
struct WidePlace {
  int split;
  int first_tile;
  int first_step;
  int steps;

  __device__ __forceinline__ explicit WidePlace(const WideParams& p)
      : split((blockIdx.x >> p.pairs) % p.splits),
        first_tile(((blockIdx.x >> p.pairs) / p.splits << p.pairs) + (blockIdx.x & p.pairs)),
        first_step(p.steps * split / p.splits),
        steps(p.steps * (split + 1) / p.splits - first_step) {}
};

__device__ __forceinline__ unsigned cluster_rank() {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Tiles that share their weights are neighbours, so that they meet in L2 or in a pair.
struct WideTile {
  int token;
  int row;

  __device__ __forceinline__ WideTile(const WideParams& p, int index)
      : token(index % p.token_tiles * p.tile_tokens), row(index / p.token_tiles * p.rows) {}

  /// The first of the weights' eight rows behind a fragment of sums. Past the matrix, they are its last.
  [[nodiscard]] __device__ __forceinline__ int weight_row(const WideParams& p, int fragment) const {
    const int first = min(row + fragment / 2 * 16, p.outputs - 16);
    return p.activates ? (first + fragment % 2 * p.outputs) >> 1 : first + fragment % 2 * 8;
  }
};

template <typename G>
struct WideRing : RingCursor {
  Barrier* full;
  Barrier* empty;
  unsigned char* memory;

  [[nodiscard]] __device__ __forceinline__ unsigned char* tokens(const WideParams& p) const {
    return memory + stage * p.stage_bytes;
  }
  [[nodiscard]] __device__ __forceinline__ unsigned char* weights(const WideParams& p) const {
    return tokens(p) + p.tile_tokens * kStepBytes;
  }
  [[nodiscard]] __device__ __forceinline__ float* token_scales(const WideParams& p) const {
    return reinterpret_cast<float*>(memory + p.scales_offset) + stage * G::kScaleFloats;
  }
  [[nodiscard]] __device__ __forceinline__ float* weight_scales(const WideParams& p) const {
    return token_scales(p) + 64 * G::kGroups;
  }
  __device__ __forceinline__ void advance(const WideParams& p) { RingCursor::advance(p.stages); }
  /// Tells each feeder that this warp is done with stage `done`.
  __device__ __forceinline__ void release(const WideParams& p, int done) const {
    if (!p.pairs) {
      if (threadIdx.x % 32 == 0) empty[done].arrive();
    } else if (threadIdx.x % 32 < 2) {
      empty[done].arrive_in_block(cluster_rank() ^ threadIdx.x % 32);
    }
  }
};

/// One warp runs it. The first stages' weights are fetched while the kernels before this one finish.
template <typename G>
class WideFeeder {
 public:
  __device__ __forceinline__ WideFeeder(const WideParams& p, const CUtensorMap& weights, const CUtensorMap& tokens)
      : p_(p), weights_(weights), tokens_(tokens) {}

  __device__ __forceinline__ void run(WideRing<G> ring) const {
    const WidePlace place(p_);
    const int end = place.first_step + place.steps;
    int step = place.first_step + min(p_.stages, place.steps);
    const WideTile first(p_, place.first_tile);
    WideRing<G> early = ring;
    for (int i = place.first_step; i < step; ++i, early.advance(p_)) copy_weights(early, first, i);
    wait_for_producers();
    for (int i = place.first_step; i < step; ++i, ring.advance(p_)) copy_tokens(ring, first, i);
    for (int index = place.first_tile; index < p_.tiles; index += gridDim.x, step = 0) {
      const WideTile tile(p_, index);
      for (; step < end; ++step, ring.advance(p_)) {
        ring.empty[ring.stage].wait(ring.parity ^ 1);
        copy_weights(ring, tile, step);
        copy_tokens(ring, tile, step);
      }
    }
    if constexpr (G::kBlockwise) asm volatile("cp.async.wait_all;" ::: "memory");
  }

 private:
  [[nodiscard]] __device__ __forceinline__ int token_scale_bytes(const WideTile& tile) const {
    return G::kBlockwise ? 4 * min(p_.tile_tokens, (p_.tokens + 3) / 4 * 4 - tile.token) : 0;
  }

  /// As `copy_tile`, to the same place in both blocks of the pair. Each counts it on its own `done`.
  __device__ __forceinline__ void copy_groups_to_pair(void* to, int byte, int group, Barrier& done,
                                                      uint64_t policy) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint "
        "[%0], [%1, {%2, %3, %3, %4}], [%5], %6, %7;" ::"r"(shared_address(to)),
        "l"(&weights_), "r"(byte), "r"(0), "r"(group), "r"(shared_address(&done)),
        "h"(static_cast<uint16_t>(0b11 << (cluster_rank() & ~1U))), "l"(policy)
        : "memory");
  }

  __device__ __forceinline__ void copy_weights(const WideRing<G>& ring, const WideTile& tile, int step) const {
    Barrier& full = ring.full[ring.stage];
    if (threadIdx.x % 32 == 0) {
      full.expect(p_.stage_bytes + token_scale_bytes(tile));
      const uint64_t policy = p_.token_tiles == (p_.pairs ? 2 : 1) ? read_once_policy() : shared_by_blocks_policy();
      if (p_.pairs) {
        const int half = blockIdx.x % 2 * p_.rows / 2;
        copy_groups_to_pair(ring.weights(p_) + half * kStepBytes, step * kStepBytes, (tile.row + half) / 16, full,
                            policy);
      } else {
        copy_tile(ring.weights(p_), weights_, step * kStepBytes, 0, tile.row / 16, full, policy);
      }
    }
    if constexpr (G::kBlockwise) {
#pragma unroll
      for (int first = 0; first < G::kRows / 8; first += 32) {
        const int fragment = first + threadIdx.x % 32;
        const int at = tile.weight_row(p_, fragment) / kScaleBlock * ((p_.steps + 3) / 4 * 4) + step;
        if (fragment >= G::kRows / 8) break;
        asm volatile(
            "cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(ring.weight_scales(p_) + fragment)),
            "l"(p_.weight_scales + at)
            : "memory");
      }
      asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(&full)) : "memory");
    }
    __syncwarp();
  }

  __device__ __forceinline__ void copy_tokens(const WideRing<G>& ring, const WideTile& tile, int step) const {
    Barrier& full = ring.full[ring.stage];
    if (threadIdx.x % 32 == 0) {
      copy_tile(ring.tokens(p_), tokens_, step * kStepBytes, tile.token, 0, full, shared_by_blocks_policy());
      if constexpr (G::kBlockwise) {
        copy_bytes(ring.token_scales(p_),
                   p_.token_scales + float_scale_index(Scaling::Block, tile.token, step * kStepBytes, p_.tokens, 0),
                   token_scale_bytes(tile), full);
      }
    }
    __syncwarp();
  }

  const WideParams& p_;
  const CUtensorMap& weights_;
  const CUtensorMap& tokens_;
};

#endif

}  // namespace rlbits::kernels::cuda

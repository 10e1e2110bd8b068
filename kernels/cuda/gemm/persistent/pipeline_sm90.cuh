// The persistent GEMM's ring of stages: the thread that feeds it, and the warpgroups that multiply from it.
#pragma once

#include "kernels/cuda/gemm/persistent/tiles.cuh"
#include "kernels/cuda/gemm/persistent/tma_sm90.cuh"
#include "kernels/cuda/gemm/wgmma.cuh"

namespace rlbits::kernels::cuda {

inline constexpr int kResumedRows = kGemmRows / 4;

struct GemmMaps {
  CUtensorMap a;
  CUtensorMap b;
  CUtensorMap out;    ///< in boxes of `kStoredRows`
  CUtensorMap later;  ///< what the epilogue reads or adds to, in boxes of a tile's height, or to resume, a quarter
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// A step's block scales. Of `b` there is one for each column where a kind adds, and else one for each 128.
template <typename G>
struct PromotionScales {
  alignas(16) float rows[G::kBlockwise ? kGemmRows : 1];
  alignas(16) float columns[G::kBlockwise && G::kAdds ? G::kProducts : 2];
};

template <typename G>
struct RingState {
  static constexpr int kTiles = 8;  // the feeder is ahead by at most a tile for each stage
  static_assert(kTiles > G::kStages + 1);

  Barrier full[G::kStages];
  Barrier empty[G::kStages];
  PromotionScales<G> scales[G::kStages];
  GemmTile tiles[kTiles];  ///< each comes with its first stage
};

/// One thread's place in the ring.
template <typename G>
struct GemmRing : RingCursor {
  RingState<G>* state;
  unsigned char* memory;

  [[nodiscard]] __device__ __forceinline__ unsigned char* a() const { return memory + stage * G::kStageBytes; }
  [[nodiscard]] __device__ __forceinline__ unsigned char* b() const { return a() + kGemmRows * kStepBytes; }
  [[nodiscard]] __device__ __forceinline__ Barrier& full() const { return state->full[stage]; }
  [[nodiscard]] __device__ __forceinline__ PromotionScales<G>& scales() const { return state->scales[stage]; }
  [[nodiscard]] __device__ __forceinline__ GemmTile& tile(unsigned count) const {
    return state->tiles[count % RingState<G>::kTiles];
  }
  __device__ __forceinline__ void wait_until_full() const { full().wait(parity); }
  __device__ __forceinline__ void wait_until_empty() const { state->empty[stage].wait(parity ^ 1); }
  /// Tells both feeders of the cluster that this warp is done with the stage. The whole warp calls it.
  __device__ __forceinline__ void release() const {
    __syncwarp();
    if (threadIdx.x % 32 < 2) state->empty[stage].arrive_in_block(threadIdx.x % 32);
  }
  __device__ __forceinline__ void advance() { RingCursor::advance(G::kStages); }
};

inline constexpr int kQuarterBoxBytes = kResumedRows * kStepBytes;

/// Where a sum resumes, the steps that come before the next quarter's old values. Only the last quarter ends them all.
__device__ __forceinline__ int steps_through(int steps, int quarter) { return steps * (quarter + 1) / 4; }

/// One thread runs it, and stays ahead into the next tile while the others finish the last.
template <typename G>
class Feeder {
  static constexpr int kBoxBytes = kGemmRows * kStepBytes;
  static constexpr int kSumBoxes = 4 * G::kProducts / kStepBytes;  // side by side, in FP32
  static constexpr bool kFeedsGates = G::kBackward && !G::kHasFinishers;

 public:
  __device__ __forceinline__ Feeder(const GemmParams& p, const GemmMaps& maps, GemmRing<G> ring)
      : p_(p), maps_(maps), ring_(ring) {}

  __device__ __forceinline__ void run() {
    TileCursor<G> cursor;
    for (unsigned count = 0;; ++count) {
      const GemmTile tile = cursor.next(p_.tiling);
      ring_.tile(count) = tile;
      if (tile.steps == 0) break;
      const bool resumes = G::kCanResume && p_.resumes;
      for (int part = 0, step = 0; step < tile.steps; ++part) {
        if (resumes) feed_old_sums(tile, part);
        for (const int end = resumes ? steps_through(tile.steps, part) : tile.steps; step < end; ++step) {
          feed_step(tile, tile.first_step + step);
          prefetch(tile, tile.steps - 1 - step);
          ring_.advance();
        }
      }
      if constexpr (kFeedsGates) feed_gates(tile);
    }
    ring_.wait_until_empty();
    ring_.full().arrive();
  }

 private:
  /// The first row of `b` in each half of the tile.
  [[nodiscard]] __device__ __forceinline__ int b_row(const GemmTile& tile, int half) const {
    return tile.column + half * (G::kGated ? p_.columns : G::kProducts / 2);
  }

  __device__ __forceinline__ void feed_step(const GemmTile& tile, int step) {
    Barrier& full = ring_.full();
    if constexpr (G::kBlockwise) {
      feed_scales(tile, step);
    } else {
      ring_.wait_until_empty();
      full.expect(G::kStageBytes);
    }
    const uint64_t policy = shared_by_blocks_policy();
    copy_rows<G::kTransposesA, kGemmRows>(ring_.a(), tile.row, step, [&](void* to, int byte, int row) {
      copy_tile(to, maps_.a, byte, row, 0, full, policy);
    });
    const int group = G::kAdds ? 0 : tile.expert;
    const auto copy_half = [&](int half, const auto& copy) {
      copy_rows<G::kTransposesB, G::kProducts / 2>(ring_.b() + half * G::kProducts / 2 * kStepBytes, b_row(tile, half),
                                                   step, copy);
    };
    if (tile.shares_b) {
      return copy_half(blockIdx.x % 2,
                       [&](void* to, int byte, int row) { multicast_tile(to, maps_.b, byte, row, group, full); });
    }
    for (int half = 0; half < 2; ++half)
      copy_half(half, [&](void* to, int byte, int row) { copy_tile(to, maps_.b, byte, row, group, full, policy); });
  }

  /// A transposed operand comes as square boxes, side by side.
  template <bool Transposed, int Rows, typename Copy>
  static __device__ __forceinline__ void copy_rows(unsigned char* to, int row, int step, const Copy& copy) {
    if constexpr (Transposed) {
      for (int box = 0; box < Rows; box += G::kDepth) copy(to + box * kStepBytes, 2 * (row + box), step * G::kDepth);
    } else {
      copy(to, step * kStepBytes, row);
    }
  }

  /// Also opens the stage.
  __device__ __forceinline__ void feed_scales(const GemmTile& tile, int step) {
    PromotionScales<G>& scales = ring_.scales();
    const int rows = (p_.tiling.rows + 3) & ~3;  // of scales in a step; columns come in eights
    const int of_rows = 4 * min(kGemmRows, rows - tile.row);
    if constexpr (G::kAdds) {
      const int of_columns = 4 * min(G::kProducts, p_.columns - tile.column);
      ring_.wait_until_empty();
      ring_.full().expect(G::kStageBytes + of_rows + of_columns);
      copy_bytes(scales.columns, p_.b_scales + int64_t{step} * p_.columns + tile.column, of_columns, ring_.full());
    } else {
      const auto of_half = [&](int half) {
        const int row = G::kGated ? b_row(tile, half) : min(b_row(tile, half), p_.columns - 1);
        return p_.b_scales[tile.expert * p_.b_scales_stride + row / kScaleBlock * ((p_.tiling.steps + 3) & ~3) + step];
      };
      const Floats<2> of_halves{of_half(0), of_half(1)};
      ring_.wait_until_empty();
      store(scales.columns, of_halves);
      ring_.full().expect(G::kStageBytes + of_rows);
    }
    copy_bytes(scales.rows, p_.a_scales + int64_t{step} * rows + tile.row, of_rows, ring_.full());
  }

  /// Brings the sums that the tile will add to into L2, a box in each of the last steps. The experts' tiles are so
  /// short that this slows them.
  __device__ __forceinline__ void prefetch(const GemmTile& tile, int steps_left) const {
    if (G::kAdds && steps_left < kSumBoxes && p_.tiling.offsets == nullptr)
      prefetch_tile(maps_.later, 4 * tile.column + (kSumBoxes - 1 - steps_left) * kStepBytes, tile.row, 0);
  }

  __device__ __forceinline__ void feed_old_sums(const GemmTile& tile, int quarter) {
    ring_.wait_until_empty();
    ring_.full().expect(kSumBoxes * kQuarterBoxBytes);
    for (int box = 0; box < kSumBoxes; ++box) {
      copy_tile(ring_.a() + box * kQuarterBoxBytes, maps_.later, 4 * tile.column + box * kStepBytes,
                tile.row + quarter * kResumedRows, tile.expert, ring_.full(), read_once_policy());
    }
    ring_.advance();
  }

  /// Four more stages, each with the gates and then the ups of a quarter of the tile.
  __device__ __forceinline__ void feed_gates(const GemmTile& tile) {
    for (int quarter = 0; quarter < 4; ++quarter, ring_.advance()) {
      ring_.wait_until_empty();
      ring_.full().expect(2 * kBoxBytes);
      for (int up = 0; up < 2; ++up) {
        copy_tile(ring_.a() + up * kBoxBytes, maps_.later, 2 * (up * p_.columns + tile.column) + quarter * kStepBytes,
                  tile.row, 0, ring_.full(), read_once_policy());
      }
    }
  }

  const GemmParams& p_;
  const GemmMaps& maps_;
  GemmRing<G> ring_;
};

/// product = a * b^T in FP8, where `zero` is 0. The compiler mustn't know that: it would give each product registers of
/// its own, start it before the last was promoted, and spill.
template <Format F>
__device__ __forceinline__ void wgmma_in_place(float (&sums)[64], uint64_t a, uint64_t b, int zero) {
#define RLBITS_WGMMA_IN_PLACE(type)                                                                             \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128k32.f32." type \
               ".e4m3 {" RLBITS_NAMES_64 "}, %64, %65, adds, 1, 1; }"                                           \
               : RLBITS_64("+f", 0)                                                                             \
               : "l"(a), "l"(b), "r"(zero))
  if constexpr (F == Format::E5m2) {
    RLBITS_WGMMA_IN_PLACE("e5m2");
  } else {
    RLBITS_WGMMA_IN_PLACE("e4m3");
  }
}

/// Starts the warpgroup's matmuls over a full stage, with as many rows of `b` from `b_row` on as `sums` holds.
template <typename G, bool Adds, int Count>
__device__ __forceinline__ void start_matmuls(const GemmRing<G>& ring, int warp, int b_row, float (&sums)[Count]) {
  const auto descriptor = [&](bool transposed, int row, int turn) {
    const uint64_t first = tile_descriptor(shared_address(ring.memory), transposed ? G::kDepth * kStepBytes : 16);
    const int sixteens =
        ring.stage * (G::kStageBytes / 16) + row * (kStepBytes / 16) + turn * (transposed ? kStepBytes : 2);
    // Nothing carries into the upper half.
    return first >> 32 << 32 | (static_cast<uint32_t>(first) + sixteens);
  };
  wgmma_begin();
#pragma unroll
  for (int turn = 0; turn < kStepBytes / 32; ++turn) {
    const uint64_t a = descriptor(G::kTransposesA, warp / 4U * 64, turn);
    const uint64_t b = descriptor(G::kTransposesB, kGemmRows + b_row, turn);
    if (Adds || turn > 0) {
      wgmma<G::kFormat, true, G::kTransposesB, G::kTransposesA>(sums, a, b);
    } else if constexpr (G::kPromotes) {
      wgmma_in_place<G::kFormat>(sums, a, b, warp < 0 ? 1 : 0);
    } else {
      wgmma<G::kFormat, false, G::kTransposesB, G::kTransposesA>(sums, a, b);
    }
  }
  wgmma_commit();
}

/// Multiplies a full stage 128 columns at a time, and adds each product to `sums`, with its block scales. Meanwhile the
/// other warpgroup has the tensor cores, so whatever can be done while this one's matmuls run is done then: scales are
/// read, and the next stage is awaited.
template <typename G>
__device__ __forceinline__ void promote_step(GemmRing<G>& ring, int warp, bool last, float (&product)[kScaleBlock / 2],
                                             float (&sums)[G::kProducts / 2]) {
  constexpr int kParts = G::kProducts / kScaleBlock;
  constexpr bool kScalesColumns = G::kBlockwise && G::kAdds;
  constexpr int kEarly = 8;  // of the columns' pairs of scales; there are no registers for all
  const GemmRing<G> now = ring;
  const PromotionScales<G>& scales = now.scales();
  const int row = 16 * warp + threadIdx.x % 32 / 4;
  ring.advance();
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    start_matmuls<G, false>(now, warp, part * kScaleBlock, product);
    const float of_part = G::kBlockwise && !G::kAdds ? scales.columns[part] : 1;
    Floats<2> of_rows{1, 1};
    if constexpr (G::kBlockwise) of_rows = {scales.rows[row] * of_part, scales.rows[row + 8] * of_part};
    Floats<2> of_columns[kScaleBlock / 8];
    const auto read_scales = [&](int first, int end) {
#pragma unroll
      for (int f = first; f < end; ++f) {
        of_columns[f] = kScalesColumns ? load<2>(scales.columns + part * kScaleBlock + 8 * f + 2 * (threadIdx.x % 4))
                                       : Floats<2>{1, 1};
      }
    };
    read_scales(0, kEarly);
    if (part == kParts - 1 && !last) ring.wait_until_full();
    wgmma_wait();
    pin(product);
    read_scales(kEarly, kScaleBlock / 8);
    if (!kScalesColumns && part == kParts - 1) now.release();
#pragma unroll
    for (int i = 0; i < kScaleBlock / 2; ++i) {
      float& sum = sums[part * kScaleBlock / 2 + i];
      sum = fmaf(product[i] * of_columns[i / 4][i % 2], of_rows[i / 2 % 2], sum);
    }
    pin(sums);
  }
  if (kScalesColumns) now.release();
}

/// Where a lane's pair of an FP32 fragment lies in a swizzled box of 8 rows by 4 fragments.
__device__ __forceinline__ int float_pair_offset(int fragment) {
  const int lane = threadIdx.x % 32;
  return lane / 4 * kStepBytes + 16 * ((2 * fragment + lane % 4 / 2) ^ lane / 4) + lane % 2 * 8;
}

/// Takes a stage with a quarter of the tile's old sums, which are those of two warps.
template <typename G>
__device__ __forceinline__ void add_old_sums(GemmRing<G>& ring, int warp, int quarter,
                                             float (&sums)[G::kProducts / 2]) {
  ring.wait_until_full();
  if (warp / 2 == quarter) {
#pragma unroll
    for (int i = 0; i < G::kProducts / 4; ++i) {
      const int at = i / 8 * kQuarterBoxBytes + (warp % 2 * 2 + i % 2) * kSwizzleBytes + float_pair_offset(i / 2 % 4);
      const Floats<2> old = load<2>(reinterpret_cast<const float*>(ring.a() + at));
      sums[2 * i] += old[0];
      sums[2 * i + 1] += old[1];
    }
  }
  pin(sums);
  ring.release();
  ring.advance();
}

/// Scales that hold along the whole sum.
template <typename G>
__device__ __forceinline__ void apply_line_scales(const GemmParams& p, const GemmTile& tile, int warp,
                                                  float (&sums)[G::kProducts / 2]) {
  const int lane = threadIdx.x % 32;
  const float* b_scales = p.b_scales + tile.expert * p.b_scales_stride;
  const float shared = p.scales_columns ? 1 : *b_scales;
  float of_row[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int row = min(tile.row + 16 * warp + lane / 4 + 8 * i, p.tiling.rows - 1);
    of_row[i] = shared * p.a_scales[p.scales_rows ? row : 0];
  }
#pragma unroll
  for (int i = 0; i < G::kProducts / 2; ++i) sums[i] *= of_row[i / 2 % 2];
  if (!p.scales_columns) return;
#pragma unroll
  for (int product = 0; product < G::kProducts; product += 8) {
    const int column = min(tile.column + product % G::kColumns, p.columns - 8) + 2 * (lane % 4);
    const Floats<2> of_column = load<2>(b_scales + product / G::kColumns * p.columns + column);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[product / 2 + i] *= of_column[i % 2];
  }
}

/// From a full stage on, adds the warp's 16 rows of `steps` products to `sums`, unless its warpgroup's are all zeros
/// and so it is `idle`. Calls `between` with each step's number.
template <typename G, typename Between>
__device__ __forceinline__ void multiply_tile(GemmRing<G>& ring, int warp, int steps, bool idle,
                                              float (&sums)[G::kProducts / 2], const Between& between) {
  if (idle) {
    for (int step = 0; step < steps; ++step, ring.advance()) {
      ring.wait_until_full();
      ring.release();
      between(step);
    }
  } else if constexpr (G::kPromotes) {
    float product[kScaleBlock / 2] = {};
    for (int step = 0; step < steps; ++step) {
      promote_step(ring, warp, step == steps - 1, product, sums);
      between(step);
    }
  } else {
    start_matmuls<G, G::kAdds>(ring, warp, 0, sums);
    between(0);
    for (int step = 1; step < steps; ++step) {
      const GemmRing<G> before = ring;
      ring.advance();
      ring.wait_until_full();
      start_matmuls<G, true>(ring, warp, 0, sums);
      wgmma_wait<1>();
      before.release();
      between(step);
    }
    wgmma_wait();
    pin(sums);
    ring.release();
    ring.advance();
  }
}

#endif

}  // namespace rlbits::kernels::cuda

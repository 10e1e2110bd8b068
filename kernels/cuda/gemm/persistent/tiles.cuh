// The kinds of persistent GEMM, how one is cut into tiles, and in which order the blocks take those.
#pragma once

#include "kernels/cuda/gemm/hopper.cuh"

namespace rlbits::kernels::cuda {

inline constexpr int kGemmRows = 128;  ///< of a tile
inline constexpr int kMultiplyingWarps = kGemmRows / 16;
inline constexpr int kGemmRingBytes = 192 << 10;

enum class GemmEpilogue : uint8_t { Store, Add, Swiglu, SwigluBackward };

/// `F` is the format of `a`. `Variant` means block scales in FP8, and in 16 bits that `b` is transposed.
template <Format F, GemmEpilogue Epilogue, bool Variant>
struct GemmKind {
  using Out = std::conditional_t<F == Format::F16, F16, Bf16>;
  static constexpr Format kFormat = F;
  static constexpr bool kFp8 = format_info(F).bits == 8;
  static constexpr bool kBlockwise = kFp8 && Variant;
  static constexpr bool kAdds = Epilogue == GemmEpilogue::Add;
  static constexpr bool kGated = Epilogue == GemmEpilogue::Swiglu;  ///< a tile's products are gates, and then ups
  static constexpr bool kBackward = Epilogue == GemmEpilogue::SwigluBackward;
  static constexpr bool kTransposesA = !kFp8 && kAdds;
  static constexpr bool kTransposesB = !kFp8 && Variant;
  /// Whether each step's product is added to the sum in FP32, outside FP8's narrow accumulator.
  static constexpr bool kPromotes = kFp8 && (kBlockwise || !kGated);
  /// Whether warps of their own do SwiGLU. Beside a step's product there are no registers for those.
  static constexpr bool kHasFinishers = (kGated || kBackward) && !kPromotes;
  /// Whether a sum may start from the old result. Scales that come at the end would reach that too.
  static constexpr bool kCanResume = kAdds && (kBlockwise || !kFp8);
  static constexpr int kProducts = 256;                                ///< of a row, in a tile
  static constexpr int kColumns = kGated ? kProducts / 2 : kProducts;  ///< of the result, in a tile
  static constexpr int kDepth = kStepBytes / bytes_of(F);              ///< of a step, and the side of a transposed box
  static constexpr int kStageBytes = (kGemmRows + kProducts) * kStepBytes;
  static constexpr int kStages = kGemmRingBytes / kStageBytes;
  static constexpr int kStoredRows = kAdds ? 8 : 16;  ///< in one copy to the result
};

struct GemmTiling {
  const int32_t* offsets;  ///< of the experts' rows, or where a kind adds, of their parts of the sum; null if dense
  const int32_t* counts;   ///< of those rows, without the padding
  int experts;
  int rows;
  int across;  ///< tiles in a row
  int steps;
  int band;  ///< pairs of rows of tiles that go through all the columns together, and stay in L2 meanwhile
  /// A dense kind that adds cuts the sums of its last turns in `splits` parts, so that no multiprocessor idles.
  int whole_turns;
  int splits;

  /// A turn is a tile for each block of a cluster.
  [[nodiscard]] __host__ __device__ __forceinline__ int turns(int of_rows) const {
    return ((of_rows + kGemmRows - 1) / kGemmRows * across + 1) / 2;
  }
};

struct GemmParams {
  GemmTiling tiling;
  int columns;  ///< of the result; with SwiGLU either way, its width
  const float* a_scales;
  const float* b_scales;
  int64_t b_scales_stride;  ///< from one expert's to the next
  bool scales_rows;         ///< each has a scale of its own, or else one serves all
  bool scales_columns;
  /// Whether the old result comes through the ring, a quarter at a time between the steps. Or else L2 adds to it, in a
  /// burst at the end of the tile, which short sums would mostly spend waiting for memory.
  bool resumes;
  // For SwiGLU.
  uint16_t* gate_up;    ///< written forward, unless null, and read backward
  uint16_t* out;        ///< SwiGLU's result, or the gradient of `gate_up`
  uint32_t* amax;       ///< of `out`; optional
  uint32_t* line_amax;  ///< of each row of `out`, and then of each column; optional
  Operand rowwise;      ///< with block scales, these take the place of `out`
  Operand columnwise;
};

struct alignas(16) GemmTile {
  int steps;  ///< 0 past the last tile
  int first_step;
  int expert;
  int row;
  int end;  ///< of the rows that it may write
  int column;
  bool shares_b;  ///< with the cluster's other block
  int zeros;      ///< the row from which `a` has only those
};

/// Gives a block its tiles, one after another. Only the device knows where the experts' rows lie.
template <typename G>
class TileCursor {
 public:
  __device__ __forceinline__ GemmTile next(const GemmTiling& t) {
    for (;;) {
      const int turn = turn_;
      turn_ += static_cast<int>(gridDim.x / 2);
      if (t.offsets == nullptr) return dense(t, turn);
      if constexpr (G::kAdds) {
        const int expert = turn / t.turns(t.rows);
        if (expert >= t.experts) return {};
        GemmTile tile = place(t, turn % t.turns(t.rows), 0, t.rows);
        tile.expert = expert;
        tile.first_step = t.offsets[expert] / G::kDepth;
        tile.steps = (t.counts[expert] + G::kDepth - 1) / G::kDepth;
        if (tile.steps > 0) return tile;
      } else {
        for (; expert_ < t.experts; ++expert_) {
          const int first = t.offsets[expert_];
          const int end = t.offsets[expert_ + 1];
          if (turn - passed_ < t.turns(end - first)) {
            GemmTile tile = place(t, turn - passed_, first, end);
            tile.zeros = min(tile.end, first + t.counts[expert_]);
            return tile;
          }
          passed_ += t.turns(end - first);
        }
        return {};
      }
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ GemmTile dense(const GemmTiling& t, int turn) const {
    const int rest = t.turns(t.rows) - t.whole_turns;
    const int late = turn - t.whole_turns;
    if (late >= rest * t.splits) return {};
    if (!G::kAdds || late < 0) return place(t, turn, 0, t.rows);
    GemmTile tile = place(t, t.whole_turns + late % rest, 0, t.rows);
    tile.first_step = t.steps * (late / rest) / t.splits;
    tile.steps = t.steps * (late / rest + 1) / t.splits - tile.first_step;
    return tile;
  }

  /// A cluster's tiles lie one above the other, or in a last odd row of tiles, side by side.
  [[nodiscard]] __device__ __forceinline__ GemmTile place(const GemmTiling& t, int turn, int first, int end) const {
    const int pairs = (end - first + kGemmRows - 1) / kGemmRows / 2;
    const auto rank = static_cast<int>(blockIdx.x % 2);
    if (turn >= pairs * t.across) {
      const int row = first + 2 * pairs * kGemmRows;
      const int column = 2 * (turn - pairs * t.across) + rank;
      if (column == t.across) return {t.steps, 0, expert_, row, row, 0, false, row};
      return {t.steps, 0, expert_, row, end, column * G::kColumns, false, end};
    }
    const int top = turn / (t.band * t.across) * t.band;
    const int within = turn - top * t.across;
    const int height = min(t.band, pairs - top);
    const int row = first + (2 * (top + within % height) + rank) * kGemmRows;
    return {t.steps, 0, expert_, row, end, within / height * G::kColumns, true, end};
  }

  int turn_ = static_cast<int>(blockIdx.x / 2);
  int expert_ = 0;
  int passed_ = 0;  ///< the turns of the experts before that one
};

}  // namespace rlbits::kernels::cuda

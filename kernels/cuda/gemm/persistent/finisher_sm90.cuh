// SwiGLU as an epilogue in warps of its own. Each multiplying warp rounds its 16 tokens and puts them on its tray in
// shared memory, from which a finishing warp takes them, does SwiGLU and stores the results. The ring leaves room for
// only half a tile, so a tile takes two rounds: a warp's upper eight tokens, and then its lower eight.
#pragma once

#include "kernels/cuda/gemm/persistent/epilogue_sm90.cuh"

namespace rlbits::kernels::cuda {

inline constexpr int kFinishingWarps = 3;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Finishing warps take the trays in turn, round after round. A barrier tells only odd phases from even ones, so each
/// of those warps has its own, and sees every phase of it.
struct TrayBarriers {
  Barrier filled[kFinishingWarps];
  Barrier cleared;
};

/// A multiplying warp's tray, in one round. The whole warp calls its functions.
template <typename G>
struct Tray {
  static constexpr int kFragments = G::kProducts / 8;

  TrayBarriers& barriers;
  unsigned char* memory;
  int round;

  /// Each row orders its fragments in another way, so that neither rows nor columns meet in one bank.
  [[nodiscard]] __device__ __forceinline__ typename G::Out* place(int row, int fragment) const {
    return reinterpret_cast<typename G::Out*>(memory) + 8 * (row * kFragments + (fragment ^ row));
  }

  /// `pairs` holds a lane's two values of each fragment. Moves on to the next round.
  __device__ __forceinline__ void fill(const uint32_t (&pairs)[kFragments]) {
    const int lane = threadIdx.x % 32;
    barriers.cleared.wait(round % 2 ^ 1);
#pragma unroll
    for (int f = 0; f < kFragments; f += 4) {
      store_matrices(place(lane % 8, f + lane / 8), pairs[f], pairs[f + 1], pairs[f + 2], pairs[f + 3]);
    }
    barriers.filled[round++ % kFinishingWarps].arrive();
  }
  __device__ __forceinline__ void wait_until_filled() const {
    barriers.filled[round % kFinishingWarps].wait(round / kFinishingWarps % 2);
  }
  __device__ __forceinline__ void clear() const { barriers.cleared.arrive(); }
};

/// A finishing warp. A lane takes eight neighbouring values of a row, and a piece is as many rows as the lanes cover.
/// The backward pass fetches each piece's inputs a whole tray ahead.
template <typename G>
class Finisher {
  using T = typename G::Out;
  static constexpr int kLanesARow = G::kColumns / 8;
  static constexpr int kPieceRows = 32 / kLanesARow;
  static constexpr int kPieces = 8 / kPieceRows;
  static constexpr int kTraysATile = 2 * kMultiplyingWarps;

  /// This lane's place in a tray's first piece.
  struct Start {
    int row;
    int column;
    int end;  ///< of the rows
  };

 public:
  __device__ __forceinline__ explicit Finisher(const GemmParams& p) : p_(p), tile_(cursor_.next(p.tiling)) {}

  /// `turn` counts the block's filled trays, and starts at this warp's first.
  __device__ __forceinline__ void run(TrayBarriers* barriers, unsigned char* trays, int turn) {
    Start start = start_of(turn);
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) fetch_inputs(piece, start);
    for (; tile_.steps > 0; turn += kFinishingWarps) {
      const bool ends_tile = turn % kTraysATile + kFinishingWarps >= kTraysATile;
      if (ends_tile) tile_ = cursor_.next(p_.tiling);
      const Start ahead = start_of(turn + kFinishingWarps);
      const int warp = turn % kMultiplyingWarps;
      const Tray<G> tray{barriers[warp], trays + warp * kTrayBytes<G>, turn / kMultiplyingWarps};
      tray.wait_until_filled();
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        finish(tray, piece, start);
        fetch_inputs(piece, ahead);
      }
      tray.clear();
      if constexpr (G::kFp8) {
        if (ends_tile && p_.line_amax != nullptr) publish_columns(start.column);
      }
      start = ahead;
    }
    if (!G::kFp8 || p_.amax == nullptr) return;
    const uint32_t amax = reduce_lanes(amax_of_run(largest_), Max{});
    if (lane() == 0) atomicMax(p_.amax, amax);
  }

 private:
  static __device__ __forceinline__ int lane() { return threadIdx.x % 32; }

  [[nodiscard]] __device__ __forceinline__ Start start_of(int turn) const {
    return {tile_.row + turn % kMultiplyingWarps * 16 + turn / kMultiplyingWarps % 2 * 8 + lane() / kLanesARow,
            tile_.column + lane() % kLanesARow * 8, tile_.end};
  }

  /// Past an edge it reads the last values inside, which go nowhere.
  __device__ __forceinline__ void fetch_inputs(int piece, Start start) {
    if constexpr (G::kBackward) {
      const int64_t row = min(start.row + piece * kPieceRows, p_.tiling.rows - 1);
      const T* gate = reinterpret_cast<const T*>(p_.gate_up) + row * 2 * p_.columns + min(start.column, p_.columns - 8);
      gates_[piece] = fetch_streaming(gate);
      ups_[piece] = fetch_streaming(gate + p_.columns);
    }
  }

  static __device__ __forceinline__ uint32_t amax_of_run(const Stored<T, 8>& run) {
    const uint32_t(&w)[4] = run.words;
    return amax_of_pair(larger_of_pairs(larger_of_pairs(w[0], w[1]), larger_of_pairs(w[2], w[3])));
  }

  /// Only FP8 needs an amax, and its results are in BF16.
  __device__ __forceinline__ void note_largest(const Stored<T, 8>& result, int64_t row, bool inside) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (inside) largest_.words[i] = larger_of_pairs(largest_.words[i], result.words[i]);
    }
    if (p_.line_amax == nullptr) return;
    const uint32_t amax = reduce_lanes<kLanesARow>(inside ? amax_of_run(result) : 0, Max{});
    if (inside && lane() % kLanesARow == 0) atomicMax(p_.line_amax + row, amax);
  }

  /// Two lanes share each eight columns, and take four each.
  __device__ __forceinline__ void publish_columns(int column) {
    const bool second = lane() >= kLanesARow;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t low = largest_.words[i];
      const uint32_t high = largest_.words[2 + i];
      const uint32_t pair =
          larger_of_pairs(second ? high : low, __shfl_xor_sync(kWholeWarp, second ? low : high, kLanesARow));
      if (column < p_.columns) publish_pair(p_.line_amax + p_.tiling.rows + column + (second ? 4 : 0) + 2 * i, pair);
    }
    largest_ = {};
  }

  __device__ __forceinline__ void finish(const Tray<G>& tray, int piece, Start start) {
    const int in_tray = piece * kPieceRows + lane() / kLanesARow;
    const int64_t row = start.row + piece * kPieceRows;
    const bool inside = row < start.end && start.column < p_.columns;
    const auto store_both = [&](uint16_t* matrix, const Stored<T, 8>& gate, const Stored<T, 8>& up) {
      T* to = reinterpret_cast<T*>(matrix) + row * 2 * p_.columns + start.column;
      store_streaming(to, gate);
      store_streaming(to + p_.columns, up);
    };
    const Stored<T, 8> first = fetch(tray.place(in_tray, lane() % kLanesARow));
    if constexpr (G::kBackward) {
      const SwigluGradients<T> result(first, gates_[piece], ups_[piece]);
      if (inside) store_both(p_.out, result.of_gate, result.of_up);
    } else {
      const Stored<T, 8> up = fetch(tray.place(in_tray, kLanesARow + lane() % kLanesARow));
      Vec values;
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = swiglu_of(first[i], up[i]);
      const Stored<T, 8> result = narrow<T>(values);
      if (inside) store_streaming(reinterpret_cast<T*>(p_.out) + row * p_.columns + start.column, result);
      if (inside && p_.gate_up != nullptr) store_both(p_.gate_up, first, up);
      if constexpr (G::kFp8) note_largest(result, row, inside);
    }
  }

  const GemmParams& p_;
  TileCursor<G> cursor_;
  GemmTile tile_;  ///< of the next tray that isn't fetched
  Stored<T, 8> gates_[kPieces];
  Stored<T, 8> ups_[kPieces];
  Stored<T, 8> largest_ = {};  ///< in each of the lane's columns; their signs mean nothing
};

#endif

}  // namespace rlbits::kernels::cuda

// The epilogues that the multiplying warps do themselves: storing, adding in FP32, and SwiGLU where FP8 is promoted.
// Results go by way of each warp's tray in shared memory, because a fragment has only 16 bytes of each row.
#pragma once

#include "kernels/cuda/gemm/persistent/pipeline_sm90.cuh"
#include "kernels/cuda/ops/swiglu.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// The scales of each column leave less room.
template <typename G>
inline constexpr int kTrayBytes = G::kBlockwise&& G::kAdds ? 3 << 10 : 4 << 10;

/// A box is a warp's 16 rows by 64 columns of 16 bits, and a tray holds two.
inline constexpr int kTrayBoxBytes = 16 * kStepBytes;

/// Of two pairs of BF16 values, the larger magnitude in each place, or NaN. The signs mean nothing.
__device__ __forceinline__ uint32_t larger_of_pairs(uint32_t a, uint32_t b) {
  asm("max.NaN.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

/// As `magnitude_bits`.
__device__ __forceinline__ uint32_t amax_of_pair(uint32_t pair) { return max(pair << 17 >> 1, pair & 0x7fff0000U); }

/// Folds a pair into the amaxes of two neighbouring columns.
__device__ __forceinline__ void publish_pair(uint32_t* amaxes, uint32_t pair) {
  atomicMax(amaxes, amax_of_pair(pair << 16));
  atomicMax(amaxes + 1, amax_of_pair(pair >> 16));
}

/// A lane's part of a warp's 16 rows by 128 columns, rounded: each piece is two fragments.
template <typename T>
struct HalfTile {
  Stored<T, 8> pieces[8];

  HalfTile() = default;
  __device__ __forceinline__ explicit HalfTile(const float* sums) {
#pragma unroll
    for (int i = 0; i < 32; ++i) pieces[i / 4].words[i % 4] = pack_pair<T>(sums[2 * i], sums[2 * i + 1]);
  }

  /// Puts 64 columns in a box. With a `twist` of 0, that is swizzled as TMA reads it.
  __device__ __forceinline__ void put(int box, unsigned char* to, int twist = 0) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t(&w)[4] = pieces[4 * box + i].words;
      store_matrices(to + piece_offset(i, twist), w[0], w[1], w[2], w[3]);
    }
  }

  /// The place in a box that this lane gives to stmatrix or ldmatrix.
  static __device__ __forceinline__ int piece_offset(int piece, int twist = 0) {
    const int lane = threadIdx.x % 32;
    return lane % 16 * kStepBytes + 16 * ((2 * piece + lane / 16) ^ lane % 8 ^ twist);
  }

  /// Stores its first `boxes` from that row and column on.
  __device__ __forceinline__ void send(unsigned char* tray, const CUtensorMap& out, int row, int column,
                                       int boxes = 2) const {
#pragma unroll
    for (int box = 0; box < 2; ++box) {
      if (box == boxes) return wait_until_sent<0>();  // the boxes must take turns
      wait_until_sent<1>();
      put(box, tray + box * kTrayBoxBytes);
      send_tile(tray + box * kTrayBoxBytes, out, 2 * column + box * kStepBytes, row, 0);
    }
  }
};

/// Adds them to the result, or where they hold its old values already, stores them.
template <typename G>
__device__ __forceinline__ void send_sums(const GemmParams& p, const GemmTile& tile, int row, unsigned char* tray,
                                          const CUtensorMap& out, const float (&sums)[G::kProducts / 2]) {
  constexpr int kBoxes = kTrayBytes<G> / kSwizzleBytes;  // of 8 rows by 32 columns
  wait_until_sent<0>();
#pragma unroll
  for (int i = 0; i < G::kProducts / 16; ++i) {
    const int lower = i / (G::kProducts / 32);
    const int first = i % (G::kProducts / 32) * 4;  // fragment
    unsigned char* box = tray + i % kBoxes * kSwizzleBytes;
    wait_until_sent<kBoxes - 1>();
#pragma unroll
    for (int f = 0; f < 4; ++f) {
      const float* pair = sums + 4 * (first + f) + 2 * lower;
      *reinterpret_cast<float2*>(box + float_pair_offset(f)) = {pair[0], pair[1]};
    }
    send_tile(box, out, tile.column + 8 * first, row + 8 * lower, tile.expert, !p.resumes);
  }
}

/// Quantises 128 rows by 128 columns in blocks, along one axis or both. The eight trays together hold them in BF16, and
/// each warp reads back its own 16 rows, and then 16 columns. All the multiplying warps call its functions.
class TrayQuantizer {
 public:
  __device__ __forceinline__ TrayQuantizer(const GemmParams& p, const GemmTile& tile, unsigned char* trays, int warp)
      : p_(p), trays_(trays), warp_(warp), row_(tile.row), end_(tile.end) {}

  /// Returns once no other warp reads this one's tray.
  __device__ __forceinline__ void sync() const {
    __syncwarp();
    if (p_.columnwise.data != nullptr) asm volatile("bar.sync 1, %0;" ::"n"(32 * kMultiplyingWarps) : "memory");
  }

  __device__ __forceinline__ void write(HalfTile<Bf16> values, int column) const {
    if (row_ + 16 * warp_ >= end_) values = {};  // so that they reach no column's scale
    sync();
#pragma unroll
    for (int box = 0; box < 2; ++box) values.put(box, place(16 * warp_, 8 * box, false), twist(16 * warp_));
    __syncwarp();
    const int line = 16 * warp_ + lane() / 4;
#pragma unroll
    for (int i = 0; i < 16; i += 8) {
      Stored<Bf16, 8> runs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        runs[j] = fetch(reinterpret_cast<const Bf16*>(place(line + i, j / 2 * 8 + lane() % 4 * 2 + j % 2)));
      write_line(runs, p_.rowwise, row_ + line + i, column, row_ + line + i < end_ ? kScaleBlock : 0);
    }
    if (p_.columnwise.data == nullptr) return;
    sync();
#pragma unroll
    for (int i = 0; i < 16; i += 8) {
      Stored<Bf16, 8> runs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        // Each matrix takes two rows from each run of 16, so that a lane gets neighbours.
        const int row = j / 2 * 64 + lane() % 8 / 2 * 16 + j % 2 * 8 + lane() / 8 * 2 + lane() % 2;
        load_matrices<true>(runs[j].words, place(row, 2 * warp_ + i / 8));
      }
      write_line(runs, p_.columnwise, column + line + i, row_, end_ - row_);
    }
  }

 private:
  static __device__ __forceinline__ int lane() { return threadIdx.x % 32; }

  /// Added to the swizzle, it keeps rows that lie 16 apart out of each other's banks.
  static __device__ __forceinline__ int twist(int row) { return row / 16 % 4 * 2; }

  [[nodiscard]] __device__ __forceinline__ unsigned char* place(int row, int fragment, bool swizzled = true) const {
    return trays_ + (row / 16 * 2 + fragment / 8) * kTrayBoxBytes + row % 16 * kStepBytes +
           (swizzled ? 16 * (fragment % 8 ^ row % 8 ^ twist(row)) : 0);
  }

  /// Four lanes hold a block, each 16 elements of either half. Only its first `count` are written.
  static __device__ __forceinline__ void write_line(const Stored<Bf16, 8> (&runs)[4], const Operand& to, int line,
                                                    int start, int count) {
    uint32_t largest = runs[0].words[0];
#pragma unroll
    for (int i = 1; i < 16; ++i) largest = larger_of_pairs(largest, runs[i / 4].words[i % 4]);
    const uint32_t amax = reduce_lanes<4>(amax_of_pair(largest), Max{});
    const FloatScale scale = float_scale({Format::E4m3, Scaling::Block}, __uint_as_float(amax));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint2 low = pack_fp8(Format::E4m3, runs[2 * half].widen(), scale.multiplier);
      const uint2 high = pack_fp8(Format::E4m3, runs[2 * half + 1].widen(), scale.multiplier);
      const int along = 64 * half + lane() % 4 * 16;
      auto* bytes = static_cast<uint8_t*>(to.data) + line * to.cols + start + along;
      if (along < count) *reinterpret_cast<uint4*>(bytes) = {low.x, low.y, high.x, high.y};
    }
    if (lane() % 4 == 0 && count > 0)
      static_cast<float*>(to.scales)[start / kScaleBlock * ((to.rows + 3) & ~3) + line] = scale.scale;
  }

  const GemmParams& p_;
  unsigned char* trays_;
  int warp_;
  int row_;
  int end_;
};

/// Stores a warp's rows in BF16, and finds the amax of the tensor or of each line, for a later pass to quantise by.
class AmaxWriter {
 public:
  __device__ __forceinline__ AmaxWriter(const GemmParams& p, const GemmTile& tile, unsigned char* trays, int warp)
      : p_(p), tray_(trays + warp * 2 * kTrayBoxBytes), row_(tile.row + 16 * warp), end_(tile.end) {}

  /// What lies past an edge is zero.
  __device__ __forceinline__ void write(const CUtensorMap& out, const HalfTile<Bf16>& values, int column, int boxes) {
    if (row_ >= end_) return;
    values.send(tray_, out, row_, column, boxes);
#pragma unroll
    for (int i = 0; i < 32; ++i) of_rows_[i % 2] = larger_of_pairs(of_rows_[i % 2], values.pieces[i / 4].words[i % 4]);
    if (p_.line_amax == nullptr) return;
#pragma unroll
    for (int box = 0; box < 2; ++box) {
      uint32_t of_fragments[8];
#pragma unroll
      for (int f = 0; f < 8; ++f) {
        const uint32_t* pairs = values.pieces[4 * box + f / 2].words + f % 2 * 2;
        of_fragments[f] = larger_of_pairs(pairs[0], pairs[1]);
      }
      // Lanes trade halves of what they hold, until each has one pair of columns over all 16 rows.
#pragma unroll
      for (int kept = 4; kept > 0; kept /= 2) {
        const bool upper = (threadIdx.x & 4 * kept) != 0;
#pragma unroll
        for (int f = 0; f < kept; ++f) {
          const uint32_t low = of_fragments[f];
          const uint32_t high = of_fragments[kept + f];
          of_fragments[f] =
              larger_of_pairs(upper ? high : low, __shfl_xor_sync(kWholeWarp, upper ? low : high, 4 * kept));
        }
      }
      if (box < boxes)
        publish_pair(p_.line_amax + p_.tiling.rows + column + 64 * box + threadIdx.x % 32 * 2, of_fragments[0]);
    }
  }

  __device__ __forceinline__ void publish() const {
    if (p_.amax != nullptr) {
      const uint32_t amax = __reduce_max_sync(kWholeWarp, amax_of_pair(larger_of_pairs(of_rows_[0], of_rows_[1])));
      if (threadIdx.x % 32 == 0) atomicMax(p_.amax, amax);
    }
    if (p_.line_amax == nullptr) return;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const uint32_t amax = reduce_lanes<4>(amax_of_pair(of_rows_[lower]), Max{});
      const int row = row_ + 8 * lower + threadIdx.x % 32 / 4;
      if (threadIdx.x % 4 == 0 && row < end_) atomicMax(p_.line_amax + row, amax);
    }
  }

 private:
  const GemmParams& p_;
  unsigned char* tray_;
  int row_;
  int end_;
  uint32_t of_rows_[2] = {};
};

__device__ __forceinline__ void swiglu_in_blocks(const GemmParams& p, const GemmTile& tile, unsigned char* trays,
                                                 int warp, const CUtensorMap& gate_up, const float (&sums)[128]) {
  const TrayQuantizer quantizer(p, tile, trays, warp);
  const HalfTile<Bf16> halves[2] = {HalfTile<Bf16>(sums), HalfTile<Bf16>(sums + 64)};
  const int row = tile.row + 16 * warp;
  HalfTile<Bf16> result;
  quantizer.sync();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (p.gate_up != nullptr && row < tile.end)
      halves[half].send(trays + warp * 2 * kTrayBoxBytes, gate_up, row, half * p.columns + tile.column);
#pragma unroll
    for (int i = 4 * half; i < 4 * half + 4; ++i) {
      Vec values;
#pragma unroll
      for (int j = 0; j < 8; ++j) values[j] = swiglu_of(halves[0].pieces[i][j], halves[1].pieces[i][j]);
      result.pieces[i] = narrow<Bf16>(values);
      pin(result.pieces[i].words);  // so that this is done while the copies run
    }
  }
  wait_until_sent<0>();
  quantizer.write(result, tile.column);
}

/// The gates and the ups come through the ring.
template <typename G>
__device__ __forceinline__ void swiglu_backward_rows(const GemmParams& p, const CUtensorMap& out, const GemmTile& tile,
                                                     GemmRing<G>& ring, unsigned char* trays, int warp,
                                                     const float (&sums)[128]) {
  using Writer = std::conditional_t<G::kBlockwise, TrayQuantizer, AmaxWriter>;
  Writer writer(p, tile, trays, warp);
  HalfTile<Bf16> gradient(sums);
  const HalfTile<Bf16> second(sums + 64);
#pragma unroll 1
  for (int column = tile.column; column < tile.column + G::kColumns; column += kScaleBlock, gradient = second) {
    HalfTile<Bf16> of_gate;
    HalfTile<Bf16> of_up;
#pragma unroll
    for (int box = 0; box < 2; ++box, ring.advance()) {
      Stored<Bf16, 8> gates[4];
      Stored<Bf16, 8> ups[4];
      ring.wait_until_full();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = warp * kTrayBoxBytes + HalfTile<Bf16>::piece_offset(i);
        load_matrices<false>(gates[i].words, ring.a() + at);
        load_matrices<false>(ups[i].words, ring.b() + at);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const SwigluGradients<Bf16> result(gradient.pieces[4 * box + i], gates[i], ups[i]);
        of_gate.pieces[4 * box + i] = result.of_gate;
        of_up.pieces[4 * box + i] = result.of_up;
      }
      pin(of_up.pieces[4 * box + 3].words);  // the stage has been read by now
      ring.release();
    }
    if (column >= p.columns) continue;
    if constexpr (G::kBlockwise) {
      writer.write(of_gate, column);
      writer.write(of_up, p.columns + column);
    } else {
      const int boxes = min(2, (p.columns - column) / 64);
      writer.write(out, of_gate, column, boxes);
      writer.write(out, of_up, p.columns + column, boxes);
    }
  }
  if constexpr (!G::kBlockwise) writer.publish();
}

}  // namespace rlbits::kernels::cuda

#endif

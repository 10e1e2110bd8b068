// One warp's work on one tile of cached tokens in decode attention: tensor cores for a 16-bit or FP8 cache, and FMA for
// FP32. Each gives the queries' partial results as parts, whose layout is in decode_merge.cuh.
#pragma once

#include "kernels/cuda/attention/decode_merge.cuh"

namespace rlbits::kernels::cuda {

/// Query heads are the narrow side of a tensor-core tile.
inline constexpr int kQueryRows = 8;

/// In shared memory a tile is its keys and then its values. Heads shorter than `Dim` are padded with zeros.
template <typename T, typename Cached, int Dim>
struct DecodeTile {
  static constexpr int kTokens = 32 / sizeof(Cached);
  static constexpr int kChunk = 16 / sizeof(Cached);  ///< elements in one copy
  static constexpr int kStride = Dim + kChunk;        ///< the spare chunk spreads rows over the banks
  static constexpr int kElements = 2 * kTokens * kStride;
  static constexpr int kBytes = kElements * sizeof(Cached);
  static constexpr int kQueryStride = Dim + 16 / sizeof(T);
  static constexpr int kFreshBytes = kQueryRows * kQueryStride * sizeof(T) + 2 * kStride * sizeof(Cached);

  /// Fills one warp's tile.
  class Copier {
   public:
    __device__ __forceinline__ explicit Copier(Cached* tile) {
      // Where part of the address is the same in all lanes, ptxas 13.0 can put that part where the policy belongs, and
      // the copy is then an illegal instruction. The shuffle hides the parts.
      const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(tile + token() * kStride + col()));
      to_ = __shfl_sync(kWholeWarp, to, threadIdx.x % 32);
      // The cache is read once a step, and mustn't push out of L2 what is read again.
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy_));
    }

    /// Starts copying `tokens` keys and values, and zeros for the rest of the tile.
    __device__ __forceinline__ void request(const Cached* keys, const Cached* values, int tokens, int dim) const {
      if (tokens == kTokens && dim == Dim) {  // the usual case, whose addresses need no arithmetic
        keys += threadIdx.x % 32 * kChunk;
        values += threadIdx.x % 32 * kChunk;
#pragma unroll
        for (int first = 0; first < kTokens; first += 32 / kLanesAcross)
          copy_both(to_ + first * kRowBytes, keys, values, first * Dim, 16);
        return;
      }
      uint32_t to = to_;
#pragma unroll 1
      for (int next = token(); next < kTokens; next += 32 / kLanesAcross, to += 32 / kLanesAcross * kRowBytes) {
        const bool inside = next < tokens && col() < dim;
        copy_both(to, keys, values, inside ? next * dim + col() : 0, inside ? 16 : 0);
      }
    }

   private:
    static constexpr int kLanesAcross = Dim / kChunk;
    static constexpr int kRowBytes = kStride * sizeof(Cached);

    static __device__ __forceinline__ int token() { return threadIdx.x % 32 / kLanesAcross; }
    static __device__ __forceinline__ int col() { return threadIdx.x % kLanesAcross * kChunk; }

    __device__ __forceinline__ void copy_both(uint32_t to, const Cached* keys, const Cached* values, int from,
                                              int bytes) const {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        asm volatile(
            "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(to + half * kTokens * kRowBytes),
            "l"((half == 0 ? keys : values) + from), "r"(bytes), "l"(policy_)
            : "memory");
      }
    }

    uint32_t to_;
    uint64_t policy_;
  };

  /// Puts the key at `fresh`, and the value in the row after it, in the place of token `token`.
  static __device__ __forceinline__ void insert(Cached* tile, int token, const Cached* fresh) {
    if (const int col = threadIdx.x % 32 * kChunk; col < Dim) {
      *reinterpret_cast<uint4*>(tile + token * kStride + col) = *reinterpret_cast<const uint4*>(fresh + col);
      *reinterpret_cast<uint4*>(tile + (kTokens + token) * kStride + col) =
          *reinterpret_cast<const uint4*>(fresh + kStride + col);
    }
    __syncwarp();
  }
};

/// Both products are transposed, so that the cache is the 16-row side and no row is wasted: a lane holds heads
/// 2 * (lane % 4) and the next, of the tokens, or the output's elements, lane / 4 and eight further on.
///
/// An FP8 cache is loaded as if its pairs of bytes were 16-bit values, and widened in registers. That permutes a key's
/// elements, which the queries follow, and splits a value's into even and odd, which `store_parts` undoes.
template <typename T, typename Cached, int Dim>
class DecodeMath {
 public:
  __device__ __forceinline__ DecodeMath(const T* queries, float scale) : scale_(scale) {
    const T* row = queries + threadIdx.x % 32 / 4 * Tile::kQueryStride;
#pragma unroll
    for (int i = 0; i < Dim / 8; ++i) {
      if constexpr (kFp8) {
        const Floats<2> pair = load<2>(row + i / 2 * 16 + 4 * (threadIdx.x % 4) + i % 2 * 2);
        queries_[i / 2][i % 2] = pack_pair<F16>(pair[0], pair[1]);
      } else {
        queries_[i / 2][i % 2] = fetch<2>(row + 8 * i + 2 * (threadIdx.x % 4)).words[0];
      }
    }
  }

  __device__ __forceinline__ void attend(const Cached* tile, int tokens) {
    Fragment scores[kSteps];
    score(scores, tile);
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      float& s = scores[i / 4][i % 4];
      s = i / 2 * 8 + static_cast<int>(threadIdx.x % 32 / 4) < tokens ? s * scale_ : -INFINITY;
    }
    advance(scores, 0);
    advance(scores, 1);
    uint32_t weights[kSteps][2];
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const uint32_t pair = pack_pair<Multiplied>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
      asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(weights[i / 2][i % 2]) : "r"(pair));
    }
    weigh(weights, tile + Tile::kTokens * Tile::kStride);
  }

  __device__ __forceinline__ void store_parts(float* parts) const {
    const int row = threadIdx.x % 32 / 4;
#pragma unroll
    for (int head = 0; head < 2; ++head) {
      float* part = parts + (2 * (threadIdx.x % 4) + head) * kPartFloats<Dim>;
#pragma unroll
      for (int i = 0; i < Dim / 8; ++i)
        part[i / 2 * 16 + (kFp8 ? 2 * row + i % 2 : row + i % 2 * 8)] = out_[i / 2][i % 2 * 2 + head];
      const float sum = over_tokens(softmax_[head].sum, Sum{});
      if (row == 0) store(part + Dim, Floats<2>{softmax_[head].largest, sum});
    }
  }

 private:
  using Tile = DecodeTile<T, Cached, Dim>;
  static constexpr bool kFp8 = sizeof(Cached) == 1;
  static constexpr int kSteps = Tile::kTokens / 16;
  using Multiplied = std::conditional_t<kFp8, F16, T>;

  /// c += a * b, for a of 16 by 16 and b of 16 by 8.
  static __device__ __forceinline__ void mma(Fragment& c, const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    if constexpr (std::is_same_v<Multiplied, F16>) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
  }

  /// Two of four e4m3 bytes, as a pair of FP16 values, which hold them exactly.
  static __device__ __forceinline__ uint32_t widen(uint32_t bytes, int half) {
    const __half2_raw pair = __nv_cvt_fp8x2_to_halfraw2(static_cast<uint16_t>(bytes >> (16 * half)), __NV_E4M3);
    return reinterpret_cast<const uint32_t&>(pair);
  }

  /// Over the lanes that hold the same heads.
  template <typename Op>
  static __device__ __forceinline__ float over_tokens(float value, Op op) {
#pragma unroll
    for (int offset = 4; offset < 32; offset *= 2) value = op(value, __shfl_xor_sync(kWholeWarp, value, offset));
    return value;
  }

  __device__ __forceinline__ void score(Fragment (&scores)[kSteps], const Cached* keys) const {
    const int lane = threadIdx.x % 32;
    Fragment chains[2] = {};
#pragma unroll
    for (int k = 0; k < Dim / 16; ++k) {
      uint32_t a[4];
      load_matrices<false>(a,
                           keys + 16 * k + (kFp8 ? lane * Tile::kStride : lane % 16 * Tile::kStride + lane / 16 * 8));
      if constexpr (kFp8) {
        mma(chains[0], {widen(a[0], 0), widen(a[1], 0), widen(a[0], 1), widen(a[1], 1)}, queries_[k]);
        mma(chains[1], {widen(a[2], 0), widen(a[3], 0), widen(a[2], 1), widen(a[3], 1)}, queries_[k]);
      } else {
        mma(chains[k % 2], a, queries_[k]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i)
      scores[i / 4][i % 4] = kFp8 ? chains[i / 4][i % 4] : chains[0][i] + chains[1][i];
  }

  /// Turns the scores of one of the lane's heads into weights, and rescales its output so far to match them.
  __device__ __forceinline__ void advance(Fragment (&scores)[kSteps], int head) {
    OnlineSoftmax& softmax = softmax_[head];
    float next = softmax.largest;
#pragma unroll
    for (int i = head; i < 4 * kSteps; i += 2) next = fmaxf(next, scores[i / 4][i % 4]);
    next = over_tokens(next, Max{});
    const float shrink = fast_exp2(softmax.largest - next);
    softmax = {next, softmax.sum * shrink};
#pragma unroll
    for (int i = head; i < 4 * kSteps; i += 2)
      softmax.sum += scores[i / 4][i % 4] = fast_exp2(scores[i / 4][i % 4] - next);
#pragma unroll
    for (int i = head; i < Dim / 4; i += 2) out_[i / 4][i % 4] *= shrink;
  }

  __device__ __forceinline__ void weigh(const uint32_t (&weights)[kSteps][2], const Cached* values) {
    const int lane = threadIdx.x % 32;
    values += kFp8 ? lane * Tile::kStride : (lane % 8 + lane / 16 * 8) * Tile::kStride + lane / 8 % 2 * 8;
#pragma unroll
    for (int n = 0; n < Dim / 16; ++n) {
      uint32_t a[4];
      load_matrices<true>(a, values + 16 * n);
      if constexpr (kFp8) {
#pragma unroll
        for (uint32_t& word : a) word = __byte_perm(word, 0, 0x3120);  // two tokens' even elements, then their odd
        mma(out_[n], {widen(a[0], 0), widen(a[0], 1), widen(a[1], 0), widen(a[1], 1)}, weights[0]);
        mma(out_[n], {widen(a[2], 0), widen(a[2], 1), widen(a[3], 0), widen(a[3], 1)}, weights[1]);
      } else {
        mma(out_[n], a, weights[0]);
      }
    }
  }

  float scale_;
  uint32_t queries_[Dim / 16][2];
  Fragment out_[Dim / 16] = {};
  OnlineSoftmax softmax_[2];
};

/// Query heads are the upper half of a WarpTile.
template <int Dim>
class DecodeMath<float, float, Dim> {
 public:
  __device__ __forceinline__ DecodeMath(const float* queries, float scale) : queries_(queries), scale_(scale) {}

  __device__ __forceinline__ void attend(const float* tile, int tokens) {
    Fragment scores[1] = {};
    Fma::multiply_rows(scores, queries_, tile, Dim);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      scores[0][i] = 2 * static_cast<int>(threadIdx.x % 4) + i < tokens ? scores[0][i] * scale_ : -INFINITY;
    softmax_.advance<0>(scores, out_);
    Fma::weigh_rows(out_, scores, tile + Tile::kTokens * Tile::kStride, Dim);
  }

  __device__ __forceinline__ void store_parts(float* parts) const {
    float* part = parts + threadIdx.x % 32 / 4 * kPartFloats<Dim>;
#pragma unroll
    for (int t = 0; t < Dim / 8; ++t) store(part + 8 * t + 2 * (threadIdx.x % 4), Floats<2>{out_[t][0], out_[t][1]});
    const float sum = softmax_.row_sum();
    if (threadIdx.x % 4 == 0) store(part + Dim, Floats<2>{softmax_.largest, sum});
  }

 private:
  using Tile = DecodeTile<float, float, Dim>;
  using Fma = WarpTile<false, Tile::kStride, kQueryRows>;

  const float* queries_;
  float scale_;
  Fragment out_[Dim / 8] = {};
  OnlineSoftmax softmax_;
};

}  // namespace rlbits::kernels::cuda

// Widens MXFP8 and 4-bit weights to BF16 in registers, for the decode GEMM: Hopper has no instruction for them. 4-bit
// codes are interleaved so that a lane's eight lie in one word, and the two of a pair 16 bits apart. A pair then takes
// three to five instructions, with its share of the scales.
#pragma once

#include "kernels/cuda/gemm/skinny_pipeline.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// All weights but MXFP4's are widened to 2^-kWideningShift of their values, which keeps their multipliers within
/// BF16's range.
inline constexpr int kWideningShift = 32;

/// Two BF16 values of 2^exponent.
constexpr __device__ uint32_t power_pair(int exponent) { return static_cast<uint32_t>(exponent + 127) * 0x00800080U; }

__device__ __forceinline__ uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b));
  return a;
}

/// One half of a pair, in both halves. A multiplication reads it so at no cost.
__device__ __forceinline__ uint32_t twice(uint32_t pair, int half) {
  __nv_bfloat162 values;
  memcpy(static_cast<void*>(&values), &pair, sizeof pair);
  values = half == 0 ? __low2bfloat162(values) : __high2bfloat162(values);
  memcpy(&pair, &values, sizeof pair);
  return pair;
}

/// The bits of `a` where `mask` is set, and else those of `b`.
__device__ __forceinline__ uint32_t select_bits(uint32_t mask, uint32_t a, uint32_t b) {
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(a) : "r"(a), "r"(b), "r"(mask));
  return a;
}

/// Two of four e4m3 bytes as a pair of BF16 values. Their bits, moved to the same fields of BF16, are 2^-120 of them.
__device__ __forceinline__ uint32_t spread_e4m3_pair(uint32_t bytes, int half) {
  uint32_t pair;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(pair) : "r"(bytes), "r"(half == 0 ? 0x9180U : 0xb3a2U));  // extends the signs
  return pair << 4 & 0x87f087f0U;
}

/// Pair `p` of a word of E2M1 codes, likewise as 2^-126 of its values. Signs must move six bits further than
/// magnitudes, which is done for two pairs at once.
__device__ __forceinline__ uint32_t spread_e2m1_pair(uint32_t word, int p) {
  const uint32_t two = select_bits(0x88008800U, p < 2 ? word << 8 : word, p < 2 ? word << 2 : word >> 6);
  return (p % 2 == 0 ? two << 4 : two) & 0x81c081c0U;
}

__device__ __forceinline__ uint32_t multiply_add_pairs(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
  return a;
}

/// One row's scales for a quarter of a step, ready to multiply by. Each word holds a BF16 for each of the quarter's two
/// runs of 32 columns. NVFP4 has one for the runs' first halves and one for their second.
template <SkinnyKind Kind>
struct QuarterScales {
  static constexpr int kWords = Kind == SkinnyKind::Nvfp4 ? 2 : 1;
  uint32_t words[kWords];

  /// Four lanes share a row of 4-bit weights, and each prepares another quarter of its scales.
  static __device__ __forceinline__ QuarterScales of_lane(const SkinnyParams& p, const unsigned char* of_row) {
    const int quarter = threadIdx.x % 4;
    if constexpr (Kind == SkinnyKind::Mxfp4) {
      constexpr uint32_t kLeastScale = 0x00400040U;  // the byte 0 stands for a subnormal
      return {__vmaxu2(__byte_perm(reinterpret_cast<const uint16_t*>(of_row)[quarter], 0, 0x4140) << 7, kLeastScale)};
    } else if constexpr (Kind == SkinnyKind::Int4) {
      const bool long_groups = p.row_scale_bytes == 4;  // one of 128 serves both runs
      return {__byte_perm(reinterpret_cast<const uint32_t*>(of_row)[long_groups ? 0 : quarter], 0,
                          long_groups ? (quarter < 2 ? 0x1010 : 0x3232) : 0x3210)};
    } else {
      const auto widened = [](uint32_t moved) {  // a scale has no sign
        return multiply_pairs(multiply_pairs(moved & 0x07f007f0U, power_pair(120)), power_pair(126 - kWideningShift));
      };
      const uint32_t bytes = reinterpret_cast<const uint32_t*>(of_row)[quarter];
      return {widened(bytes << 4), widened(bytes >> 4)};
    }
  }

  [[nodiscard]] __device__ __forceinline__ QuarterScales from_lane(int quarter) const {
    QuarterScales found;
#pragma unroll
    for (int i = 0; i < kWords; ++i) found.words[i] = __shfl_sync(kWholeWarp, words[i], quarter, 4);
    return found;
  }

  /// A quarter of MXFP8 is one run, so a word serves two. It is exact for scales from 2^-85 to 2^39, and past the
  /// largest the result isn't finite.
  static __device__ __forceinline__ QuarterScales of_mx(uint32_t of_step, int quarter) {
    constexpr uint32_t kShifts = (120 - kWideningShift) * 0x00010001U;
    return {__viaddmin_u16x2(__byte_perm(of_step, 0, quarter < 2 ? 0x4140 : 0x4342), kShifts, 0x00ff00ffU) << 7};
  }

  /// Pair `p` of a lane's 4-bit codes in that run, times its scale.
  [[nodiscard]] __device__ __forceinline__ uint32_t widen(uint32_t codes, int run, int p) const {
    if constexpr (Kind == SkinnyKind::Int4) {
      // BF16's low byte counts steps of 2^-133, so either of its nibbles is a multiple of the code as it lies. One FMA
      // then takes away 8 and rounds. It is exact for scales from 2^-94 to 2^27, and from there the result isn't
      // finite.
      const uint32_t multipliers = multiply_pairs(words[0], power_pair(133 - p % 2 * 4 - kWideningShift));
      const uint32_t offsets = multiply_pairs(words[0], power_pair(3 - kWideningShift) | 0x80008000U);
      return multiply_add_pairs(codes >> (p / 2 * 8) & 0x000f000fU << (p % 2 * 4), twice(multipliers, run),
                                twice(offsets, run));
    } else if constexpr (Kind == SkinnyKind::Mxfp4) {
      return multiply_pairs(multiply_pairs(spread_e2m1_pair(codes, p), power_pair(126)), twice(words[0], run));
    } else {
      return multiply_pairs(spread_e2m1_pair(codes, p), twice(words[p / 2], run));
    }
  }
};

/// A lane's share of a quarter of a step: 32 bytes of each of its two rows, and their scales.
template <SkinnyKind Kind>
struct PackedQuarter {
  /// The matmul instructions, of 16 columns each, that it is enough for.
  static constexpr int kFragments = token_tiles(Kind);

  uint32_t words[4];  ///< of the first 16 bytes and then the second, each for the upper row and then the lower
  QuarterScales<Kind> scales[2];

  /// One fragment as wgmma takes it. Of MXFP8 a lane has four neighbouring bytes, which permutes each 16 columns as
  /// `widened_mx_column` does the tokens'.
  __device__ __forceinline__ void widen(int quarter, int fragment, uint32_t (&wide)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (Kind == SkinnyKind::Mx) {
        wide[i] = multiply_pairs(spread_e4m3_pair(words[2 * fragment + i % 2], i / 2),
                                 twice(scales[i % 2].words[0], quarter % 2));
      } else {
        wide[i] = scales[i % 2].widen(words[fragment / 2 * 2 + i % 2], fragment / 2, fragment % 2 * 2 + i / 2);
      }
    }
  }
};

}  // namespace rlbits::kernels::cuda

#endif

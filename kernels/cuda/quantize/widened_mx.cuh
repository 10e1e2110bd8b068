// Rounds tokens to MXFP8 and widens them again, for the kernels that produce them.
#pragma once

#include "kernels/cuda/runtime/vector.cuh"
#include "kernels/formats/widened_mx.hpp"

namespace rlbits::kernels::cuda {

/// What quantising a pair under the block scale `scale` and dequantising it leaves, in BF16.
__device__ __forceinline__ uint32_t mx_rounded_pair(float low, float high, uint8_t scale) {
  const float multiplier = mx_multiplier(scale);
  const auto bytes = __nv_cvt_float2_to_fp8x2({low * multiplier, high * multiplier}, __NV_SATFINITE, __NV_E4M3);
  const float2 elements = __half22float2(__nv_cvt_fp8x2_to_halfraw2(bytes, __NV_E4M3));
  return pack_pair<Bf16>(elements.x * decode_e8m0(scale), elements.y * decode_e8m0(scale));
}

/// Stores `N` neighbours of a row, from column `col` on. Whole warps call it, with neighbouring lanes on neighbouring
/// columns; a lane outside the matrix passes zeros and `inside` false.
template <int N>
__device__ __forceinline__ void store_widened_mx(const Floats<N>& values, MxRule rule, Bf16* row, int col,
                                                 bool inside = true) {
  float largest = values[0];
#pragma unroll
  for (int i = 1; i < N; ++i) largest = larger_magnitude(largest, values[i]);
  const uint8_t scale = mx_scale(rule, reduce_lanes<kMxBlock / N>(__float_as_uint(largest), Max{}));
  if (!inside) return;
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    Stored<Bf16, N / 2> pairs;  // the even ones or the odd, which stay together
#pragma unroll
    for (int j = 0; j < N / 4; ++j) pairs.words[j] = mx_rounded_pair(values[i + 4 * j], values[i + 4 * j + 1], scale);
    *reinterpret_cast<Stored<Bf16, N / 2>*>(row + widened_mx_column(col + i)) = pairs;
  }
}

}  // namespace rlbits::kernels::cuda

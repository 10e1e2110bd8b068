// MXFP8 tokens as a back end wants them that multiplies MX in software: rounded to MXFP8 and widened again to BF16,
// which holds them exactly. The kernel that produces them writes them so, and no pass has to widen them.
//
// They have no scales, and take the place of the unrounded values. Each eight pairs of columns lie in the order in
// which the decode GEMM widens MX weights: the even pairs, and then the odd.
#pragma once

#include "kernels/formats/format.hpp"

namespace rlbits::kernels {

/// The encoding of widened tokens, given that of their MXFP8, and the way back.
constexpr Encoding widened_mx(const Encoding& mx) { return {Format::Bf16, Scaling::Mx, mx.rule}; }
constexpr Encoding narrow_mx(const Encoding& widened) { return {Format::E4m3, Scaling::Mx, widened.rule}; }

RLBITS_HOST_DEVICE constexpr bool is_widened_mx(const Encoding& encoding) {
  return encoding.format == Format::Bf16 && encoding.scaling == Scaling::Mx;
}

/// Where column `col` lies in its row.
RLBITS_HOST_DEVICE constexpr int widened_mx_column(int col) { return (col & ~14) | (col & 2) << 2 | (col & 12) >> 1; }

}  // namespace rlbits::kernels

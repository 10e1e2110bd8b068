// The shared ending of the kernels that produce rows for a matmul: round, and quantise while the row is in registers.
#pragma once

#include <type_traits>

#include "kernels/cuda/quantize/widened_mx.cuh"
#include "kernels/cuda/runtime/vector.cuh"

namespace rlbits::kernels::cuda {

/// What a row kernel writes. Each part is skipped where it is null.
struct RowOut {
  int rows = 0;
  int cols = 0;
  void* wide = nullptr;
  uint8_t* bytes = nullptr;  ///< scaled by row, block or MX block, or widened MX
  void* scales = nullptr;
  Encoding encoding;
  uint32_t* amax = nullptr;  ///< of the whole tensor, for a later pass

  [[nodiscard]] bool needs_whole_rows() const { return bytes != nullptr && encoding.scaling == Scaling::Row; }
};

/// The most that one block holds in registers.
inline constexpr int kLongestRow = 32768;

/// Block (x, y) holds part y of row x, `vecs` Vecs a thread.
struct RowGrid {
  Grid grid;
  int vecs;
};

inline RowGrid row_grid(int64_t rows, int64_t cols, bool whole_rows) {
  const unsigned parts = whole_rows ? 1 : blocks_for(cols / 8, 512);
  const int64_t each = ceil_div(cols / 8, parts);
  if (cols % 8 != 0 || 8 * each > kLongestRow)
    throw CudaError("a row must have a multiple of 8 elements, and at most 32,768");
  const int vecs = each <= 256 ? 1 : (each <= 2048 ? 2 : 4);
  const bool early = starts_early(rows) || rows * cols <= 1 << 21;  // the experts' rows are mostly padding
  return {{dim3(static_cast<unsigned>(rows), parts), 32 * blocks_for(each, 32 * vecs), 0, early}, vecs};
}

/// Calls `body` with the element type and, as a type, the count of Vecs.
template <typename Body>
void with_row_type(Format format, int vecs, const Body& body) {
  with_type(format, [&](auto element) {
    if (vecs == 1) return body(element, std::integral_constant<int, 1>{});
    if (vecs == 2) return body(element, std::integral_constant<int, 2>{});
    body(element, std::integral_constant<int, 4>{});
  });
}

/// The first column of this thread's `i`th Vec.
template <int Vecs>
__device__ __forceinline__ int column_of(int i) {
  return 8 * ((blockIdx.y * Vecs + i) * blockDim.x + threadIdx.x);
}

/// Stores one Vec of an MX operand. Whole warps call it; a lane outside the matrix passes zeros and `inside` false.
__device__ __forceinline__ void store_mx(const Vec& values, MxRule rule, uint8_t* bytes, void* scales, int64_t row,
                                         int col, int cols, bool inside) {
  const uint8_t scale = mx_scale(rule, reduce_lanes<kMxBlock / 8>(amax_of(values), Max{}));
  if (!inside) return;
  *reinterpret_cast<uint2*>(bytes + row * cols + col) = pack_fp8(Format::E4m3, values, mx_multiplier(scale));
  if (col % kMxBlock == 0) static_cast<uint8_t*>(scales)[mx_scale_index(row, col / kMxBlock, cols)] = scale;
}

/// The same for an operand with an f32 scale for each block, which half a warp holds.
__device__ __forceinline__ void store_block(const Vec& values, const RowOut& out, int64_t row, int col) {
  const uint32_t amax = reduce_lanes<kScaleBlock / 8>(amax_of(values), Max{});
  if (col >= out.cols) return;
  const FloatScale scale = float_scale(out.encoding, __uint_as_float(amax));
  *reinterpret_cast<uint2*>(out.bytes + row * out.cols + col) = pack_fp8(Format::E4m3, values, scale.multiplier);
  if (col % kScaleBlock != 0) return;
  static_cast<float*>(out.scales)[float_scale_index(Scaling::Block, row, col, out.rows, out.cols)] = scale.scale;
}

/// The whole block calls it, with zeros past the row's end. Returns the thread's amax, for `publish_amax`.
template <typename T, int Vecs>
__device__ __forceinline__ uint32_t write_wide_row(const RowOut& out, int64_t row, Vec (&values)[Vecs]) {
  uint32_t amax = 0;
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    const int col = column_of<Vecs>(i);
    if (out.wide != nullptr && col < out.cols) store(static_cast<T*>(out.wide) + row * out.cols + col, values[i]);
    values[i] = rounded<T>(values[i]);
    amax = max(amax, amax_of(values[i]));
  }
  return amax;
}

/// `write_wide_row` and the rest of `out`, for a block that has only this row.
template <typename T, int Vecs>
__device__ __forceinline__ void finish_row(const RowOut& out, int64_t row, Vec (&values)[Vecs]) {
  const uint32_t amax = write_wide_row<T>(out, row, values);
  if (out.amax != nullptr) publish_amax(out.amax, amax);
  if (out.bytes == nullptr) return;
  if (out.encoding.scaling != Scaling::Row) {
#pragma unroll
    for (int i = 0; i < Vecs; ++i) {
      const int col = column_of<Vecs>(i);
      if (out.encoding.scaling == Scaling::Block) {
        store_block(values[i], out, row, col);
      } else if (is_widened_mx(out.encoding)) {
        store_widened_mx(values[i], out.encoding.rule, reinterpret_cast<Bf16*>(out.bytes) + row * out.cols, col,
                         col < out.cols);
      } else {
        store_mx(values[i], out.encoding.rule, out.bytes, out.scales, row, col, out.cols, col < out.cols);
      }
    }
    return;
  }
  const FloatScale scale = float_scale(out.encoding, __uint_as_float(reduce_block(amax, Max{})));
  if (threadIdx.x == 0) static_cast<float*>(out.scales)[row] = scale.scale;
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    const int col = column_of<Vecs>(i);
    if (col >= out.cols) continue;
    *reinterpret_cast<uint2*>(out.bytes + row * out.cols + col) =
        pack_bytes(out.encoding.format, values[i], scale.multiplier);
  }
}

__device__ __forceinline__ float row_scale(const Product& product, int64_t row) {
  return product.row_scales != nullptr ? product.row_scales[row] : 1.0F;
}

}  // namespace rlbits::kernels::cuda

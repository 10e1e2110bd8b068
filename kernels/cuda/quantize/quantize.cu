// Quantisation of activations, gradients and the trainer's weights, and the way back for emulation. All are bound by
// memory bandwidth.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/quantize/patch.cuh"
#include "kernels/cuda/quantize/row_out.cuh"

namespace rlbits::kernels::cuda {
namespace {

template <typename T>
__global__ void __launch_bounds__(256) amax_kernel(const T* values, int64_t vecs, uint32_t* amax) {
  uint32_t largest = 0;
#pragma unroll 4
  for (int64_t i = blockIdx.x * 256 + threadIdx.x; i < vecs; i += gridDim.x * 256) {
    largest = max(largest, amax_of(load(values + 8 * i)));
  }
  publish_amax(amax, largest);
}

template <typename T, int Vecs>
__global__ void __launch_bounds__(1024) quantize_rows_kernel(const T* wide, RowOut out) {
  release_dependents();
  wait_for_producers();
  Vec values[Vecs] = {};
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    const int col = column_of<Vecs>(i);
    if (col < out.cols) values[i] = load(wide + int64_t{blockIdx.x} * out.cols + col);
  }
  finish_row<T>(out, blockIdx.x, values);
}

template <typename T>
__global__ void __launch_bounds__(kPatchThreads) tensor_tiles_kernel(QuantizedOutput output) {
  const Patch<T> patch(output.wide, blockIdx.x);
  write_tensor_tile(patch, output, *output.amax);
}

template <typename T>
__global__ void __launch_bounds__(kPatchThreads) mx_tiles_kernel(const __grid_constant__ QuantizedOutput output) {
  write_mx_tile(Patch<T>(output.wide, blockIdx.x), output);
}

__global__ void __launch_bounds__(256) dequantize_kernel(Operand from, Bf16* to, bool interleaves) {
  release_dependents();
  wait_for_producers();
  const int64_t row = blockIdx.x;
  const int col = column_of<1>(0);
  if (col >= from.cols) return;
  const uint2 bytes = *reinterpret_cast<const uint2*>(static_cast<const uint8_t*>(from.data) + row * from.cols + col);
  float scale = 1;
  if (from.encoding.scaling == Scaling::Mx) {
    scale = decode_e8m0(static_cast<const uint8_t*>(from.scales)[mx_scale_index(row, col / kMxBlock, from.cols)]);
  }
  Vec values;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const auto pair = static_cast<uint16_t>((i < 4 ? bytes.x : bytes.y) >> (i % 4 * 8));
    const float2 wide =
        __half22float2(from.encoding.format == Format::E4m3 ? __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3)
                                                            : __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E5M2));
    values[i] = wide.x * scale;
    values[i + 1] = wide.y * scale;
  }
  if (!interleaves) return store(to + row * from.cols + col, values);
  Bf16* half = to + row * from.cols + widened_mx_column(col);
  store(half, Floats<4>{values[0], values[1], values[4], values[5]});
  store(half + 8, Floats<4>{values[2], values[3], values[6], values[7]});
}

/// Whether a kernel that holds a row, and nothing else, can fill the whole output.
bool fits_row_kernel(const QuantizedOutput& output) {
  const Scaling scaling = output.rowwise.encoding.scaling;
  const bool known = scaling == Scaling::Mx || scaling == Scaling::Block ||
                     (scaling == Scaling::Row && output.wide.cols <= kLongestRow);
  return output.rowwise.quantized() && known && !four_bit(output.rowwise.encoding.format) && !output.columnwise;
}

}  // namespace

void CudaBackend::find_amax(const Tensor& tensor, float* amax) {
  zero(amax, sizeof(float));
  const int64_t vecs = tensor.elements() / 8;
  const unsigned blocks = std::min(blocks_for(vecs, 4 * 256), 8U * context_.multiprocessors);
  with_type(tensor.format, [&]<typename T>(T) {
    launch(context_, "finding an amax", amax_kernel<T>, {blocks, 256}, tensor.as<const T>(), vecs,
           reinterpret_cast<uint32_t*>(amax));
  });
}

RowOut CudaBackend::open_output(const QuantizedOutput& output, bool keep_wide) {
  RowOut out{.rows = static_cast<int>(output.wide.rows),
             .cols = static_cast<int>(output.wide.cols),
             .wide = output.wide.data,
             .encoding = output.rowwise.encoding};
  if (fits_row_kernel(output) && !keep_wide) {
    out.wide = nullptr;
    out.bytes = static_cast<uint8_t*>(output.rowwise.data);
    out.scales = output.rowwise.scales;
  } else if (output.rowwise.encoding.scales().needs_amax()) {
    out.amax = scalars_.get<uint32_t>(1);
    zero(out.amax, sizeof(uint32_t));
  }
  return out;
}

void CudaBackend::close_output(QuantizedOutput output, const RowOut& out) {
  output.amax = reinterpret_cast<const float*>(out.amax);
  if (out.bytes == nullptr) quantize(output);
}

void CudaBackend::quantize(const QuantizedOutput& output) {
  if (!output.rowwise.quantized()) return;
  const Tensor& wide = output.wide;
  if (fits_row_kernel(output)) {
    const RowOut out = open_output(output, false);
    const RowGrid shape = row_grid(wide.rows, wide.cols, out.needs_whole_rows());
    return with_row_type(wide.format, shape.vecs, [&]<typename T, typename V>(T, V) {
      launch(context_, "quantising rows", quantize_rows_kernel<T, V::value>, shape.grid, wide.as<const T>(), out);
    });
  }
  const Scaling scaling = output.rowwise.encoding.scaling;
  if (output.columnwise && wide.rows % 8 != 0)
    throw CudaError("quantising down the columns needs a multiple of 8 rows");
  if (scaled_groupwise(scaling)) return quantize_groupwise(output);
  QuantizedOutput known = output;
  if (scale_spec(scaling).needs_amax() && output.amax == nullptr) {
    known.amax = scalars_.get<float>(1);
    find_amax(wide, scalars_.get<float>(1));
  }
  if (four_bit(output.rowwise.encoding.format)) return quantize_four_bit(known);
  with_type(wide.format, [&]<typename T>(T) {
    launch(context_, "quantising tiles", scaling == Scaling::Mx ? mx_tiles_kernel<T> : tensor_tiles_kernel<T>,
           tile_grid(wide.rows, wide.cols), known);
  });
}

Operand CudaBackend::dequantize(const Operand& operand, Scratch& scratch, bool interleaves) {
  Bf16* wide = scratch.get<Bf16>(operand.rows * operand.cols);
  const unsigned parts = blocks_for(operand.cols / 8, 256);
  const Grid grid{dim3(static_cast<unsigned>(operand.rows), parts), 32 * blocks_for(operand.cols / 8, 32 * parts), 0,
                  interleaves && starts_early(operand.rows)};
  launch(context_, "dequantising", dequantize_kernel, grid, operand, wide, interleaves);
  return {wide, nullptr, {Format::Bf16}, operand.rows, operand.cols};
}

}  // namespace rlbits::kernels::cuda

// Quantisation with an f32 scale for each row, block of 128 or tile of 128 by 128. Bound by memory bandwidth.
//
// Blocks and tiles take one pass, which writes both axes. Rows alone take one too, since a row waits in
// registers. Rows with columns take two: a column's amax is known only once the whole tensor has been read.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/quantize/patch.cuh"
#include "kernels/cuda/quantize/row_out.cuh"
#include "kernels/experts/kernels.hpp"

namespace rlbits::kernels::cuda {
namespace {

/// Each thread has all its loads in flight at once, and holds them until the row's amax is known.
template <typename T, int Vecs>
__global__ void __launch_bounds__(1024) whole_rows_kernel(const T* wide, Operand to) {
  const T* row = wide + blockIdx.x * to.cols;
  Stored<T, 8> values[Vecs] = {};
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    if (column_of<Vecs>(i) < to.cols) values[i] = fetch(row + column_of<Vecs>(i));
  }
  uint32_t amax = 0;
#pragma unroll
  for (int i = 0; i < Vecs; ++i) amax = max(amax, amax_of(values[i].widen()));
  const FloatScale scale = float_scale(to.encoding, __uint_as_float(reduce_block(amax, Max{})));
  auto* bytes = static_cast<uint2*>(to.data) + blockIdx.x * to.cols / 8;
#pragma unroll
  for (int i = 0; i < Vecs; ++i) {
    if (column_of<Vecs>(i) < to.cols)
      bytes[column_of<Vecs>(i) / 8] = pack_bytes(to.encoding.format, values[i].widen(), scale.multiplier);
  }
  if (threadIdx.x == 0) static_cast<float*>(to.scales)[blockIdx.x] = scale.scale;
}

/// A reshard's tiles, which need no line's amax and no transpose. Half a warp takes a row, so every access is whole
/// lines.
template <typename T>
__global__ void __launch_bounds__(kPatchThreads) whole_tiles_kernel(const T* wide, Operand to) {
  constexpr int kRowsAtOnce = kPatchThreads / (kScaleBlock / 8);
  constexpr int kTurns = kScaleBlock / kRowsAtOnce;
  const int top = blockIdx.y * kScaleBlock + threadIdx.x / (kScaleBlock / 8);
  const int col = blockIdx.x * kScaleBlock + threadIdx.x % (kScaleBlock / 8) * 8;
  Stored<T, 8> values[kTurns] = {};
#pragma unroll
  for (int i = 0; i < kTurns; ++i) {
    const int row = top + i * kRowsAtOnce;
    if (row < to.rows && col < to.cols) values[i] = fetch(wide + row * to.cols + col);
  }
  uint32_t amax = 0;
#pragma unroll
  for (int i = 0; i < kTurns; ++i) amax = max(amax, amax_of(values[i].widen()));
  const FloatScale scale = float_scale(to.encoding, __uint_as_float(reduce_block(amax, Max{})));
#pragma unroll
  for (int i = 0; i < kTurns; ++i) {
    const int row = top + i * kRowsAtOnce;
    if (row >= to.rows || col >= to.cols) continue;
    static_cast<uint2*>(to.data)[(row * to.cols + col) / 8] =
        pack_fp8(Format::E4m3, values[i].widen(), scale.multiplier);
  }
  if (threadIdx.x != 0) return;
  static_cast<float*>(to.scales)[float_scale_index(Scaling::Tile, top, col, to.rows, to.cols)] = scale.scale;
}

/// Gathers each row's amax, and after them each column's.
template <typename T>
__global__ void __launch_bounds__(kPatchThreads) line_amax_kernel(Tensor wide, uint32_t* line_amax) {
  const Patch<T> patch(wide, blockIdx.x);
  const OwnLine line(patch);
  const uint32_t amax = own_line_amax(patch);
  if (line.index < (line.down ? wide.cols : wide.rows))
    atomicMax(line_amax + (line.down ? wide.rows : 0) + line.index, amax);
}

/// Scaling by row reads `line_amax`.
template <typename T, bool Integers>
__global__ void __launch_bounds__(kPatchThreads)
    groupwise_tiles_kernel(const __grid_constant__ QuantizedOutput output, const uint32_t* line_amax) {
  const Tensor& wide = output.wide;
  const Patch<T> patch(wide, blockIdx.x);
  const OwnLine line(patch);
  uint32_t amax = 0;
  if (line_amax == nullptr) {
    amax = own_line_amax(patch);
  } else if (line.index < (line.down ? wide.cols : wide.rows)) {
    amax = line_amax[(line.down ? wide.rows : 0) + line.index];
  }
  if (output.rowwise.encoding.scaling == Scaling::Tile) amax = reduce_block(amax, Max{});
  write_groupwise_tile<Integers>(patch, output, amax);
}

/// Adds a matrix to a run of like ones that lie at uniform strides, as a layer's experts do, if it continues that run.
bool extend_run(ExpertWeights& run, const Conversion& job) {
  const QuantizedOutput& first = run.first;
  const auto apart = [](const void* from, const void* to) {
    return static_cast<const char*>(to) - static_cast<const char*>(from);
  };
  const int64_t wide = apart(first.wide.data, job.source.data);
  const ExpertStride target{apart(first.rowwise.data, job.target.data), apart(first.rowwise.scales, job.target.scales)};
  if (job.source.rows != first.wide.rows || job.source.cols != first.wide.cols ||
      job.target.encoding != first.rowwise.encoding)
    return false;
  if (run.count == 1) {
    run.wide_stride = wide;
    run.rowwise_stride = target;
  }
  const bool continues = wide == run.count * run.wide_stride && target.data == run.count * run.rowwise_stride.data &&
                         target.scales == run.count * run.rowwise_stride.scales;
  run.count += continues ? 1 : 0;
  return continues;
}

}  // namespace

uint32_t* CudaBackend::zeroed_line_amax(const Tensor& wide) {
  uint32_t* line_amax = partials_.get<uint32_t>(wide.rows + wide.cols);
  zero(line_amax, (wide.rows + wide.cols) * int64_t{sizeof(uint32_t)});
  return line_amax;
}

void CudaBackend::quantize_groupwise(const QuantizedOutput& output, const uint32_t* line_amax) {
  const Tensor& wide = output.wide;
  if (wide.cols % 8 != 0) throw CudaError("a quantised tensor needs rows of a multiple of 8");
  const bool by_row = output.rowwise.encoding.scaling == Scaling::Row;
  const Grid tiles = tile_grid(wide.rows, wide.cols);
  with_type(wide.format, [&]<typename T>(T) {
    if (by_row && !output.columnwise && wide.cols <= kLongestRow) {
      // Many loads a thread keep memory busy through the reduction, and few rows need many threads.
      const int vecs = starts_early(wide.rows) && wide.cols <= 8192 ? 1 : 4;
      const Grid rows{static_cast<unsigned>(wide.rows), 32 * blocks_for(wide.cols / 8, 32 * vecs)};
      return launch(context_, "quantising whole rows", vecs == 1 ? whole_rows_kernel<T, 1> : whole_rows_kernel<T, 4>,
                    rows, wide.as<const T>(), output.rowwise);
    }
    if (output.rowwise.encoding == Encoding{Format::E4m3, Scaling::Tile} && !output.columnwise) {
      return launch(context_, "quantising whole tiles", whole_tiles_kernel<T>, tiles, wide.as<const T>(),
                    output.rowwise);
    }
    if (by_row && line_amax == nullptr) {
      uint32_t* found = zeroed_line_amax(wide);
      launch(context_, "finding each line's amax", line_amax_kernel<T>, tiles, wide, found);
      line_amax = found;
    }
    launch(context_, "quantising tiles groupwise",
           output.rowwise.encoding.format == Format::I8 ? groupwise_tiles_kernel<T, true>
                                                        : groupwise_tiles_kernel<T, false>,
           tiles, output, line_amax);
  });
}

Launch CudaBackend::plan_groupwise_conversion(std::span<const Conversion> table) {
  std::vector<ExpertWeights> runs;
  std::vector<Conversion> others;
  for (const Conversion& job : table) {
    if (!scaled_groupwise(job.target.encoding.scaling)) {
      others.push_back(job);
    } else if (runs.empty() || !extend_run(runs.back(), job)) {
      runs.push_back({.first = {job.source, job.target}, .count = 1});
    }
  }
  return [this, runs, rest = others.empty() ? Launch() : plan_conversion(others)] {
    for (const ExpertWeights& run : runs) {
      if (run.count > 2) {  // any two lie at some stride
        experts().quantize(run);
      } else {
        for (int i = 0; i < run.count; ++i) quantize_groupwise(run[i]);
      }
    }
    if (rest) rest();
  };
}

}  // namespace rlbits::kernels::cuda

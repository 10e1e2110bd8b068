// Quantisation into the 4-bit formats: of one operand, or in one launch of a reshard's whole table.
//
// A thread takes a run of 32 elements, which is 16 bytes of codes and whole blocks, or a quarter of INT4's longer one.
// The runs cover the scales' padding too, and leave it zero. Bound by memory bandwidth, as long as an element takes
// no more than about 25 instructions.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/runtime/vector.cuh"
#include "kernels/formats/four_bit.hpp"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kPackThreads = 256;
constexpr int kRunCols = kInterleavedCols;

struct PackJob {
  Conversion conversion;
  bool down_columns;  ///< the target's rows are the source's columns
  unsigned row_runs;
  unsigned runs;
  unsigned first_block;
};

/// Zeros past the edges.
template <typename T>
__device__ __forceinline__ void load_run(const PackJob& job, int64_t row, int col, Vec (&run)[4]) {
  const Operand& target = job.conversion.target;
  const T* source = static_cast<const T*>(job.conversion.source.data);
  if (!job.down_columns && row < target.rows &&
      col + kRunCols <= target.cols) {  // with all its loads in flight at once
#pragma unroll
    for (int i = 0; i < 4; ++i) run[i] = load(source + row * target.cols + col + 8 * i);
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int64_t first = col + 8 * i;
    run[i] = {};
    if (row >= target.rows || first >= target.cols) continue;
    if (!job.down_columns) run[i] = load(source + row * target.cols + first);
#pragma unroll
    for (int j = 0; j < 8 && job.down_columns; ++j)
      run[i][j] = static_cast<float>(source[(first + j) * target.rows + row]);
  }
}

/// `encode_nibble` without its special cases, in a third of the instructions. They are mostly FMAs, since integer and
/// comparing instructions run at half their rate.
template <Format F, bool PowerOfTwo>
class QuickEncoder {
 public:
  QuickEncoder() = default;
  __device__ __forceinline__ QuickEncoder(float divisor, bool full_range)
      : divisor_(F == Format::I4 ? divisor : 2 * divisor),
        reciprocal_(1 / divisor_),
        least_(full_range ? -8.0F : -7.0F) {}

  /// Whether nothing can overflow, or underflow where it matters, in a block with that `amax`.
  [[nodiscard]] __device__ __forceinline__ bool applies(uint32_t amax) const {
    return divisor_ > 0x1p-60F && divisor_ < 0x1p60F && __uint_as_float(amax) < 0x1p60F;
  }

  /// Shifts the value's code into `word` from below.
  __device__ __forceinline__ uint32_t append(uint32_t word, float value) const {
    // As a division would round it. The correction also turns -0 into 0, as NVFP4 wants.
    const float guess = value * reciprocal_;
    const float quotient = PowerOfTwo ? guess : fmaf(fmaf(-divisor_, guess, value), reciprocal_, guess);
    // A subnormal result is rounded to a count of kStep, and that count is its bits.
    constexpr float kStep = 0x1p-149F;
    if constexpr (F == Format::I4) {
      const float rounded = __uint_as_float(pack_pair<Bf16>(0, quotient));
      return word * 16 + __float_as_uint(fmaf(fminf(fmaxf(rounded, least_), 7), kStep, 8 * kStep));
    } else {
      // The code is the least of three lines in the magnitude, of which `quotient` is half.
      const auto line = [&](float slope, float offset) {
        return __float_as_uint(fmaf(fabsf(quotient), slope * kStep, offset * kStep));
      };
      const uint32_t magnitude = min(min(line(4, 0), line(2, 2)), min(line(1, 4), 7U));
      return __funnelshift_l(__float_as_uint(quotient), word, 1) * 8 + magnitude;
    }
  }

 private:
  float divisor_;
  float reciprocal_;
  float least_;
};

/// A block's scale as it is stored, and its value.
struct BlockScale {
  uint16_t stored;
  float value;

  /// As `encode_block_scale` and `decode_block_scale`. NVFP4 has the most blocks, so it uses the card's conversions.
  __device__ __forceinline__ BlockScale(const Encoding& encoding, uint32_t amax, float outer) {
    if (encoding.scales().second_level) {
      const float scale = __uint_as_float(amax) / (format_info(Format::E2m1).largest * outer);
      stored = __nv_cvt_float_to_fp8(scale == 0 ? 1 : (scale < 0x1p-9F ? 0x1p-9F : scale), __NV_SATFINITE, __NV_E4M3);
      value = __half2float(__nv_cvt_fp8_to_halfraw(static_cast<uint8_t>(stored), __NV_E4M3));
    } else {
      stored = encode_block_scale(encoding, amax, outer);
      value = decode_block_scale(encoding.scales().format, stored);
    }
  }
};

/// Out of line, since it is rare.
__device__ __noinline__ uint32_t encode_any_nibble(Encoding encoding, float value, float block_scale, float outer) {
  return encode_nibble(encoding, value, block_scale, outer);
}

/// Puts a run's interleaved codes back in their plain order.
__device__ __forceinline__ void deinterleave(uint32_t (&words)[4]) {
  uint32_t run[4] = {};
#pragma unroll
  for (int col = 0; col < kRunCols; ++col) {
    const auto nibble = static_cast<int>(nibble_index(true, col));
    run[col / 8] |= (words[nibble / 8] >> (nibble % 8 * 4) & 15U) << (col % 8 * 4);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = run[i];
}

/// Takes its job from the table where there is one, and else does the one that it is given.
template <Format F, Scaling S>
__global__ void __launch_bounds__(kPackThreads, 4)
    pack_kernel(const PackJob* table, const uint16_t* block_jobs, PackJob job) {
  constexpr ScaleSpec kSpec = scale_spec(S);
  constexpr int kBlockVecs = kSpec.block_cols < kRunCols ? kSpec.block_cols / 8 : 4;
  constexpr int kBlockLanes = ceil_div(kSpec.block_cols, kRunCols);
  // As a conditional expression over a __grid_constant__, nvcc 13.0 takes the source from the parameter either way.
  if (table != nullptr) job = table[block_jobs[blockIdx.x]];
  const Operand& target = job.conversion.target;
  const Encoding encoding{
      .format = F, .scaling = S, .rule = target.encoding.rule, .full_range = target.encoding.full_range};
  const unsigned index = (blockIdx.x - job.first_block) * kPackThreads + threadIdx.x;
  const int64_t row = index / job.row_runs;
  const int col = static_cast<int>(index % job.row_runs) * kRunCols;
  __builtin_assume(col >= 0 && target.rows >= 0);

  Vec run[4];
  if (job.conversion.source.format == Format::Bf16) {
    load_run<Bf16>(job, row, col, run);
  } else if (job.conversion.source.format == Format::F16) {
    load_run<F16>(job, row, col, run);
  } else {
    load_run<float>(job, row, col, run);
  }
  const float outer = tensor_scale(encoding, kSpec.second_level ? *job.conversion.amax : 0);
  if (kSpec.second_level && index == 0) store(tensor_scale_of(target), Floats<4>{outer, 0, 0, 0});

  constexpr int kBlocks = 4 / kBlockVecs;
  float scales[kBlocks];
  QuickEncoder<F, kSpec.microscaled()> quick[kBlocks];
  bool all_quick = true;
  uint32_t stored = 0;  // the scales of a run's blocks are neighbours in every layout
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    uint32_t amax = 0;
#pragma unroll
    for (int i = 0; i < kBlockVecs; ++i) amax = max(amax, amax_of(run[block * kBlockVecs + i]));
    const BlockScale scale(encoding, reduce_lanes<kBlockLanes>(amax, Max{}), outer);
    if (row < target.rows && col + 8 * kBlockVecs * block < target.cols) stored |= scale.stored << (8 * block);
    scales[block] = scale.value;
    quick[block] = {scales[block] * outer, encoding.full_range};
    all_quick = all_quick && quick[block].applies(amax);
  }
  if (index < job.runs && col % kSpec.block_cols == 0) {
    using Scales = std::conditional_t<kBlocks * kSpec.scale_size() == 1, uint8_t, uint16_t>;
    static_cast<Scales*>(target.scales)[scale_index(kSpec, row, col, target.rows, target.cols) >> (kBlocks - 1)] =
        stored;
  }
  if (row >= target.rows || col >= target.cols) return;

  uint32_t words[4] = {};
  const auto encode_run = [&](const auto& append) {
#pragma unroll
    for (int nibble = kRunCols - 1; nibble >= 0; --nibble) {
      const int i = kSpec.step_major ? nibble % 4 * 8 + nibble / 4 : nibble;  // the inverse of `nibble_index`
      words[nibble / 8] = append(words[nibble / 8], run[i / 8][i % 8], i / 8 / kBlockVecs);
    }
  };
  if (all_quick) {
    encode_run([&](uint32_t word, float value, int block) { return quick[block].append(word, value); });
  } else {
    encode_run([&](uint32_t word, float value, int block) {
      return word * 16 + encode_any_nibble(encoding, value, scales[block], outer);
    });
  }

  uint32_t* to = static_cast<uint32_t*>(target.data) + (row * target.cols + col) / 8;
  if (target.cols % kRunCols == 0) {
    *reinterpret_cast<uint4*>(to) = {words[0], words[1], words[2], words[3]};
    return;
  }
  if (kSpec.step_major) deinterleave(words);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (col + 8 * i < target.cols) to[i] = words[i];
  }
}

auto pack_kernel_of(Scaling scaling) {
  if (scaling == Scaling::Nv) return pack_kernel<Format::E2m1, Scaling::Nv>;
  if (scaling == Scaling::Mx) return pack_kernel<Format::E2m1, Scaling::Mx>;
  if (scaling == Scaling::NvSteps) return pack_kernel<Format::E2m1, Scaling::NvSteps>;
  if (scaling == Scaling::MxSteps) return pack_kernel<Format::E2m1, Scaling::MxSteps>;
  if (scaling == Scaling::Group32Steps) return pack_kernel<Format::I4, Scaling::Group32Steps>;
  return pack_kernel<Format::I4, Scaling::Group128Steps>;
}

PackJob pack_job(const Conversion& conversion, bool down_columns, size_t first_block) {
  const Operand& target = conversion.target;
  const ScaleSpec spec = target.encoding.scales();
  const int64_t cols = round_up(target.cols, spec.step_major ? kStepCols : 4 * spec.block_cols);
  const int64_t scales = block_scale_bytes(target.encoding.scaling, target.rows, target.cols) / spec.scale_size();
  const int64_t runs = scales * spec.block_cols / kRunCols;
  if (target.cols % 8 != 0 || runs > INT32_MAX)
    throw CudaError("a 4-bit tensor needs rows of a multiple of 8, and under 2^36 elements");
  return {conversion, down_columns, static_cast<unsigned>(cols / kRunCols), static_cast<unsigned>(runs),
          static_cast<unsigned>(first_block)};
}

}  // namespace

void CudaBackend::quantize_four_bit(const QuantizedOutput& output) {
  for (const bool down_columns : {false, true}) {
    const Operand& target = down_columns ? output.columnwise : output.rowwise;
    if (!target.quantized()) continue;
    const PackJob job = pack_job({output.wide, output.amax, target}, down_columns, 0);
    launch(context_, "quantising to 4 bits", pack_kernel_of(target.encoding.scaling),
           {blocks_for(job.runs, kPackThreads), kPackThreads}, nullptr, nullptr, job);
  }
}

Launch CudaBackend::plan_four_bit_conversion(std::span<const Conversion> table) {
  const Scaling scaling = std::ranges::find_if(table, [](const Conversion& job) {
                            return four_bit(job.target.encoding.format);
                          })->target.encoding.scaling;
  std::vector<PackJob> jobs;
  std::vector<uint16_t> block_jobs;
  std::vector<Conversion> others;
  for (const Conversion& job : table) {
    if (four_bit(job.target.encoding.format) && job.target.encoding.scaling == scaling) {
      jobs.push_back(pack_job(job, false, block_jobs.size()));
      block_jobs.insert(block_jobs.end(), blocks_for(jobs.back().runs, kPackThreads),
                        static_cast<uint16_t>(jobs.size() - 1));
    } else {
      others.push_back(job);
    }
  }
  return [this, kernel = pack_kernel_of(scaling), device_jobs = std::make_shared<Array<PackJob>>(*this, jobs),
          device_blocks = std::make_shared<Array<uint16_t>>(*this, block_jobs),
          rest = others.empty() ? Launch() : plan_conversion(others)] {
    launch(context_, "packing weights", kernel, {static_cast<unsigned>(device_blocks->size()), kPackThreads},
           device_jobs->data(), device_blocks->data(), PackJob{});
    if (rest) rest();
  };
}

}  // namespace rlbits::kernels::cuda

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

/// `encode_nibble` without its special cases, in a third of the instructions.
template <Format F, bool KeepsNegativeZero>
class QuickEncoder {
 public:
  __device__ __forceinline__ QuickEncoder(float divisor, bool full_range)
      : divisor_(divisor), reciprocal_(1 / divisor), least_(full_range ? -8.0F : -7.0F) {}

  /// Whether nothing can overflow, or underflow where it matters, in a block with that `amax`.
  [[nodiscard]] __device__ __forceinline__ bool applies(uint32_t amax) const {
    return divisor_ > 0x1p-60F && divisor_ < 0x1p60F && __uint_as_float(amax) < 0x1p60F;
  }

  /// Adding a power of two rounds a value to a step of its choice, and leaves the count of steps in the last bits.
  __device__ __forceinline__ uint32_t operator()(float value) const {
    const float guess = value * reciprocal_;
    const float quotient = fmaf(fmaf(-divisor_, guess, value), reciprocal_, guess);  // as a division would round it
    if constexpr (F == Format::I4) {
      const float rounded = __uint_as_float(pack_pair<Bf16>(0, quotient));
      return __float_as_uint(fminf(fmaxf(rounded, least_), 7) + (0x1p23F + 8)) & 15U;
    } else {
      const float magnitude = fminf(fabsf(quotient), 6);
      const uint32_t binade = __float_as_uint(fmaxf(magnitude, 1)) & kInfinityBits;
      const uint32_t steps = __float_as_uint(fmaf(__uint_as_float(binade), 0x1p22F, magnitude));
      const uint32_t sign = __float_as_uint(KeepsNegativeZero ? value : value + 0.0F) >> 28 & 8U;
      return ((steps + (binade >> 22) + 2) & 7U) | sign;
    }
  }

 private:
  float divisor_;
  float reciprocal_;
  float least_;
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
__global__ void __launch_bounds__(kPackThreads)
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

  uint32_t words[4] = {};
#pragma unroll
  for (int first = 0; first < 4; first += kBlockVecs) {
    uint32_t amax = 0;
#pragma unroll
    for (int i = first; i < first + kBlockVecs; ++i) amax = max(amax, amax_of(run[i]));
    const uint16_t stored = encode_block_scale(encoding, reduce_lanes<kBlockLanes>(amax, Max{}), outer);
    const int start = col + 8 * first;
    if (index < job.runs && start % kSpec.block_cols == 0) {
      using Scale = std::conditional_t<kSpec.scale_size() == 1, uint8_t, uint16_t>;
      static_cast<Scale*>(target.scales)[scale_index(kSpec, row, start, target.rows, target.cols)] =
          row < target.rows && start < target.cols ? stored : 0;
    }
    const float scale = decode_block_scale(kSpec.format, stored);
    const auto encode_block = [&](const auto& encode) {
#pragma unroll
      for (int i = 8 * first; i < 8 * (first + kBlockVecs); ++i) {
        const auto nibble = static_cast<int>(nibble_index(kSpec.step_major, i));
        words[nibble / 8] += encode(run[i / 8][i % 8]) << (nibble % 8 * 4);
      }
    };
    if (row >= target.rows || start >= target.cols) continue;
    if (const QuickEncoder<F, !kSpec.second_level> quick(scale * outer, encoding.full_range); quick.applies(amax)) {
      encode_block(quick);
    } else {
      encode_block([&](float value) { return encode_any_nibble(encoding, value, scale, outer); });
    }
  }

  if (row >= target.rows || col >= target.cols) return;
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

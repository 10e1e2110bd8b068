// The CUDA back end. Each operation is defined beside its kernel.
#pragma once

#include "kernels/cuda/runtime/context.hpp"
#include "kernels/devices.hpp"

namespace rlbits::kernels::cuda {

class CudnnAttention;
class MatmulPlans;
class Nvml;
struct RowOut;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options);
  ~CudaBackend() override;

  [[nodiscard]] DeviceInfo info() const override;
  [[nodiscard]] std::map<std::string, double> sensors() const override;
  [[nodiscard]] std::optional<double> energy_joules() const override;
  void begin_range(const std::string& name) override;
  void end_range() noexcept override;
  [[nodiscard]] Execution execution(const Encoding& encoding, bool generation) const override;
  [[nodiscard]] const Context& context() const { return context_; }

  void release(void* memory) noexcept override;
  void upload(void* device, const void* host, int64_t bytes) override;
  void download(void* host, const void* device, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void zero(void* device, int64_t bytes) override;
  void synchronize() override;
  void autotune(const Launch& step) override;
  Launch capture(const Launch& work) override;
  std::vector<double> time_each(std::span<const Launch> parts) override;

  void fill_random(const Tensor& out, uint64_t key, float mean, float deviation) override;
  void find_amax(const Tensor& tensor, float* amax) override;
  void quantize(const QuantizedOutput& output) override;
  void widen(const Operand& from, const Tensor& to) override;
  Launch plan_conversion(std::span<const Conversion> table) override;
  void find_block_scales(const Conversion& job) override;
  void apply_scales(const Conversion& job) override;
  MatmulResult matmul(const MatmulArgs& args) override;

  void gather_rows(const GatherArgs& args) override;
  void scatter_add_rows(const ScatterAddArgs& args) override;
  void add_norm(const AddNormArgs& args) override;
  void norm_backward(const NormBackwardArgs& args) override;
  void swiglu(const SwigluArgs& args) override;
  void swiglu_backward(const SwigluBackwardArgs& args) override;
  void rope(const RopeArgs& args) override;
  void rope_backward(const RopeBackwardArgs& args) override;
  void attention(const AttentionArgs& args) override;
  void attention_backward(const AttentionBackwardArgs& args) override;
  void decode_attention(const DecodeAttentionArgs& args) override;
  void sample(const SampleArgs& args) override;
  void sample_nucleus(const SampleArgs& args, float top_p) override;
  void stop_rows(const StopArgs& args) override;
  void logprobs(const LogprobArgs& args) override;

  double sum_of_squares(const Tensor& tensor) override;
  void adamw(const AdamwArgs& args) override;

  std::unique_ptr<ControlKernels> open_control() override;
  ExpertKernels& experts() override;

  /// A kernel that produces whole rows fills as much of an output as it can; `close_output` does the rest.
  RowOut open_output(const QuantizedOutput& output, bool keep_wide);
  void close_output(QuantizedOutput output, const RowOut& out);

  /// The operand's multiplied values in BF16, which holds them exactly. `interleaves` orders each eight pairs of
  /// columns as the decode GEMM widens MX weights: the even ones, and then the odd.
  Operand dequantize(const Operand& operand, Scratch& scratch, bool interleaves = false);
  /// `quantize` for an encoding that is `scaled_groupwise`, by the kernels that suit many rows. Scales by row along
  /// both axes take a pass less where the producer has filled `line_amax`.
  void quantize_groupwise(const QuantizedOutput& output, const uint32_t* line_amax = nullptr);
  /// Room for the amax of each row, and then of each column.
  uint32_t* zeroed_line_amax(const Tensor& wide);

 private:
  void* allocate_zeroed(int64_t bytes) override;

  /// On the device, cuBLASLt's alpha and beta: alpha is the product of the tensor scales. Null where there are none.
  const float* sum_factors(const MatmulArgs& args);

  /// The paths of the recipes whose weights are `scaled_groupwise`.
  Launch plan_groupwise_conversion(std::span<const Conversion> table);
  [[nodiscard]] Execution groupwise_execution(const Encoding& encoding) const;
  MatmulResult groupwise_matmul(const MatmulArgs& args);
  /// Returns false, having done nothing, where cuBLASLt has no algorithm for the shape.
  bool multiply_natively(const MatmulArgs& args);
  /// Takes FP32 sums, or int32 ones that lack the operands' scales, to `args.out`.
  void finish_sums(const Tensor& sums, const MatmulArgs& args, bool integers);

  /// The paths of the 4-bit recipes. `output` comes with its amax, where it needs one.
  void quantize_four_bit(const QuantizedOutput& output);
  Launch plan_four_bit_conversion(std::span<const Conversion> table);
  [[nodiscard]] Execution four_bit_execution(const Encoding& encoding, bool generation) const;
  MatmulResult four_bit_matmul(const MatmulArgs& args);
  /// As `dequantize`. An operand that is wide already comes back as it is.
  Operand dequantize_four_bit(const Operand& operand, Scratch& scratch);

  bool takes_cudnn(const AttentionArgs& args);
  void zero_padding(const Tensor& tensor, const Packing& packing);

  CudaOptions options_;
  cudaDeviceProp properties_{};
  Handle<cudaStream_t, cudaStreamDestroy> stream_;
  Context context_;
  std::vector<Handle<cudaEvent_t, cudaEventDestroy>> marks_;  ///< of `time_each`
  Scratch scalars_{*this};
  Scratch partials_{*this};
  Scratch arrivals_{*this};  ///< counters that their kernels leave at zero
  Scratch wide_a_{*this};
  Scratch wide_b_{*this};
  Scratch sums_{*this};
  std::unique_ptr<ExpertKernels> experts_;
  std::unique_ptr<Nvml> nvml_;
  std::unique_ptr<MatmulPlans> plans_;
  std::unique_ptr<CudnnAttention> cudnn_;
  std::string cudnn_refusal_;  ///< why BF16 attention fell back to our own kernels, if it did
};

}  // namespace rlbits::kernels::cuda

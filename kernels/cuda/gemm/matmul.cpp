// Runs a matmul in its own format where the card or our own kernel can, and else emulates that exactly in BF16.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/gemm/persistent/persistent_gemm.hpp"
#include "kernels/cuda/gemm/tma_descriptor.hpp"
#include "kernels/cuda/gemm/tuner.hpp"
#include "kernels/formats/widened_mx.hpp"

namespace rlbits::kernels::cuda {

Execution CudaBackend::execution(const Encoding& encoding, bool generation) const {
  if (!encoding.scaled()) return Execution::Native;
  if (options_.emulate_fp8) return Execution::Emulated;
  if (four_bit(encoding.format)) return four_bit_execution(encoding, generation);
  if (scaled_groupwise(encoding.scaling)) return groupwise_execution(encoding);
  const bool mx = encoding.scaling == Scaling::Mx;
  if (mx ? kCublasScalesGroupwise && context_.capability >= 100 : context_.capability >= 89) return Execution::Native;
  return mx && generation && has_hopper_kernels(context_) ? Execution::Software : Execution::Emulated;
}

MatmulResult CudaBackend::matmul(const MatmulArgs& args) {
  const bool widened = is_widened_mx(args.a.encoding);
  MatmulResult result{{args.out},
                      precision_of(widened ? narrow_mx(args.a.encoding) : args.a.encoding, args.b.encoding),
                      execution(args.b.encoding, args.generation)};
  if (widened && result.execution != Execution::Software)
    throw CudaError("only our decode GEMM takes widened MX tokens");
  const bool decodes = args.generation && args.a.rows <= kDecodeRows;  // where the tuner chooses
  if (result.execution == Execution::Native && !decodes && swiglu_gemm(*this, as_one_group(args), args)) return result;
  const bool skinny = result.execution != Execution::Emulated && skinny_applies(context_, args);
  if (scaled_groupwise(args.b.encoding.scaling) && !skinny) return groupwise_matmul(args);
  if (four_bit(args.b.encoding.format) && !skinny) return four_bit_matmul(args);
  MatmulArgs launched = args;
  const float* factors = nullptr;
  if (result.execution == Execution::Emulated) {
    launched = {dequantize(args.a, wide_a_), dequantize(args.b, wide_b_), args.out, args.accumulate};
    factors = sum_factors(args);
  } else if (widened) {
    launched.a.encoding = {Format::Bf16};
  } else if (result.execution == Execution::Software && args.a.quantized()) {
    launched.a = dequantize(args.a, wide_a_, true);
  }
  const MatmulPlan& plan = plans_->run(launched, factors);
  const bool ours = plan.choice.is_ours();
  if (plan.fell_back_to_fp32) result.precision = precision_of({Format::F32}, {Format::F32});
  if (args.a.encoding.scaling == Scaling::Row && args.b.encoding.scaling == Scaling::Tensor && !ours)
    result.product.row_scales = static_cast<const float*>(args.a.scales);
  if (ours && skinny_activates(args)) {
    if (!skinny_quantizes(args, plan.choice.skinny)) quantize(args.activated);
  } else {
    follow_matmul(args, result.product);
  }
  return result;
}

}  // namespace rlbits::kernels::cuda

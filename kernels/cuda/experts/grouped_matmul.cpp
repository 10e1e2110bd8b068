// Chooses the kernel for each of the experts' matmuls. On Hopper that is the decode GEMM where experts have few rows,
// and else the persistent GEMM. What neither takes is emulated, and so gets no speed verdict.
#include "kernels/cuda/experts/experts.hpp"
#include "kernels/cuda/gemm/persistent/persistent_gemm.hpp"
#include "kernels/cuda/gemm/skinny_matmul.hpp"

namespace rlbits::kernels::cuda {
namespace {

/// Returns what the time is worth.
Execution run_grouped(const Context& context, const GroupedGemm& gemm, Execution wanted) {
  if (wanted == Execution::Native && persistent_gemm_applies(context, gemm)) {
    persistent_gemm(context, gemm);
    return wanted;
  }
  emulated_grouped_gemm(context, gemm);
  return Execution::Emulated;
}

}  // namespace

ExpertKernels& CudaBackend::experts() {
  if (!experts_) experts_ = std::make_unique<CudaExperts>(*this);
  return *experts_;
}

MatmulResult CudaExperts::grouped_matmul(const GroupedMatmulArgs& args) {
  const ExpertGroups& groups = args.groups;
  const Encoding& weights = args.b.first.encoding;
  MatmulResult result{{args.out}, precision_of(args.a.encoding, weights), backend_.execution(weights, args.generation)};
  MatmulArgs first{.a = args.a,
                   .b = args.b.first,
                   .out = args.out,
                   .fast_accumulation = args.fast_accumulation,
                   .generation = args.generation,
                   .activated = args.activated,
                   .keeps_out = args.keeps_out,
                   .gate_up = args.gate_up,
                   .gate_up_gradient = args.gate_up_gradient};
  const bool few = groups.pairs() <= int64_t{kWidestShared} * groups.experts;
  if (result.execution != Execution::Emulated && (few || skinny_has_no_rival(first)) &&
      skinny_applies(context_, first, args.b.stride)) {
    if (weights.scaling == Scaling::Mx) first.a = backend_.dequantize(args.a, tokens_, true);
    skinny_matmul(context_, first, args.b.stride, groups);
    if (skinny_activates(first)) {
      clear_spare(args.activated.wide, args.activated, groups);
      backend_.quantize(args.activated);
      return result;
    }
  } else {
    const GroupedGemm gemm{args.a, args.b.first, args.out, groups, args.b.stride};
    const QuantizedOutput& fused = args.gate_up ? args.gate_up_gradient : args.activated;
    if (result.execution == Execution::Native && fused.wide) {
      clear_spare(fused.wide, fused, groups);
      if (swiglu_gemm(backend_, gemm, first)) return result;
    }
    result.execution = run_grouped(context_, gemm, result.execution);
  }
  if (args.activated.wide) {
    clear_spare(args.out, args.activated, groups);
    backend_.swiglu({{args.out}, args.activated});
  }
  if (args.gate_up) {
    for (const Tensor& input : {args.out, args.gate_up}) clear_spare(input, args.gate_up_gradient, groups);
    backend_.swiglu_backward({args.out, args.gate_up, args.gate_up_gradient});
  }
  return result;
}

MatmulResult CudaExperts::grouped_weight_gradient(const GroupedWeightGradientArgs& args) {
  const GroupedGemm gemm{args.a, args.b, args.out, args.groups, {}, args.out_stride, true};
  return {{args.out},
          precision_of(args.a.encoding, args.b.encoding),
          run_grouped(context_, gemm, backend_.execution(args.b.encoding, false))};
}

}  // namespace rlbits::kernels::cuda

// Our own GEMM for many rows on Hopper, dense or grouped, in 16 bits and in FP8 with FP32 scales.
#pragma once

#include "kernels/cuda/gemm/grouped_gemm.hpp"

namespace rlbits::kernels::cuda {

class CudaBackend;

/// A dense matmul has no groups.
inline GroupedGemm as_one_group(const MatmulArgs& args) {
  return {.a = args.a, .b = args.b, .out = args.out, .adds = args.accumulate};
}

bool persistent_gemm_applies(const Context& context, const GroupedGemm& gemm);

/// Applies all scales, those by row too.
void persistent_gemm(const Context& context, const GroupedGemm& gemm);

/// The same, with the SwiGLU that `args` asks for, forward or backward, inside the kernel. Returns false, having done
/// nothing, where that doesn't apply or wouldn't pay.
bool swiglu_gemm(CudaBackend& backend, const GroupedGemm& gemm, const MatmulArgs& args);

}  // namespace rlbits::kernels::cuda

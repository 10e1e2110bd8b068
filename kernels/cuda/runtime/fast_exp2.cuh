// The exponential of our softmaxes.
#pragma once

namespace rlbits::kernels::cuda {

/// The library's form spends three more instructions on subnormals, which are too small to count in a softmax.
__device__ __forceinline__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace rlbits::kernels::cuda

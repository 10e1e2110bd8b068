// Our own GEMM for a decode step of many tokens on Hopper, in the recipes that the tensor cores take as they are.
#pragma once

#include "kernels/cuda/runtime/context.hpp"

namespace rlbits::kernels::cuda {

/// The tiles that a block takes in turn.
struct WideShape {
  int32_t rows = 0;     ///< of the weights
  int32_t variant = 0;  ///< of the kernel, which sets the most tokens and rows
  int32_t pairs = 0;    ///< whether two blocks, which take different tokens, share each fetch of weights
  int32_t splits = 0;   ///< of the summed axis, over the blocks of a cluster
  int32_t shares = 0;   ///< whether it leaves half of a multiprocessor to its neighbours

  bool operator==(const WideShape&) const = default;
};

/// The shapes worth timing, likeliest first. None where the kernel doesn't apply.
std::vector<WideShape> wide_shapes(const Context& context, const MatmulArgs& args);

/// Writes what `skinny_matmul` would.
void wide_matmul(const Context& context, const MatmulArgs& args, const WideShape& shape);

}  // namespace rlbits::kernels::cuda

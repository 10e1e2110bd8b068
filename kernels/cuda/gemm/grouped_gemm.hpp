// A GEMM for experts that have many rows each. Hopper's kernel for it is in persistent/.
#pragma once

#include "kernels/cuda/runtime/context.hpp"
#include "kernels/experts/operations.hpp"

namespace rlbits::kernels::cuda {

/// One product for each expert, in either of two forms. Forward and in the input gradient, the experts divide the rows
/// of `a` and `out`, and each has its own `b`. In the weight gradient they divide the sum, and each `adds` to its own
/// `out`.
struct GroupedGemm {
  Operand a;
  Operand b;  ///< the first expert's, where each has its own; so is `out`
  Tensor out;
  ExpertGroups groups;
  ExpertStride b_stride;
  int64_t out_stride = 0;  ///< in elements
  bool adds = false;
};

/// In any encoding and on any card, with the right numbers and no tensor cores.
void emulated_grouped_gemm(const Context& context, const GroupedGemm& gemm);

}  // namespace rlbits::kernels::cuda

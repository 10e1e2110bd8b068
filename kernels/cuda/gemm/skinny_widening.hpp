// The decode GEMM's tiles and kernels for weights that are widened in registers.
#pragma once

#include <array>

#include "kernels/cuda/gemm/skinny_pipeline.cuh"

namespace rlbits::kernels::cuda {

/// These kinds multiply at BF16's rate, so an empty part of a tile costs them time sooner than it does the others.
inline constexpr std::array kWideningTokens{8, 16, 32, 64, 96, 128, 160, 192, 256};

using SkinnyKernel = void (*)(CUtensorMap, CUtensorMap, SkinnyParams);

/// How a block divides its shared memory between the ring of weights and that of tokens.
struct WideningRings {
  int weight_stages = 0;
  int token_stages = 0;
  int chunk_bytes = 0;  ///< one stage of tokens
  int bytes = 0;

  WideningRings() = default;
  /// For `steps` steps with `weight_bytes` each, and `tile_tokens` tokens in a tile that is `tokens` wide.
  WideningRings(SkinnyKind kind, int tokens, int tile_tokens, int weight_bytes, int steps, int room);
};

SkinnyKernel widening_kernel(SkinnyKind kind, int tokens, bool grouped);

}  // namespace rlbits::kernels::cuda

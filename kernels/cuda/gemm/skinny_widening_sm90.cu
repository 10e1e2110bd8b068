// Instantiates the decode GEMM for weights that are widened in registers.
#include <algorithm>

#include "kernels/cuda/gemm/skinny_kernel_sm90.cuh"
#include "kernels/cuda/gemm/skinny_widening.hpp"

namespace rlbits::kernels::cuda {
namespace {

template <SkinnyKind Kind, size_t Index = 0>
SkinnyKernel widening_kernel_of(int tokens, bool grouped) {
  constexpr int kTokens = kWideningTokens[Index];
  if constexpr (kTokens < widest_tile(Kind)) {
    if (tokens > kTokens) return widening_kernel_of<Kind, Index + 1>(tokens, grouped);
  }
  if constexpr (kTokens >= kNarrowestTile && kTokens <= kWidestShared) {
    if (grouped) return skinny_kernel<Kind, kTokens, ExpertPart>;
  }
  return skinny_kernel<Kind, kTokens, DensePart>;
}

}  // namespace

WideningRings::WideningRings(SkinnyKind kind, int tokens, int tile_tokens, int weight_bytes, int steps, int room)
    : chunk_bytes(chunk_tiles(kind, tokens) * tile_tokens * kStepBytes) {
  const int chunks = token_tiles(kind) / chunk_tiles(kind, tokens);
  // A stage may be freed only once the next is in use, so a ring that turns needs two.
  weight_stages = std::min(2, steps);
  token_stages = std::min(2, steps * chunks);
  const auto used = [&] { return weight_stages * weight_bytes + token_stages * chunk_bytes; };
  for (;;) {
    const bool more_weights = weight_stages < std::min(kMostStages, steps) && used() + weight_bytes <= room;
    const bool more_tokens = token_stages < std::min(kMostStages, steps * chunks) && used() + chunk_bytes <= room;
    if (!more_weights && !more_tokens) break;
    // Under load L2 answers hardly sooner than memory, so both rings reach equally far ahead.
    const bool tokens_lag = token_stages - 1 <= (weight_stages - 1) * chunks;
    ++(more_tokens && (tokens_lag || !more_weights) ? token_stages : weight_stages);
  }
  bytes = std::max(used(), token_stages * chunk_bytes + (tokens - tile_tokens) * kStepBytes);
}

SkinnyKernel widening_kernel(SkinnyKind kind, int tokens, bool grouped) {
  if (kind == SkinnyKind::Mx) return widening_kernel_of<SkinnyKind::Mx>(tokens, grouped);
  if (kind == SkinnyKind::Nvfp4) return widening_kernel_of<SkinnyKind::Nvfp4>(tokens, grouped);
  if (kind == SkinnyKind::Mxfp4) return widening_kernel_of<SkinnyKind::Mxfp4>(tokens, grouped);
  return widening_kernel_of<SkinnyKind::Int4>(tokens, grouped);
}

}  // namespace rlbits::kernels::cuda

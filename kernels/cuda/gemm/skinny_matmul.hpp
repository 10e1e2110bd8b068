// Our own GEMM for generation on Hopper, in every recipe of 8 or 16 bits and those with 4-bit weights.
#pragma once

#include "kernels/cuda/runtime/context.hpp"
#include "kernels/experts/operations.hpp"

namespace rlbits::kernels::cuda {

/// The most tokens that count as a decode step.
inline constexpr int64_t kDecodeRows = 512;

/// Of tokens, for wgmma.
inline constexpr int kNarrowestTile = 16;

/// Wider tiles of tokens take a whole multiprocessor.
inline constexpr int kWidestShared = 64;

/// What one block takes.
struct SkinnyShape {
  int32_t rows = 0;    ///< of the weights
  int32_t splits = 0;  ///< of the summed axis, over the blocks of a cluster
  int32_t tokens = 0;

  bool operator==(const SkinnyShape&) const = default;
};

/// Whether cuBLASLt can't give the matmul's result in one kernel.
inline bool skinny_has_no_rival(const MatmulArgs& args) {
  const Encoding& weights = args.b.encoding;
  return weights.scaling == Scaling::Mx || weights.format == Format::I8 || weights.weight_only();
}

bool skinny_applies(const Context& context, const MatmulArgs& args);

/// The shapes worth timing, likeliest first. None where the kernel doesn't apply.
std::vector<SkinnyShape> skinny_shapes(const Context& context, const MatmulArgs& args);

/// Whether the kernel writes `args.activated.wide` in place of `args.out`.
inline bool skinny_activates(const MatmulArgs& args) {
  return args.generation && args.activated.wide && !args.keeps_out;
}

/// Whether it also fills `args.activated.rowwise`, as it can widened MX tokens that take the place of `wide`.
bool skinny_quantizes(const MatmulArgs& args, const SkinnyShape& shape);

/// Applies all scales, those by row too. Beside MX weights, the tokens are in BF16 and interleaved.
void skinny_matmul(const Context& context, const MatmulArgs& args, const SkinnyShape& shape);

/// The same for tokens that are sorted by expert. `args` is the matmul of them all by the first expert's weights.
bool skinny_applies(const Context& context, const MatmulArgs& args, const ExpertStride& stride);
void skinny_matmul(const Context& context, const MatmulArgs& args, const ExpertStride& stride,
                   const ExpertGroups& groups);

}  // namespace rlbits::kernels::cuda

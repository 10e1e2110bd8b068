// Describes an operand to Hopper's tensor memory accelerator (TMA), which brings it to shared memory in swizzled tiles.
#pragma once

#include <cuda.h>

#include "kernels/cuda/runtime/context.hpp"

namespace rlbits::kernels::cuda {

inline constexpr int kStepBytes = 128;                ///< of each row, in one copy
inline constexpr int kSwizzleBytes = 8 * kStepBytes;  ///< the pattern's period, to which tiles are aligned

/// Whether this card and this build have TMA and wgmma.
bool has_hopper_kernels(const Context& context);

/// Maps bytes as [group][half][row][byte], of which a copy takes `groups` groups, whole but for the bytes.
struct TmaLayout {
  int64_t rows;
  int64_t box_rows;
  int64_t halves = 1;
  int64_t half_stride = 1;  ///< in rows
  int64_t groups = 1;
  int64_t box_groups = 1;
  int64_t group_bytes = 0;  ///< from one group to the next
  bool floats = false;      ///< in place of bytes, so that a copy can add
};

/// Rows are those of the operand as it is stored. What a copy reads past an edge is zero.
CUtensorMap tma_descriptor(const Operand& operand, const TmaLayout& layout);

/// For plain tiles of `box_rows` neighbouring rows.
CUtensorMap tma_descriptor(const Operand& operand, int64_t box_rows);

}  // namespace rlbits::kernels::cuda

// The decode GEMM. At decode sizes a matmul is a read of its weights, and what it loses is the time when memory stands
// idle between kernels. So this one starts early: its weights stream in while the kernels before it finish, and only
// the tokens wait for them. For up to 64 tokens it takes about half a multiprocessor, and leaves its neighbours the
// rest.
//
// Weights are the 64-row side of wgmma, and a tile of 8 to 256 tokens the other. One warp feeds a ring of stages
// through TMA. A short matrix has too few row tiles to fill the card, so a cluster splits the summed axis (split-K).
// Experts fill it by their number: each block takes one tile of one expert's tokens.
#pragma once

#include "kernels/cuda/gemm/skinny_epilogue_sm90.cuh"
#include "kernels/cuda/gemm/skinny_mainloop_sm90.cuh"
#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/gemm/skinny_widening_loop_sm90.cuh"

namespace rlbits::kernels::cuda {

/// Beyond these cuBLASLt is faster, or the registers run out.
constexpr int widest_tile(SkinnyKind kind) {
  if (is_four_bit(kind)) return 192;
  return kind == SkinnyKind::Fp8 || kind == SkinnyKind::Int8 || kind == SkinnyKind::Mx ? 256 : 128;
}

/// A thread's registers. The fewer, the sooner the next kernels find room beside this one.
RLBITS_HOST_DEVICE constexpr int skinny_registers(SkinnyKind kind, int tokens) {
  const int sums = tokens / 2;
  if (kind == SkinnyKind::Block) return tokens < 64 ? 2 * sums + 40 : sums + 64;
  // With fewer, ptxas makes each wgmma wait for the one before. 96, 128 and 168 are the most for four to two
  // warpgroups.
  if (widens(kind) && tokens > kWidestShared) return tokens <= 96 ? 96 : (tokens <= 160 ? 128 : 168);
  if (widens(kind)) return tokens == 8 ? 56 : sums + 64;
  return sums + (tokens > kWidestShared && kind != SkinnyKind::Bf16 && kind != SkinnyKind::F16 ? 40 : 32);
}

constexpr int most_rows(SkinnyKind kind, int tokens) {
  if (widens(kind) && skinny_registers(kind, tokens) <= 96) return 4 * kTileRows;
  return (skinny_registers(kind, tokens) > 128 ? 2 : 3) * kTileRows;
}

/// Block (split, token tile, row tile). Its last warp feeds the others.
template <SkinnyKind Kind, int Tokens, typename Part>
__global__ void __maxnreg__(skinny_registers(Kind, Tokens) + (Part::kGrouped ? 8 : 0))
    skinny_kernel(const __grid_constant__ CUtensorMap weights, const __grid_constant__ CUtensorMap tokens,
                  const __grid_constant__ SkinnyParams p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Out = std::conditional_t<Kind == SkinnyKind::F16, F16, Bf16>;
  extern __shared__ unsigned char skinny_memory[];
  __shared__ Barrier full[kMostStages];
  __shared__ Barrier empty[kMostStages];
  __shared__ Barrier delivered;
  const Part part(p);
  if (!part.exists()) return;
  const int multiplying_warps = blockDim.x / 32 - 1;
  if (threadIdx.x < p.stages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(multiplying_warps);
    if (threadIdx.x == 0) {
      prefetch_map(weights);
      delivered.init(1);
      delivered.expect(inbox_bytes(p, output_tile(p, part)));
    }
    fence_barrier_init();
  }
  __syncthreads();
  release_dependents();

  const int first_step = p.steps * blockIdx.x / gridDim.x;
  const Ring ring{full, empty, swizzle_aligned(skinny_memory), first_step,
                  static_cast<int>(p.steps * (blockIdx.x + 1) / gridDim.x) - first_step};
  if (__shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x / 32), 0) == multiplying_warps) {
    if constexpr (widens(Kind)) {
      if (threadIdx.x % 32 == 0) feed_widening<Kind, Tokens>(p, part, ring, weights, tokens);
    } else {
      if (threadIdx.x % 32 == 0) feed<Kind, Tokens>(p, part, ring, weights, tokens);
    }
    __syncwarp();
    if (gridDim.x > 1) sync_cluster();
    return;
  }
  float sums[Tokens / 2] = {};
  if constexpr (widens(Kind)) {
    multiply_widening<Kind, Tokens>(p, part, ring, sums);
  } else {
    multiply<Kind, Tokens>(p, part, ring, sums);
  }
  const OutputTile to = output_tile(p, part);
  if (Kind == SkinnyKind::Mx && !Part::kGrouped && p.rounds_to_mx) {
    write_widened_mx(p, to, sums, ring.memory);
  } else if (!Part::kGrouped && gridDim.x > 1) {
    sync_cluster();  // every ring is drained, and becomes its block's inbox
    if (static_cast<int>(threadIdx.x) < 2 * p.rows)
      write_split_sums<Out>(p, to, sums, reinterpret_cast<float*>(ring.memory), delivered);
  } else if constexpr (Tokens > kWidestShared) {
    write_sums_through<Out>(p, to, sums, ring.memory);
  } else {
    write_sums<Out>(p, to, sums);
  }
#endif
}

}  // namespace rlbits::kernels::cuda

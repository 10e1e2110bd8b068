// The GEMM of training and prefill, dense or for experts. A block stays on its multiprocessor and takes tiles of 128
// rows in turn. One thread feeds a ring of stages through TMA, and two warpgroups multiply 64 rows each. The two blocks
// of a cluster take different rows, and each fetches half of `b` for both.
//
// SwiGLU and its backward pass are epilogues, since apart they are passes over the model's longest rows. Where
// registers allow, three more warps do them, because a warp that issues matmuls is held until nearly the last has run.
// Bound by the tensor cores, but for FP8's backward SwiGLU and the weight gradients of experts, which wait for memory.
#pragma once

#include "kernels/cuda/gemm/persistent/finisher_sm90.cuh"

namespace rlbits::kernels::cuda {

inline constexpr int kGemmThreads = 32 * (kMultiplyingWarps + kFinishingWarps + 1);
inline constexpr int kGemmSharedBytes = 227 << 10;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <typename G>
struct GemmMemory {
  unsigned char stages[kGemmRingBytes];
  unsigned char trays[kMultiplyingWarps * kTrayBytes<G>];
  RingState<G> ring;
  TrayBarriers tray_barriers[kMultiplyingWarps];
};

/// Rounds the warp's upper eight rows, or its lower.
template <typename G>
__device__ __forceinline__ void round_rows(const float (&sums)[G::kProducts / 2], int lower,
                                           uint32_t (&pairs)[G::kProducts / 8]) {
#pragma unroll
  for (int f = 0; f < G::kProducts / 8; ++f) {
    pairs[f] = pack_pair<typename G::Out>(sums[4 * f + 2 * lower], sums[4 * f + 2 * lower + 1]);
  }
}

template <typename G>
__device__ __forceinline__ void multiply_tiles(const GemmParams& p, const GemmMaps& maps, GemmMemory<G>& memory,
                                               int warp) {
  GemmRing<G> ring{{}, &memory.ring, memory.stages};
  Tray<G> tray{memory.tray_barriers[warp], memory.trays + warp * kTrayBytes<G>, 0};
  // For the finishers, a tile's lower rows wait here until halfway through the next.
  uint32_t pairs[G::kProducts / 8] = {};
  for (unsigned count = 0;; ++count) {
    ring.wait_until_full();
    const int steps = __shfl_sync(kWholeWarp, ring.tile(count).steps, 0);  // so that it stays in a uniform register
    if (steps == 0) break;
    const bool idle = __any_sync(kWholeWarp, ring.tile(count).row + warp / 4 * 64 >= ring.tile(count).zeros);
    float sums[G::kProducts / 2] = {};
    const bool resumes = G::kCanResume && p.resumes;
#pragma unroll 1
    for (int part = 0, done = 0; part < (resumes ? 4 : 1); ++part) {
      const int end = resumes ? steps_through(steps, part) : steps;
      if (resumes) {
        add_old_sums(ring, warp, part, sums);
        if (done == end) continue;
        ring.wait_until_full();
      }
      multiply_tile(ring, warp, end - done, idle, sums, [&](int step) {
        if (G::kHasFinishers && tray.round % 2 == 1 && step == steps / 2) tray.fill(pairs);
      });
      done = end;
    }
    const GemmTile tile = ring.tile(count);
    const int row = tile.row + 16 * warp;
    if constexpr (G::kFp8 && !G::kBlockwise) apply_line_scales<G>(p, tile, warp, sums);
    if constexpr (G::kHasFinishers) {
      round_rows<G>(sums, 0, pairs);
      tray.fill(pairs);
      round_rows<G>(sums, 1, pairs);
    } else if constexpr (G::kGated) {
      swiglu_in_blocks(p, tile, memory.trays, warp, maps.out, sums);
    } else if constexpr (G::kBackward) {
      swiglu_backward_rows(p, maps.out, tile, ring, memory.trays, warp, sums);
    } else if (row < tile.end) {
      if constexpr (G::kAdds) {
        send_sums<G>(p, tile, row, tray.memory, maps.out, sums);
      } else {
#pragma unroll
        for (int half = 0; half < 2; ++half)
          HalfTile<typename G::Out>(sums + 64 * half).send(tray.memory, maps.out, row, tile.column + 128 * half);
      }
    }
  }
  if (G::kHasFinishers && tray.round % 2 == 1) tray.fill(pairs);
  wait_until_sent<0>();
}

#endif

template <typename G>
__global__ void __launch_bounds__(kGemmThreads, 1)
    persistent_gemm_kernel(const __grid_constant__ GemmMaps maps, const __grid_constant__ GemmParams p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  static_assert(sizeof(GemmMemory<G>) <= kGemmSharedBytes);
  extern __shared__ __align__(kSwizzleBytes) unsigned char persistent_gemm_memory[];
  // Otherwise the address is worked out again in every step, from a slow special register.
  const uint32_t address = __shfl_sync(kWholeWarp, shared_address(persistent_gemm_memory) + threadIdx.x % 32, 0);
  auto& memory = *static_cast<GemmMemory<G>*>(__cvta_shared_to_generic(address));
  if (threadIdx.x == 0) {
    prefetch_map(maps.a);
    prefetch_map(maps.b);
    for (Barrier& full : memory.ring.full) full.init(1);
    for (Barrier& empty : memory.ring.empty) empty.init(2 * kMultiplyingWarps);  // of both blocks
    if constexpr (G::kHasFinishers) {
      for (TrayBarriers& tray : memory.tray_barriers) {
        for (Barrier& filled : tray.filled) filled.init(32);
        tray.cleared.init(32);
      }
    }
    fence_barrier_init();
  }
  __syncthreads();
  sync_cluster();
  const int warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);  // so that it stays in a uniform register
  // Of a multiplying thread. Each starts with 168, and the third warpgroup keeps what is left.
  constexpr int kRegisters = G::kHasFinishers ? (G::kBackward ? 192 : 208) : 232;
  if (warp < kMultiplyingWarps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
    multiply_tiles(p, maps, memory, warp);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(3 * 168 - 2 * kRegisters));
    if (warp < kMultiplyingWarps + kFinishingWarps) {
      if constexpr (G::kHasFinishers) Finisher<G>(p).run(memory.tray_barriers, memory.trays, warp - kMultiplyingWarps);
    } else if (threadIdx.x % 32 == 0) {
      Feeder<G>(p, maps, {{}, &memory.ring, memory.stages}).run();
    }
    __syncwarp();
  }
  sync_cluster();  // the other block may still signal this one
#endif
}

}  // namespace rlbits::kernels::cuda

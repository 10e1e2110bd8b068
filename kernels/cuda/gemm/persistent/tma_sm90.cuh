// The uses of TMA that only the persistent GEMM has. Maps are as for `copy_tile`.
#pragma once

#include "kernels/cuda/gemm/hopper.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// Puts a tile at the same place in both blocks of a cluster. Each counts it on its own `done`.
__device__ __forceinline__ void multicast_tile(void* to, const CUtensorMap& map, int byte, int row, int group,
                                               Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(shared_address(to)),
      "l"(&map), "r"(byte), "r"(row), "r"(0), "r"(group), "r"(shared_address(&done)), "h"(uint16_t{0b11})
      : "memory");
}

/// Into L2.
__device__ __forceinline__ void prefetch_tile(const CUtensorMap& map, int byte, int row, int group) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(byte), "r"(row),
               "r"(0), "r"(group)
               : "memory");
}

/// Sends what the warp has written at `from` to global memory. Where it `adds`, the map must count floats
/// in place of bytes. The whole warp calls it.
__device__ __forceinline__ void send_tile(const void* from, const CUtensorMap& map, int along, int row, int group,
                                          bool adds = false) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
  if (threadIdx.x % 32 != 0) return;
  if (adds) {
    asm volatile(
        "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
        "r"(along), "r"(row), "r"(0), "r"(group), "r"(shared_address(from))
        : "memory");
  } else {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
                 "r"(along), "r"(row), "r"(0), "r"(group), "r"(shared_address(from))
                 : "memory");
  }
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Waits until all but the warp's `Latest` tiles have left shared memory. The whole warp calls it.
template <int Latest>
__device__ __forceinline__ void wait_until_sent() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Latest) : "memory");
  __syncwarp();
}

}  // namespace rlbits::kernels::cuda

#endif

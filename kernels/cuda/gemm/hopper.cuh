// Hopper's instructions: mbarriers that count bytes, TMA copies and clusters.
#pragma once

#include "kernels/cuda/gemm/tma_descriptor.hpp"
#include "kernels/cuda/runtime/vector.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ unsigned char* swizzle_aligned(unsigned char* memory) {
  return memory + (0U - shared_address(memory)) % kSwizzleBytes;
}

struct Barrier {
  uint64_t state;

  __device__ __forceinline__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  __device__ __forceinline__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  /// On the same barrier of the cluster's block `rank`.
  __device__ __forceinline__ void arrive_in_block(int rank) {
    asm volatile(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; "
        "}" ::"r"(shared_address(this)),
        "r"(rank)
        : "memory");
  }
  /// Arrives, and holds the phase open until copies have delivered `bytes`.
  __device__ __forceinline__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  /// Waits for the end of the phase with this parity.
  __device__ __forceinline__ void wait(int parity) {
    uint32_t done = 0;
    while (done == 0) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(shared_address(this)), "r"(parity)
                   : "memory");
    }
  }
};

/// A place in a ring of stages, and the parity of its phase.
struct RingCursor {
  int stage = 0;
  int parity = 0;

  __device__ __forceinline__ void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
};

/// Makes the barriers' initialisation visible to TMA.
__device__ __forceinline__ void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// An L2 policy for data that is read once, so that it doesn't push out the activations.
__device__ __forceinline__ uint64_t read_once_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

__device__ __forceinline__ uint64_t shared_by_blocks_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Maps have four axes: bytes, rows, halves and groups. A copy takes both halves.
__device__ __forceinline__ void copy_tile(void* to, const CUtensorMap& map, int byte, int row, int group, Barrier& done,
                                          uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(shared_address(to)),
      "l"(&map), "r"(byte), "r"(row), "r"(0), "r"(group), "r"(shared_address(&done)), "l"(policy)
      : "memory");
}

__device__ __forceinline__ void copy_bytes(void* to, const void* from, int bytes, Barrier& done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(&done))
               : "memory");
}

/// Orders nothing but the barriers' initialisation.
__device__ __forceinline__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// Writes to the same place in the cluster's block `rank`, and counts the bytes on its `delivered`.
__device__ __forceinline__ void send_to_block(int rank, float* place, const Floats<4>& values, Barrier& delivered) {
  asm volatile(
      "{ .reg .b32 to, done; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 done, %1, %2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, [done]; }" ::"r"(
          shared_address(place)),
      "r"(shared_address(&delivered)), "r"(rank), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
      : "memory");
}

/// Stores four of the warp's 8 by 8 matrices of 16-bit values, of which each lane holds two neighbours. Lane l gives
/// the place of row l % 8 of matrix l / 8.
__device__ __forceinline__ void store_matrices(void* row, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)), "r"(a),
               "r"(b), "r"(c), "r"(d)
               : "memory");
}

/// Transposes the warp's 8 by 8 matrix of 16-bit values, of which each lane holds two neighbours.
__device__ __forceinline__ uint32_t transpose_pairs(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

}  // namespace rlbits::kernels::cuda

#endif

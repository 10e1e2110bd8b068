// Hopper's warpgroup matmul, wgmma: four warps multiply 64 rows by 16 to 256 others in shared memory, into registers.
#pragma once

#include "kernels/cuda/gemm/hopper.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// Describes rows of 128 bytes, swizzled as TMA leaves them: groups of eight rows, 1,024 bytes apart.
/// Adding 1 moves it on by 16 bytes. A transposed operand is several such tiles side by side, `tile_bytes` apart.
__device__ __forceinline__ uint64_t tile_descriptor(uint32_t address, int tile_bytes = 16) {
  return (address & 0x3ffffU) >> 4 | static_cast<uint64_t>(tile_bytes >> 4) << 16 | uint64_t{1024 >> 4} << 32 |
         uint64_t{1} << 62;
}

// An instruction names each of its registers, so the widths and types are spelt out by macros.
#define RLBITS_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define RLBITS_NAMES_16 RLBITS_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define RLBITS_NAMES_32 RLBITS_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define RLBITS_NAMES_56                                                              \
  RLBITS_NAMES_32                                                                    \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51" \
  ",%52,%53,%54,%55"
#define RLBITS_NAMES_64 RLBITS_NAMES_56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define RLBITS_NAMES_72 RLBITS_NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define RLBITS_NAMES_112                                                             \
  RLBITS_NAMES_72                                                                    \
  ",%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91" \
  ",%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define RLBITS_NAMES_128 \
  RLBITS_NAMES_112 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define RLBITS_8(c, i)                                                                                        \
  c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3]), c(sums[i + 4]), c(sums[i + 5]), c(sums[i + 6]), \
      c(sums[i + 7])
#define RLBITS_16(c, i) RLBITS_8(c, i), RLBITS_8(c, i + 8)
#define RLBITS_32(c, i) RLBITS_16(c, i), RLBITS_16(c, i + 16)
#define RLBITS_56(c, i) RLBITS_32(c, i), RLBITS_16(c, i + 32), RLBITS_8(c, i + 48)
#define RLBITS_64(c, i) RLBITS_32(c, i), RLBITS_32(c, i + 32)
#define RLBITS_72(c, i) RLBITS_64(c, i), RLBITS_8(c, i + 64)
#define RLBITS_112(c, i) RLBITS_56(c, i), RLBITS_56(c, i + 56)
#define RLBITS_128(c, i) RLBITS_64(c, i), RLBITS_64(c, i + 64)
#define RLBITS_WGMMA(count, shape, rest, c, ...)                                              \
  asm volatile("wgmma.mma_async.sync.aligned." shape " {" RLBITS_NAMES_##count "}, " rest ";" \
               : RLBITS_##count(c, 0)                                                         \
               : __VA_ARGS__)
#define RLBITS_WGMMA_LAYOUTS(count, shape, inputs, c)                         \
  if constexpr (TransposedA) {                                                \
    RLBITS_WGMMA(count, shape, inputs ", 1, 1, 1, 1", c "f", "l"(a), "l"(b)); \
  } else if constexpr (Transposed) {                                          \
    RLBITS_WGMMA(count, shape, inputs ", 1, 1, 0, 1", c "f", "l"(a), "l"(b)); \
  } else {                                                                    \
    RLBITS_WGMMA(count, shape, inputs ", 1, 1, 0, 0", c "f", "l"(a), "l"(b)); \
  }
#define RLBITS_WGMMA_TYPES(count, width, inputs, c)                                         \
  if constexpr (F == Format::I8) {                                                          \
    RLBITS_WGMMA(count, width "k32.s32.s8.s8", inputs, c "r", "l"(a), "l"(b));              \
  } else if constexpr (F == Format::Bf16) {                                                 \
    RLBITS_WGMMA_LAYOUTS(count, width "k16.f32.bf16.bf16", inputs, c)                       \
  } else if constexpr (F == Format::F16) {                                                  \
    RLBITS_WGMMA_LAYOUTS(count, width "k16.f32.f16.f16", inputs, c)                         \
  } else if constexpr (F == Format::E5m2) {                                                 \
    RLBITS_WGMMA(count, width "k32.f32.e5m2.e4m3", inputs ", 1, 1", c "f", "l"(a), "l"(b)); \
  } else {                                                                                  \
    RLBITS_WGMMA(count, width "k32.f32.e4m3.e4m3", inputs ", 1, 1", c "f", "l"(a), "l"(b)); \
  }
#define RLBITS_WGMMA_WIDTHS(adds, c)                           \
  if constexpr (Count == 8) {                                  \
    RLBITS_WGMMA_TYPES(8, "m64n16", "%8, %9, " adds, c)        \
  } else if constexpr (Count == 16) {                          \
    RLBITS_WGMMA_TYPES(16, "m64n32", "%16, %17, " adds, c)     \
  } else if constexpr (Count == 32) {                          \
    RLBITS_WGMMA_TYPES(32, "m64n64", "%32, %33, " adds, c)     \
  } else if constexpr (Count == 56) {                          \
    RLBITS_WGMMA_TYPES(56, "m64n112", "%56, %57, " adds, c)    \
  } else if constexpr (Count == 64) {                          \
    RLBITS_WGMMA_TYPES(64, "m64n128", "%64, %65, " adds, c)    \
  } else if constexpr (Count == 72) {                          \
    RLBITS_WGMMA_TYPES(72, "m64n144", "%72, %73, " adds, c)    \
  } else if constexpr (Count == 112) {                         \
    RLBITS_WGMMA_TYPES(112, "m64n224", "%112, %113, " adds, c) \
  } else {                                                     \
    RLBITS_WGMMA_TYPES(128, "m64n256", "%128, %129, " adds, c) \
  }
#define RLBITS_WGMMA_FROM_REGISTERS(count, width, inputs)                                                      \
  RLBITS_WGMMA(count, width "k16.f32.bf16.bf16", inputs ", 1, 1, 1, 0", "+f", "r"(a[0]), "r"(a[1]), "r"(a[2]), \
               "r"(a[3]), "l"(b))

/// sums = a * b^T, or with `Adds` sums += a * b^T, over 32 bytes. Warp w holds a's rows from 16w on, as fragments of
/// eight columns side by side. `F` is a's format, and b's too, except that b is never E5m2. Only a 16-bit `b` can be
/// `Transposed`, and `a` only beside it. Integers have sums of int32.
template <Format F, bool Adds, bool Transposed = false, bool TransposedA = false, typename Accumulator, int Count>
__device__ __forceinline__ void wgmma(Accumulator (&sums)[Count], uint64_t a, uint64_t b) {
  if constexpr (Adds) {
    RLBITS_WGMMA_WIDTHS("1", "+")
  } else {
    RLBITS_WGMMA_WIDTHS("0", "=")
  }
}

/// sums += a * b^T in BF16, where each warp holds its 16 by 16 part of `a` as mma.sync does.
template <int Count>
__device__ __forceinline__ void wgmma_from_registers(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b) {
  if constexpr (Count == 8) {
    RLBITS_WGMMA_FROM_REGISTERS(8, "m64n16", "{%8, %9, %10, %11}, %12");
  } else if constexpr (Count == 16) {
    RLBITS_WGMMA_FROM_REGISTERS(16, "m64n32", "{%16, %17, %18, %19}, %20");
  } else if constexpr (Count == 32) {
    RLBITS_WGMMA_FROM_REGISTERS(32, "m64n64", "{%32, %33, %34, %35}, %36");
  } else {
    RLBITS_WGMMA_FROM_REGISTERS(64, "m64n128", "{%64, %65, %66, %67}, %68");
  }
}

__device__ __forceinline__ void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Closes a group of the matmuls since the last.
__device__ __forceinline__ void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all but the latest `Running` groups.
template <int Running = 0>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Running) : "memory");
}

/// Keeps the compiler from touching the sums across this point, while the tensor cores may own them.
template <typename Accumulator, int Count>
__device__ __forceinline__ void pin(Accumulator (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if constexpr (std::is_same_v<Accumulator, float>) {
      asm volatile("" : "+f"(sums[i])::"memory");
    } else {
      asm volatile("" : "+r"(sums[i])::"memory");
    }
  }
}

}  // namespace rlbits::kernels::cuda

#endif

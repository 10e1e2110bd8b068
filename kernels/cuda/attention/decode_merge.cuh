// Merges the partial results of decode attention: those of a block's warps, and those of the blocks that share a task.
//
// Blocks pass parts through a mailbox in global memory, which is all zeros between launches. A word travels inverted,
// and no arithmetic gives a float of all ones, so each word shows by itself that it has arrived. That spares the two
// fences and the counter which would cost more than the merge. The blocks of such a launch must all be resident.
#pragma once

#include "kernels/cuda/runtime/fast_exp2.cuh"
#include "kernels/cuda/runtime/warp_tile.cuh"

namespace rlbits::kernels::cuda {

/// A partial result of one head: `Dim` unnormalised outputs, then the softmax's largest score and its sum.
template <int Dim>
inline constexpr int kPartFloats = Dim + 4;

/// Four columns of a part.
struct PartColumns {
  Floats<4> values = {};
  OnlineSoftmax softmax;

  [[nodiscard]] __device__ __forceinline__ Floats<4> normalized() const {
    const float share = __fdividef(1, softmax.sum);
    Floats<4> out;
#pragma unroll
    for (int j = 0; j < 4; ++j) out[j] = values[j] * share;
    return out;
  }
  [[nodiscard]] __device__ __forceinline__ Floats<4> tail() const { return {softmax.largest, softmax.sum, 0, 0}; }
};

/// Merges the columns from `col` on of `count` parts that lie `stride` floats apart in shared memory.
template <int Dim>
__device__ __forceinline__ PartColumns merge_parts(const float* parts, int count, int stride, int col) {
  PartColumns out;
#pragma unroll 4
  for (int i = 0; i < count; ++i) out.softmax.largest = fmaxf(out.softmax.largest, parts[i * stride + Dim]);
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const Floats<2> softmax = load<2>(parts + i * stride + Dim);
    const Floats<4> values = load<4>(parts + i * stride + col);
    const float weight = fast_exp2(softmax[0] - out.softmax.largest);
    out.softmax.sum += weight * softmax[1];
#pragma unroll
    for (int j = 0; j < 4; ++j) out.values[j] += weight * values[j];
  }
  return out;
}

__device__ __forceinline__ void post_words(float* to, const Floats<4>& values) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(~__float_as_uint(values[0])),
               "r"(~__float_as_uint(values[1])), "r"(~__float_as_uint(values[2])), "r"(~__float_as_uint(values[3]))
               : "memory");
}

/// Waits for `count` posted floats, moves them to shared memory, and clears their place. The whole block calls it.
__device__ __forceinline__ void collect_words(float* to, float* mailbox, int count) {
  constexpr int kBatch = 6;  // loads in flight
  const int apart = 4 * blockDim.x;
#pragma unroll 1
  for (int first = 4 * threadIdx.x; first < count; first += apart * kBatch) {
    uint4 words[kBatch];
    for (bool complete = false; !complete;) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        uint4& w = words[i] = {1, 1, 1, 1};
        if (first + apart * i >= count) continue;
        asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                     : "l"(mailbox + first + apart * i)
                     : "memory");
      }
      complete = true;
#pragma unroll
      for (const uint4& w : words) complete &= min(min(w.x, w.y), min(w.z, w.w)) != 0;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int at = first + apart * i;
      if (at >= count) break;
      *reinterpret_cast<uint4*>(mailbox + at) = {};
      *reinterpret_cast<uint4*>(to + at) = {~words[i].x, ~words[i].y, ~words[i].z, ~words[i].w};
    }
  }
}

}  // namespace rlbits::kernels::cuda

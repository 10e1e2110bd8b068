// The decode GEMM for many tokens. Here tokens are the 64-row side of wgmma, so a tile may have any multiple of 16
// rows of the weights, and a long matrix divides evenly over the card. A block stays on its multiprocessor and takes
// tiles in turn. Bound by reading the weights up to about 250 tokens, and then by the tensor cores.
#pragma once

#include "kernels/cuda/gemm/wgmma.cuh"
#include "kernels/cuda/gemm/wide/pipeline.cuh"
#include "kernels/cuda/ops/swiglu.cuh"

namespace rlbits::kernels::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <typename G>
using WideSums = typename G::Sum[G::kParts][G::kPartSums];

/// Starts the warpgroup's matmuls of one part of the ring's current stage.
template <typename G, bool Adds>
__device__ __forceinline__ void start_part(const WideParams& p, const WideRing<G>& ring, int group, int part,
                                           typename G::Sum (&sums)[G::kPartSums]) {
  const uint64_t tokens = tile_descriptor(shared_address(ring.tokens(p)) + group * 64 * kStepBytes);
  const uint64_t weights = tile_descriptor(shared_address(ring.weights(p)) + part * 2 * G::kPartSums * kStepBytes);
  wgmma<G::kFormat, Adds>(sums, tokens, weights);
#pragma unroll
  for (int i = 2; i < kStepBytes / 16; i += 2) wgmma<G::kFormat, true>(sums, tokens + i, weights + i);
}

template <typename G>
__device__ __forceinline__ void multiply_plainly(const WideParams& p, WideRing<G>& ring, int group, int steps,
                                                 WideSums<G>& sums) {
  int before = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance(p)) {
    ring.full[ring.stage].wait(ring.parity);
    wgmma_begin();
#pragma unroll
    for (int part = 0; part < G::kParts; ++part) start_part<G, true>(p, ring, group, part, sums[part]);
    wgmma_commit();
    wgmma_wait<1>();
    if (step > 0) ring.release(p, before);
    before = ring.stage;
  }
  wgmma_wait();
  ring.release(p, before);
}

/// The two warpgroups take turns on the tensor cores, so that one multiplies while the other promotes.
__device__ __forceinline__ void wait_for_turn(int group) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
}
__device__ __forceinline__ void pass_turn(int group) {
  asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");
}

/// A step is one block, whose product takes both its scales as it is promoted to FP32.
template <typename G>
__device__ __forceinline__ void multiply_blocks(const WideParams& p, WideRing<G>& ring, int group, int steps,
                                                WideSums<G>& sums) {
  const int token = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance(p)) {
    ring.full[ring.stage].wait(ring.parity);
    const float of_tokens[2] = {ring.token_scales(p)[token], ring.token_scales(p)[token + 8]};
#pragma unroll
    for (int part = 0; part < G::kParts; ++part) {
      float product[G::kPartSums];
      wait_for_turn(group);
      wgmma_begin();
      start_part<G, false>(p, ring, group, part, product);
      wgmma_commit();
      pass_turn(group);
      const float* scales = ring.weight_scales(p) + part * G::kPartSums / 4;
      Floats<2> ahead = load<2>(scales);
      wgmma_wait();
      pin(product);
#pragma unroll
      for (int first = 0; first < G::kPartSums; first += 8) {
        const Floats<2> of_weights = ahead;
        if (first + 8 < G::kPartSums) ahead = load<2>(scales + first / 4 + 2);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& sum = sums[part][first + i];
          sum = fmaf(product[first + i], of_tokens[i / 2 % 2] * of_weights[i / 4], sum);
        }
      }
      pin(sums[part]);  // or the next product would start while this one still holds its registers
    }
    __syncwarp();
    ring.release(p, ring.stage);
  }
}

/// Each warp's tokens belong to one block of the split. The others send it their sums, which it adds in a fixed order.
/// Returns whether that is this block.
template <typename G>
__device__ __forceinline__ bool add_splits(const WideParams& p, const WideRing<G>& ring, int split, Barrier& delivered,
                                           WideSums<G>& sums) {
  using Sum = typename G::Sum;
  struct alignas(16) Four {
    Sum v[4];
  };
  const int warp = threadIdx.x / 32;
  const int warps = (p.tile_tokens + 15) / 16;
  if (warp >= warps) return false;
  const int owner = warp * p.splits / warps;
  const int slot = warp - (owner * warps + p.splits - 1) / p.splits;
  const int fragments = p.rows / 8;
  Four* inbox =
      reinterpret_cast<Four*>(ring.memory + p.inbox_offset) + slot * (p.splits - 1) * fragments * 32 + threadIdx.x % 32;
  const auto sum = [&](int f, int i) -> Sum& { return sums[4 * f / G::kPartSums][4 * f % G::kPartSums + i]; };
  if (split != owner) {
    inbox += (split < owner ? split : split - 1) * fragments * 32;
#pragma unroll
    for (int f = 0; f < G::kRows / 8; ++f) {
      if (f >= fragments) break;
      Floats<4> bits;
#pragma unroll
      for (int i = 0; i < 4; ++i) bits[i] = reinterpret_cast<const float&>(sum(f, i));
      send_to_block((owner << p.pairs) + (blockIdx.x & p.pairs), reinterpret_cast<float*>(inbox + 32 * f), bits,
                    delivered);
    }
    return false;
  }
  delivered.wait(0);
#pragma unroll 1
  for (int sender = 1; sender < p.splits; ++sender, inbox += fragments * 32) {
#pragma unroll
    for (int f = 0; f < G::kRows / 8; ++f) {
      const Four part = inbox[32 * min(f, fragments - 1)];
#pragma unroll
      for (int i = 0; i < 4; ++i) sum(f, i) += part.v[i];
    }
  }
  return true;
}

/// Each lane of four has a pair of columns from each of four fragments, and gets one whole fragment.
__device__ __forceinline__ uint4 gather_fragment(uint32_t (&pairs)[4]) {
#pragma unroll
  for (int bit = 1; bit <= 2; bit *= 2) {
    const bool upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & bit) != 0) continue;
      const uint32_t other = __shfl_xor_sync(kWholeWarp, upper ? pairs[low] : pairs[low + bit], bit);
      pairs[low] = upper ? other : pairs[low];
      pairs[low + bit] = upper ? pairs[low + bit] : other;
    }
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

/// Applies the scales that hold for a whole sum, and SwiGLU, and writes the warp's 16 tokens.
template <typename G, bool Activates>
__device__ __forceinline__ void write_wide_tile(const WideParams& p, const WideTile& tile, const WideSums<G>& sums,
                                                const float (&of_tokens)[2]) {
  using Out = typename G::Out;
  constexpr int kSources = Activates ? 2 : 1;
  constexpr int kFragments = G::kRows / 8 / kSources;
  const auto scaled = [&](int fragment) {
    Floats<2> of_weights{1, 1};
    if (G::kScalesSums && p.scales_weights)
      of_weights = load<2>(p.weight_scales + tile.weight_row(p, fragment) + 2 * (threadIdx.x % 4));
    Floats<4> values;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = static_cast<float>(sums[4 * fragment / G::kPartSums][4 * fragment % G::kPartSums + i]);
      if constexpr (G::kScalesSums) values[i] *= of_tokens[i / 2] * of_weights[i % 2];
    }
    return values;
  };
  const int token = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int tokens = min(p.tile_tokens, p.tokens - tile.token);
  const int columns = min(p.rows, p.outputs - tile.row) / kSources;
  const int stride = p.outputs / kSources;
  uint16_t* out = p.out + int64_t{tile.token + token} * stride + tile.row / kSources;
#pragma unroll
  for (int first = 0; first < kFragments; first += 4) {
    uint32_t pairs[2][4] = {};
#pragma unroll
    for (int f = first; f < first + 4 && f < kFragments; ++f) {
      Floats<4> values = scaled(kSources * f);
      if constexpr (Activates) {
        const Floats<4> gate = rounded<Out>(values);
        const Floats<4> up = rounded<Out>(scaled(2 * f + 1));
#pragma unroll
        for (int i = 0; i < 4; ++i) values[i] = swiglu_of(gate[i], up[i]);
      }
      pairs[0][f - first] = pack_pair<Out>(values[0], values[1]);
      pairs[1][f - first] = pack_pair<Out>(values[2], values[3]);
    }
    const int col = 8 * (first + threadIdx.x % 4);
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const uint4 whole = gather_fragment(pairs[lower]);
      if (token + 8 * lower < tokens && col < columns)
        *reinterpret_cast<uint4*>(out + 8 * lower * stride + col) = whole;
    }
  }
}

template <typename G>
__device__ __forceinline__ void multiply_wide_tiles(const WideParams& p, WideRing<G> ring, int group,
                                                    Barrier& delivered) {
  const WidePlace place(p);
  const float of_matrix = G::kScalesSums && !p.scales_weights ? *p.weight_scales : 1;
  wait_for_producers();
  if (G::kBlockwise && group == 1) pass_turn(group);
#pragma unroll 1
  for (int index = place.first_tile; index < p.tiles; index += gridDim.x) {
    float of_tokens[2] = {};
    if constexpr (G::kScalesSums) {
      const WideTile tile(p, index);
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const int token = tile.token + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * lower;
        of_tokens[lower] = p.token_scales[p.scales_tokens ? min(token, p.tokens - 1) : 0];
      }
      if (p.scales_weights && threadIdx.x < G::kRows / 8)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(p.weight_scales + tile.weight_row(p, threadIdx.x)));
    }
    WideSums<G> sums = {};
#pragma unroll
    for (auto& part : sums) pin(part);
    if constexpr (G::kBlockwise) {
      multiply_blocks(p, ring, group, place.steps, sums);
    } else {
      multiply_plainly(p, ring, group, place.steps, sums);
    }
#pragma unroll
    for (auto& part : sums) pin(part);
    if constexpr (G::kParts == 1) {
      if (p.splits > 1 && !add_splits(p, ring, place.split, delivered, sums)) break;
    }
    for (float& scale : of_tokens) scale *= of_matrix;
    if (p.activates) {
      write_wide_tile<G, true>(p, {p, index}, sums, of_tokens);
    } else {
      write_wide_tile<G, false>(p, {p, index}, sums, of_tokens);
    }
  }
  if (G::kBlockwise && group == 0) wait_for_turn(group);
}

#endif

/// The last warpgroup gives its registers to the others, and its first warp feeds them.
template <typename G>
__global__ void __maxnreg__(G::kLaunchRegisters)
    wide_kernel(const __grid_constant__ CUtensorMap weights, const __grid_constant__ CUtensorMap tokens,
                const __grid_constant__ WideParams p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ unsigned char wide_memory[];
  __shared__ Barrier full[kWideStages];
  __shared__ Barrier empty[kWideStages];
  __shared__ Barrier delivered[4 * G::kGroups];
  if (threadIdx.x < 4 * G::kGroups) {
    delivered[threadIdx.x].init(1);
    delivered[threadIdx.x].expect((p.splits - 1) * p.rows * 16 * sizeof(float));
  }
  if (threadIdx.x < kWideStages) {
    full[threadIdx.x].init(G::kBlockwise ? 33 : 1);
    empty[threadIdx.x].init(4 * G::kGroups * (p.pairs ? 2 : 1));
    if (threadIdx.x < 2) prefetch_map(threadIdx.x == 0 ? weights : tokens);
  }
  if (threadIdx.x < 32) fence_barrier_init();
  __syncthreads();
  if (p.pairs || p.splits > 1) sync_cluster();
  release_dependents();
  const int warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);  // so that it stays in a uniform register
  const WideRing<G> ring{{}, full, empty, swizzle_aligned(wide_memory)};
  if (warp < 4 * G::kGroups) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(G::kRegisters));
    multiply_wide_tiles(p, ring, warp / 4, delivered[warp]);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kWideFeederRegisters));
    if (warp == 4 * G::kGroups) WideFeeder<G>(p, weights, tokens).run(ring);
  }
  if (p.pairs) sync_cluster();  // the other block may still signal this one
#endif
}

}  // namespace rlbits::kernels::cuda

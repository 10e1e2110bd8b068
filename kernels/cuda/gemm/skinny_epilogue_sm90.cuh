// The decode GEMM's epilogue: adds the sums of a split, applies SwiGLU, and turns the tile so that tokens are rows.
#pragma once

#include "kernels/cuda/gemm/skinny_pipeline.cuh"
#include "kernels/cuda/ops/swiglu.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace rlbits::kernels::cuda {

/// The block's part of the output, or a place to gather it.
struct OutputTile {
  uint16_t* first;
  int stride;
  int tokens;
  int columns;

  /// In fragments of eight.
  [[nodiscard]] __device__ __forceinline__ int fragments() const { return (tokens + 7) / 8; }
};

template <typename Part>
__device__ __forceinline__ OutputTile output_tile(const SkinnyParams& p, const Part& part) {
  const int token = part.token(p);
  const int row = blockIdx.z * p.rows;
  const int halved = p.activates ? 1 : 0;
  return {.first = p.out + ((int64_t{token} * p.outputs + row) >> halved),
          .stride = p.outputs >> halved,
          .tokens = min(p.tile_tokens, part.end(p) - token),
          .columns = min(p.rows, p.outputs - row) >> halved};
}

/// Writes the warp's 16 rows by eight tokens.
template <typename T>
__device__ __forceinline__ void write_fragment(const SkinnyParams& p, const OutputTile& to, int fragment,
                                               Floats<4> sums) {
  const int token = fragment * 8 + threadIdx.x % 32 / 4;
  const int warp = threadIdx.x / 32;
  const auto write = [&](float first, float second, int col) {
    const uint32_t pair = transpose_pairs(pack_pair<T>(first, second));
    if (token < to.tokens && col < to.columns)
      *reinterpret_cast<uint32_t*>(to.first + token * to.stride + col + 2 * (threadIdx.x % 4)) = pair;
  };
  if (p.activates) {
    sums = rounded<T>(sums);
    write(swiglu_of(sums[0], sums[2]), swiglu_of(sums[1], sums[3]), 8 * warp);
  } else {
    write(sums[0], sums[1], 16 * warp);
    write(sums[2], sums[3], 16 * warp + 8);
  }
}

template <typename T, int Count>
__device__ __forceinline__ void write_sums(const SkinnyParams& p, const OutputTile& to, const float (&sums)[Count]) {
#pragma unroll
  for (int f = 0; f < Count / 4; ++f) {
    if (f < to.fragments())
      write_fragment<T>(p, to, f, {sums[4 * f], sums[4 * f + 1], sums[4 * f + 2], sums[4 * f + 3]});
  }
}

/// Writes the tile into the ring, where all the `threads` that multiplied can then read it. They all call it.
template <typename T, int Count>
__device__ __forceinline__ OutputTile gather_sums(const SkinnyParams& p, const OutputTile& to,
                                                  const float (&sums)[Count], unsigned char* ring, int threads) {
  const auto meet = [&] { asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory"); };
  // Rows that lie an odd number of 16 bytes apart don't meet in a bank.
  const OutputTile gathered{reinterpret_cast<uint16_t*>(ring), to.columns | 8, to.tokens, to.columns};
  meet();
  write_sums<T>(p, gathered, sums);
  meet();
  return gathered;
}

/// A fragment has only 16 bytes of each token, so a large tile is gathered in the ring and stored in whole lines. All
/// the warps that multiplied call it.
template <typename T, int Count>
__device__ __forceinline__ void write_sums_through(const SkinnyParams& p, const OutputTile& to,
                                                   const float (&sums)[Count], unsigned char* ring) {
  const int threads = blockDim.x - 32;
  const OutputTile gathered = gather_sums<T>(p, to, sums, ring, threads);
  const int lanes = to.columns / 8;
  const int col = threadIdx.x % lanes * 8;
  const int at_once = threads / lanes;
  if (threadIdx.x >= at_once * lanes) return;
  for (int token = threadIdx.x / lanes; token < to.tokens; token += at_once) {
    *reinterpret_cast<uint4*>(to.first + token * to.stride + col) =
        *reinterpret_cast<const uint4*>(gathered.first + token * gathered.stride + col);
  }
}

/// What the block receives of a split. Fragment f belongs to block f % splits, whose inbox is
/// [f / splits][sender][thread].
__device__ __forceinline__ int inbox_bytes(const SkinnyParams& p, const OutputTile& to) {
  const int turns = (to.fragments() + gridDim.x - 1 - blockIdx.x) / gridDim.x;
  return gridDim.x > 1 ? turns * gridDim.x * 2 * p.rows * 16 : 0;
}

/// The blocks of a cluster send each other their sums, and add them in a fixed order.
template <typename T, int Count>
__device__ __forceinline__ void write_split_sums(const SkinnyParams& p, const OutputTile& to,
                                                 const float (&sums)[Count], float* inbox, Barrier& delivered) {
  const int splits = gridDim.x;
  const auto place = [&](int turn, int sender) {
    return inbox + 4 * ((turn * splits + sender) * 2 * p.rows + threadIdx.x);
  };
#pragma unroll
  for (int f = 0, owner = 0, turn = 0; f < Count / 4; ++f) {
    if (f >= to.fragments()) break;
    send_to_block(owner, place(turn, blockIdx.x), {sums[4 * f], sums[4 * f + 1], sums[4 * f + 2], sums[4 * f + 3]},
                  delivered);
    if (++owner == splits) {
      owner = 0;
      ++turn;
    }
  }
  delivered.wait(0);
  for (int f = blockIdx.x, turn = 0; f < to.fragments(); f += splits, ++turn) {
    Floats<4> total = {};
    for (int sender = 0; sender < splits; ++sender) {
      const Floats<4> part = load<4>(place(turn, sender));
#pragma unroll
      for (int i = 0; i < 4; ++i) total[i] += part[i];
    }
    write_fragment<T>(p, to, f, total);
  }
}

}  // namespace rlbits::kernels::cuda

#endif

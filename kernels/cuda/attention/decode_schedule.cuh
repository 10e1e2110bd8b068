// Shares decode attention's work among blocks. Lengths change from step to step under one graph, so each block finds
// its own share on the device.
//
// A task is one row's cache of one KV head, for up to eight query heads. Many tasks get a block each. Where they are
// fewer than the multiprocessors, those that are spare are dealt out among the unfinished, by their lengths.
#pragma once

#include "kernels/cuda/runtime/vector.cuh"
#include "kernels/operations.hpp"

namespace rlbits::kernels::cuda {

/// Of the blocks that are dealt out, and so of the rows.
inline constexpr int kMostDealt = 256;

/// The tiles of a row's cache: those of its prefix, then its own, the last of which ends in the new token.
template <int Tokens>
struct CacheWalk {
  const int32_t* pages;
  int prefix;
  int own;  ///< with the new token
  bool finished;

  __device__ __forceinline__ CacheWalk(const DecodeRows& rows, int row)
      : pages(rows.page_table + int64_t{row} * rows.max_pages),
        prefix(rows.prefix_lengths[row]),
        own(rows.generated[row] + 1),
        finished(own > rows.limits[row]) {}

  [[nodiscard]] __device__ int prefix_tiles() const { return (prefix + Tokens - 1) / Tokens; }
  [[nodiscard]] __device__ int tiles() const { return finished ? 0 : prefix_tiles() + (own + Tokens - 1) / Tokens; }
  [[nodiscard]] __device__ int tokens_in(int tile) const {
    return min(Tokens, tile < prefix_tiles() ? prefix - tile * Tokens : own - (tile - prefix_tiles()) * Tokens);
  }
  [[nodiscard]] __device__ int64_t slot(int tile) const {
    const int own_start = (prefix + kPageTokens - 1) / kPageTokens * kPageTokens;
    const unsigned place = tile < prefix_tiles() ? tile * Tokens : own_start + (tile - prefix_tiles()) * Tokens;
    return int64_t{pages[place / kPageTokens]} * kPageTokens + place % kPageTokens;
  }
};

struct TaskHeads {
  int kv_head;
  int first;
  int count;
  bool appends;  ///< of the tasks that share a KV head, one adds the new token to the cache
};

/// What a block does of one task. It is empty where the block has no work.
struct DecodeSegment {
  int row;
  int task;   ///< of the row
  int begin;  ///< tiles
  int end;
  int first_block;  ///< of those that share the task
  int blocks;
  TaskHeads heads;
};

/// The block's segment, where blocks are dealt out to the tasks in order. A whole warp calls it.
__device__ __forceinline__ DecodeSegment dealt_segment(const int* row_tiles, int rows, int row_tasks) {
  constexpr unsigned kFewestTiles = 12;  // with fewer a block, merging costs more than splitting saves
  const int lane = threadIdx.x % 32;
  unsigned total = 0;
  unsigned unfinished = 0;
#pragma unroll 1
  for (int row = lane; row < rows; row += 32) {
    total += row_tiles[row];
    unfinished += row_tiles[row] > 0 ? 1 : 0;
  }
  total = __reduce_add_sync(kWholeWarp, total) * row_tasks;
  const unsigned spare = gridDim.x - __reduce_add_sync(kWholeWarp, unfinished) * row_tasks;
  int start = 0;
#pragma unroll 1
  for (int first = 0; first < rows; first += 32) {
    const unsigned tiles = first + lane < rows ? row_tiles[first + lane] : 0;
    const int each = tiles == 0 ? 0 : min(1 + tiles * spare / total, (tiles + kFewestTiles - 1) / kFewestTiles);
    const int row_end = start + scan_lanes(each) * row_tasks;
    const int before = __popc(__ballot_sync(kWholeWarp, row_end <= static_cast<int>(blockIdx.x)));
    start = __shfl_sync(kWholeWarp, row_end, min(before, 31));
    if (before == 32) continue;
    const int row = first + before;
    const int blocks = __shfl_sync(kWholeWarp, each, before);
    const int within = blockIdx.x - (start - blocks * row_tasks);
    const int rank = within % blocks;
    return {.row = row,
            .task = within / blocks,
            .begin = rank * row_tiles[row] / blocks,
            .end = (rank + 1) * row_tiles[row] / blocks,
            .first_block = static_cast<int>(blockIdx.x) - rank,
            .blocks = blocks};
  }
  return {};
}

}  // namespace rlbits::kernels::cuda

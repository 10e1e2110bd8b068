// Attention of one new token a row over the paged cache, with its RoPE and its append to the cache.
//
// Bound by reading the cache, so a block reads one KV head once for up to eight query heads, which are one side of a
// tensor-core tile. Each warp takes its own tiles of tokens through its own piece of shared memory, with no barrier
// in the loop, and starts before the QKV matmul has finished. Where several blocks split a context, they also share
// out its heads to merge.
#include <numbers>

#include "kernels/cuda/attention/decode_schedule.cuh"
#include "kernels/cuda/attention/decode_tile.cuh"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/ops/rope.cuh"
#include "kernels/cuda/quantize/widened_mx.cuh"

namespace rlbits::kernels::cuda {
namespace {

/// A warp has one tile in flight, so it takes this many to keep memory busy.
constexpr int kDecodeWarps = 12;
/// For cards with less shared memory, and for many tasks of short heads. A warp merges each head.
constexpr int kFewerWarps = kQueryRows;
constexpr int kPrefetchedTiles = 8;

struct DecodeParams {
  DecodeAttentionArgs args;
  int head_batches;  ///< tasks for each KV head of a row
  int prefetch;      ///< tiles, beyond those in shared memory, that are fetched early into L2
  float scale;       ///< of the scores
  float* mailbox;    ///< null where each task has a block of its own
};

__device__ __forceinline__ TaskHeads heads_of(const DecodeParams& p, int task) {
  const int group = p.args.rotary.shape.group();
  const int kv_head = task / p.head_batches;
  const int before = task % p.head_batches * kQueryRows;
  return {kv_head, kv_head * group + before, min(kQueryRows, group - before), before == 0};
}

/// Stores four of a head's outputs. A warp holds a head, which where `rowwise` is given is one block of it.
template <typename T>
__device__ __forceinline__ void store_outputs(const DecodeAttentionArgs& args, int row, int head, int first,
                                              Floats<4> values) {
  if (first >= args.rotary.shape.dim) return;
  const Operand& to = args.rowwise;
  const int col = head * args.rotary.shape.dim + first;
  const int64_t at = row * args.out.cols + col;
  if (to.data == nullptr) return store(static_cast<T*>(args.out.data) + at, values);
  values = rounded<T>(values);
  if (is_widened_mx(to.encoding))
    return store_widened_mx(values, to.encoding.rule, static_cast<Bf16*>(to.data) + at - col, col);
  const float largest =
      larger_magnitude(larger_magnitude(values[0], values[1]), larger_magnitude(values[2], values[3]));
  const FloatScale scale = float_scale(Encoding{Format::E4m3, Scaling::Block},
                                       __uint_as_float(__reduce_max_sync(kWholeWarp, __float_as_uint(largest))));
#pragma unroll
  for (int j = 0; j < 4; ++j) values[j] *= scale.multiplier;
  store(static_cast<Fp8*>(to.data) + at, values);
  if (col % kScaleBlock != 0) return;
  static_cast<float*>(to.scales)[float_scale_index(Scaling::Block, row, col, to.rows, to.cols)] = scale.scale;
}

/// Shares out up to eight heads, as calls of `visit(head, col)` for four columns.
template <int Dim, typename Visit>
__device__ __forceinline__ void for_each_run(int heads, const Visit& visit) {
  if (4 * threadIdx.x < heads * Dim) visit(4 * threadIdx.x / Dim, 4 * threadIdx.x % Dim);
}

/// A task's parts lie as [head][block].
template <int Dim>
__device__ __forceinline__ float* mailbox_of(const DecodeParams& p, const DecodeSegment& segment, int head) {
  return p.mailbox + (segment.first_block * kQueryRows + head * segment.blocks) * kPartFloats<Dim>;
}

/// Merges the warps' parts, which lie `stride` floats apart, into the output or, where the task is shared, the mailbox.
template <typename T, int Dim>
__device__ __forceinline__ void merge_warps(const DecodeParams& p, const DecodeSegment& segment, const float* parts,
                                            int stride) {
  const TaskHeads& heads = segment.heads;
  const int warps = min(segment.end - segment.begin, static_cast<int>(blockDim.x / 32));
  for_each_run<Dim>(heads.count, [&](int head, int col) {
    const PartColumns merged = merge_parts<Dim>(parts + head * kPartFloats<Dim>, warps, stride, col);
    if (segment.blocks == 1) return store_outputs<T>(p.args, segment.row, heads.first + head, col, merged.normalized());
    float* part = mailbox_of<Dim>(p, segment, head) + (blockIdx.x - segment.first_block) * kPartFloats<Dim>;
    post_words(part + col, merged.values);
    if (col == 0) post_words(part + Dim, merged.tail());
  });
}

/// Finishes this block's share of the heads of a shared task, in the shared memory at `parts`.
template <typename T, int Dim>
__device__ __forceinline__ void merge_blocks(const DecodeParams& p, const DecodeSegment& segment, float* parts) {
  constexpr int kPart = kPartFloats<Dim>;
  const TaskHeads& heads = segment.heads;
  const int rank = blockIdx.x - segment.first_block;
  const int first = rank * heads.count / segment.blocks;
  const int owned = (rank + 1) * heads.count / segment.blocks - first;
  int count = segment.blocks;
  if (owned == 0) return;
  __syncthreads();  // the warps' parts are read
  collect_words(parts, mailbox_of<Dim>(p, segment, first), owned * count * kPart);
  __syncthreads();
  if (count > 2 * kQueryRows) {  // so the block has one head, whose parts are first merged into eight
    for_each_run<Dim>(kQueryRows, [&](int way, int col) {
      const PartColumns merged =
          merge_parts<Dim>(parts + way * kPart, (count - way - 1) / kQueryRows + 1, kQueryRows * kPart, col);
      store(parts + (count + way) * kPart + col, merged.values);
      if (col == 0) store(parts + (count + way) * kPart + Dim, merged.tail());
    });
    parts += count * kPart;
    count = kQueryRows;
    __syncthreads();
  }
  for_each_run<Dim>(owned, [&](int head, int col) {
    store_outputs<T>(p.args, segment.row, heads.first + first + head, col,
                     merge_parts<Dim>(parts + head * count * kPart, count, kPart, col).normalized());
  });
}

/// Half a warp takes each query head and, where the segment has the new token, its key and its value. Those two go to
/// `fresh` and to the cache.
template <typename Tile, typename T, typename Cached>
__device__ __forceinline__ void prepare_heads(const DecodeParams& p, const DecodeSegment& segment,
                                              const CacheWalk<Tile::kTokens>& walk, T* queries, Cached* fresh) {
  const DecodeAttentionArgs& args = p.args;
  const HeadShape& shape = args.rotary.shape;
  const TaskHeads& heads = segment.heads;
  const int last = walk.tiles() - 1;
  const int item = threadIdx.x / kHeadLanes;
  const int beyond = item - heads.count;
  if (beyond >= (segment.end > last ? 2 : 0)) return;
  const int head = beyond < 0 ? heads.first + item : shape.heads + beyond * shape.kv_heads + heads.kv_head;
  const HeadTransform<T> transform(args.rotary, head, walk.prefix + walk.own - 1);
  const int64_t at = cache_offset(shape, walk.slot(last) + walk.tokens_in(last) - 1, heads.kv_head);
  wait_for_producers();
  const Vec result = transform.apply(args.qkv, args.rotary, segment.row, head);
  if (beyond < 0) return store_head(queries + item * Tile::kQueryStride, shape.dim, result);
  store_head(fresh + beyond * Tile::kStride, shape.dim, result);
  void* cache = beyond == 0 ? args.cache.keys.data : args.cache.values.data;
  if (heads.appends) store_head(static_cast<Cached*>(cache) + at, shape.dim, result);
}

/// Attends over the segment's tiles. Shared memory holds the queries, the new key and value, and each warp's tile.
template <typename T, typename Cached, int Dim>
__device__ __forceinline__ void attend_segment(const DecodeParams& p, const DecodeSegment& segment,
                                               unsigned char* memory) {
  using Tile = DecodeTile<T, Cached, Dim>;
  const HeadShape& shape = p.args.rotary.shape;
  const auto uniform = [](int value) { return __shfl_sync(kWholeWarp, value, 0); };  // which spares a register
  const int warp = uniform(threadIdx.x / 32);
  const int warps = blockDim.x / 32;
  const int lane = threadIdx.x % 32;
  T* queries = reinterpret_cast<T*>(memory);
  auto* fresh = reinterpret_cast<Cached*>(queries + kQueryRows * Tile::kQueryStride);
  auto* mine = reinterpret_cast<Cached*>(memory + Tile::kFreshBytes + warp * Tile::kBytes);
  const auto* keys = static_cast<const Cached*>(p.args.cache.keys.data);
  const auto* values = static_cast<const Cached*>(p.args.cache.values.data);
  const CacheWalk<Tile::kTokens> walk(p.args.rows, uniform(segment.row));
  const int last = walk.tiles() - 1;
  const int begin = uniform(segment.begin) + warp;
  const int end = uniform(segment.end);
  const typename Tile::Copier copier(mine);

  // Loads return in order, so a look-up in the page table would wait for every copy before it. Each lane therefore
  // holds the place of one of the warp's next 32 tiles.
  uint32_t place = 0;  // in heads
  const auto request = [&](int tile, int turn) {
    if (tile >= end) return;
    if (turn % 32 == 0) {
      const HeadShape counted{shape.heads, shape.kv_heads, 1};
      const CacheWalk<Tile::kTokens> again(p.args.rows, segment.row);  // so that the loop needn't hold the table
      place = cache_offset(counted, again.slot(min(tile + lane * warps, last)), segment.heads.kv_head);
    }
    const int64_t at = int64_t{__shfl_sync(kWholeWarp, place, turn % 32)} * shape.dim;
    copier.request(keys + at, values + at, walk.tokens_in(tile) - (tile == last ? 1 : 0), shape.dim);
  };
  request(begin, 0);
  if (lane > 0 && warp + (lane - 1) * warps < p.prefetch && begin + lane * warps < end) {
    for (const Cached* from : {keys, values})
      prefetch_bytes(from + int64_t{place} * shape.dim, Tile::kTokens * shape.dim * sizeof(Cached));
  }
  prepare_heads<Tile>(p, segment, walk, queries, fresh);
  wait_for_producers();
  __syncthreads();

  if (begin < end) {
    DecodeMath<T, Cached, Dim> math(queries, p.scale);
#pragma unroll 1
    for (int tile = begin, turn = 1; tile < end; tile += warps, ++turn) {
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncwarp();
      if (tile == last) Tile::insert(mine, walk.tokens_in(last) - 1, fresh);
      math.attend(mine, walk.tokens_in(tile));
      __syncwarp();
      request(tile + warps, turn);
    }
    math.store_parts(reinterpret_cast<float*>(mine));
  }
  __syncthreads();
  merge_warps<T, Dim>(p, segment, reinterpret_cast<float*>(memory + Tile::kFreshBytes), Tile::kBytes / sizeof(float));
}

template <typename T, typename Cached, int Dim>
__global__ void __launch_bounds__(32 * kDecodeWarps, sizeof(T) == 2 ? 2 : 1)
    decode_attention_kernel(const __grid_constant__ DecodeParams p) {
  using Tile = DecodeTile<T, Cached, Dim>;
  using Walk = CacheWalk<Tile::kTokens>;
  extern __shared__ __align__(16) unsigned char decode_memory[];
  __shared__ int row_tiles[kMostDealt];
  __shared__ DecodeSegment segment;
  release_dependents();
  const DecodeAttentionArgs& args = p.args;
  const int rows = static_cast<int>(args.out.rows);
  const int row_tasks = args.rotary.shape.kv_heads * p.head_batches;
  const bool deals = p.mailbox != nullptr;
#pragma unroll 1
  for (int i = threadIdx.x; i < Tile::kFreshBytes / 16; i += blockDim.x)
    reinterpret_cast<uint4*>(decode_memory)[i] = {};
  bool finished = false;
  if (deals) {
    if (threadIdx.x < rows) finished = (row_tiles[threadIdx.x] = Walk(args.rows, threadIdx.x).tiles()) == 0;
    finished = __syncthreads_or(finished);
  }
  if (threadIdx.x < 32) {
    const int row = blockIdx.x % rows;
    DecodeSegment found = deals ? dealt_segment(row_tiles, rows, row_tasks)
                                : DecodeSegment{.row = row,
                                                .task = static_cast<int>(blockIdx.x) / rows,
                                                .end = Walk(args.rows, row).tiles(),
                                                .blocks = 1};
    found.heads = heads_of(p, found.task);
    if (threadIdx.x == 0) segment = found;
  }
  __syncthreads();
  if (segment.end > 0) attend_segment<T, Cached, Dim>(p, segment, decode_memory);
  wait_for_producers();

  // Block b also writes the zeros of task b, if its row is finished.
  if (deals ? finished && blockIdx.x < rows * row_tasks && row_tiles[blockIdx.x % rows] == 0 : segment.end == 0) {
    const TaskHeads heads = heads_of(p, blockIdx.x / rows);
    for_each_run<Dim>(heads.count, [&](int head, int col) {
      store_outputs<T>(args, blockIdx.x % rows, heads.first + head, col, {});
    });
  }
  if (segment.blocks > 1) merge_blocks<T, Dim>(p, segment, reinterpret_cast<float*>(decode_memory));
}

}  // namespace

void CudaBackend::decode_attention(const DecodeAttentionArgs& args) {
  const HeadShape& shape = args.rotary.shape;
  const auto head_batches = static_cast<int>(ceil_div(shape.group(), kQueryRows));
  const int64_t tasks = args.out.rows * shape.kv_heads * head_batches;
  const bool roomy = context_.max_shared_bytes > kLargerShareBytes;
  const bool quantizes =
      (args.rowwise.encoding == Encoding{Format::E4m3, Scaling::Block} || is_widened_mx(args.rowwise.encoding)) &&
      shape.dim == kScaleBlock;
  const auto run = [&]<typename T, typename Cached, int Dim>() {
    using Tile = DecodeTile<T, Cached, Dim>;
    // One block a multiprocessor keeps enough bytes in flight. A merging block holds a part from each of the others.
    constexpr int kPartBytes = kPartFloats<Dim> * sizeof(float);
    const int most_parts = (roomy ? kDecodeWarps : kFewerWarps) * Tile::kBytes / kPartBytes - kQueryRows;
    const int dealt = std::min({context_.multiprocessors, most_parts, kMostDealt});
    const bool deals = tasks <= dealt;
    const bool alone = deals && roomy && context_.capability >= 90;
    const int64_t blocks = deals ? dealt : tasks;
    const int warps = roomy && (deals || Dim > 64) ? kDecodeWarps : kFewerWarps;
    const int bytes = std::max(Tile::kFreshBytes + warps * Tile::kBytes, alone ? kOverHalfBytes : 0);
    DecodeParams params{.args = args,
                        .head_batches = head_batches,
                        .prefetch = alone ? kPrefetchedTiles : 0,
                        .scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(shape.dim))};
    if (!quantizes) params.args.rowwise = {};
    if (deals) params.mailbox = arrivals_.get<float>(blocks * kQueryRows * kPartFloats<Dim>);
    launch(context_, "in decode attention", decode_attention_kernel<T, Cached, Dim>,
           {static_cast<unsigned>(blocks), 32U * warps, bytes, true}, params);
  };
  const auto run_padded = [&]<typename T, typename Cached>(T, Cached) {
    if (shape.dim <= 64) return run.template operator()<T, Cached, 64>();
    run.template operator()<T, Cached, 128>();
  };
  if (args.cache.keys.format == Format::E4m3) {
    run_padded(Bf16{}, Fp8{});
  } else {
    with_type(args.out.format, [&](auto element) { run_padded(element, element); });
  }
  if (!quantizes) quantize({args.out, args.rowwise});
}

}  // namespace rlbits::kernels::cuda

// Attention of one new token a row over the paged cache, with its RoPE and its append to the cache.
//
// Bound by reading the cache, so a block reads one KV head once for up to eight query heads, which are the rows of a
// tensor-core tile. Each warp streams its own tiles of tokens through its own stages of shared memory, with no barrier
// in the loop, and starts before the QKV matmul has finished. Where rows are too few to fill the card, several blocks
// split a context, and the last to finish merges their parts.
#include "kernels/cuda/attention/decode_tile.cuh"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/ops/rope.cuh"
#include "kernels/cuda/quantize/widened_mx.cuh"

namespace rlbits::kernels::cuda {
namespace {

constexpr int kDecodeWarps = 4;
constexpr int kDecodeThreads = 32 * kDecodeWarps;

struct DecodeParams {
  DecodeAttentionArgs args;
  int stages;    ///< 3, or 2 on cards with less shared memory
  int prefetch;  ///< tiles a warp, beyond its stages, that are fetched early into L2
  float* parts;
  unsigned* arrivals;
};

/// The tiles of a row's cache: those of its prefix, then its own, the last of which ends in the new token.
template <int Tokens>
struct CacheWalk {
  const int32_t* pages;
  int prefix;
  int own;  ///< with the new token

  [[nodiscard]] __device__ int prefix_tiles() const { return (prefix + Tokens - 1) / Tokens; }
  [[nodiscard]] __device__ int tiles() const { return prefix_tiles() + (own + Tokens - 1) / Tokens; }
  [[nodiscard]] __device__ int tokens_in(int tile) const {
    return min(Tokens, tile < prefix_tiles() ? prefix - tile * Tokens : own - (tile - prefix_tiles()) * Tokens);
  }
  [[nodiscard]] __device__ int64_t slot(int tile) const {
    const int own_start = (prefix + kPageTokens - 1) / kPageTokens * kPageTokens;
    const unsigned place = tile < prefix_tiles() ? tile * Tokens : own_start + (tile - prefix_tiles()) * Tokens;
    return int64_t{pages[place / kPageTokens]} * kPageTokens + place % kPageTokens;
  }
};

/// A partial result of one head: `Dim` unnormalised outputs, then the softmax's largest score and its sum.
template <int Dim>
inline constexpr int kPartFloats = Dim + 4;

/// Merges four columns, from `col` on, of `count` parts that lie `stride` floats apart. The loads of a `Batch` of
/// parts are in flight together.
template <int Dim, int Batch>
__device__ __forceinline__ Floats<4> merge_parts(const float* parts, int count, int stride, int col,
                                                 OnlineSoftmax& total) {
  Floats<4> out = {};
  for (int first = 0; first < count; first += Batch) {
    Floats<2> softmax[Batch];
    Floats<4> values[Batch];
    float largest = total.largest;
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const float* part = parts + min(first + i, count - 1) * stride;
      softmax[i] = load<2>(part + Dim);
      values[i] = load<4>(part + col);
      largest = fmaxf(largest, softmax[i][0]);
    }
    const float kept = exp2f(total.largest - largest);
    total.largest = largest;
    total.sum *= kept;
#pragma unroll
    for (int j = 0; j < 4; ++j) out[j] *= kept;
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const float weight = first + i < count ? exp2f(softmax[i][0] - largest) : 0;
      total.sum += weight * softmax[i][1];
#pragma unroll
      for (int j = 0; j < 4; ++j) out[j] += weight * values[i][j];
    }
  }
  return out;
}

/// Stores four of a row's outputs. A warp holds a head, which where `rowwise` is given is one block of it.
template <typename T>
__device__ __forceinline__ void store_outputs(const DecodeAttentionArgs& args, int col, Floats<4> values) {
  const Operand& to = args.rowwise;
  const int64_t at = blockIdx.x * args.out.cols + col;
  if (to.data == nullptr) return store(static_cast<T*>(args.out.data) + at, values);
  values = rounded<T>(values);
  if (is_widened_mx(to.encoding))
    return store_widened_mx(values, to.encoding.rule, static_cast<Bf16*>(to.data) + at - col, col);
  const float largest =
      larger_magnitude(larger_magnitude(values[0], values[1]), larger_magnitude(values[2], values[3]));
  const FloatScale scale =
      float_scale(to.encoding, __uint_as_float(__reduce_max_sync(kWholeWarp, __float_as_uint(largest))));
#pragma unroll
  for (int j = 0; j < 4; ++j) values[j] *= scale.multiplier;
  store(static_cast<Fp8*>(to.data) + at, values);
  if (col % kScaleBlock != 0) return;
  static_cast<float*>(to.scales)[float_scale_index(Scaling::Block, blockIdx.x, col, to.rows, to.cols)] = scale.scale;
}

/// Merges the warps' parts, which lie `stride` floats apart, and then the blocks' where the context is split.
template <typename T, int Dim>
__device__ __forceinline__ void write_output(const DecodeParams& p, const float* warp_parts, int stride, int first_col,
                                             int heads) {
  constexpr int kPart = kPartFloats<Dim>;
  const int dim = p.args.rotary.shape.dim;
  const auto for_each_run = [&](const auto& visit) {
    for (int i = 4 * threadIdx.x; i < heads * Dim; i += 4 * kDecodeThreads) {
      if (i % Dim < dim) visit(i / Dim, i % Dim);
    }
  };
  const auto finish = [&]<int Batch>(const float* parts, int count, int apart) {
    for_each_run([&](int head, int col) {
      OnlineSoftmax total;
      Floats<4> values = merge_parts<Dim, Batch>(parts + head * kPart, count, apart, col, total);
#pragma unroll
      for (int j = 0; j < 4; ++j) values[j] /= total.sum;
      store_outputs<T>(p.args, first_col + head * dim + col, values);
    });
  };
  if (gridDim.z == 1) return finish.template operator()<kDecodeWarps>(warp_parts, kDecodeWarps, stride);

  const int64_t unit = int64_t{blockIdx.x} * gridDim.y + blockIdx.y;
  float* block_parts = p.parts + unit * gridDim.z * kQueryRows * kPart;
  for_each_run([&](int head, int col) {
    OnlineSoftmax total;
    float* part = block_parts + (blockIdx.z * kQueryRows + head) * kPart;
    store(part + col, merge_parts<Dim, kDecodeWarps>(warp_parts + head * kPart, kDecodeWarps, stride, col, total));
    if (col == 0) store(part + Dim, Floats<2>{total.largest, total.sum});
  });
  if (arrives_last(p.arrivals + unit, gridDim.z))
    finish.template operator()<16>(block_parts, gridDim.z, kQueryRows * kPart);
}

/// Block (row, KV head and its batch of query heads, split).
template <typename T, typename Cached, int Dim>
__global__ void __launch_bounds__(kDecodeThreads) decode_attention_kernel(const __grid_constant__ DecodeParams p) {
  using Tile = DecodeTile<T, Cached, Dim>;
  extern __shared__ __align__(16) unsigned char decode_memory[];
  release_dependents();
  const DecodeAttentionArgs& args = p.args;
  const HeadShape& shape = args.rotary.shape;
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  T* queries = reinterpret_cast<T*>(decode_memory);
  auto* fresh = reinterpret_cast<Cached*>(queries + kQueryRows * Tile::kQueryStride);  // the new key, then its value
  Cached* stages = fresh + 2 * Tile::kStride;
  Cached* my_stages = stages + warp * p.stages * Tile::kElements;
  auto* keys = static_cast<Cached*>(args.cache.keys.data);
  auto* values = static_cast<Cached*>(args.cache.values.data);

  const int64_t row = blockIdx.x;
  const int batches = gridDim.y / shape.kv_heads;
  const int kv_head = blockIdx.y / batches;
  const int first_head = kv_head * shape.group() + blockIdx.y % batches * kQueryRows;
  const int heads = min(kQueryRows, (kv_head + 1) * shape.group() - first_head);
  const int first_col = first_head * shape.dim;
  const CacheWalk<Tile::kTokens> walk{args.rows.page_table + row * args.rows.max_pages, args.rows.prefix_lengths[row],
                                      args.rows.generated[row] + 1};
  if (walk.own > args.rows.limits[row]) {
    wait_for_producers();
    for (int i = 4 * threadIdx.x; blockIdx.z == 0 && i < heads * shape.dim; i += 4 * kDecodeThreads)
      store_outputs<T>(args, first_col + i, {});
    return;
  }

  const int last = walk.tiles() - 1;
  const int share = last / gridDim.z + 1;
  const int begin = blockIdx.z * share + warp;
  const int end = min(last + 1, static_cast<int>(blockIdx.z + 1) * share);
  // Loads return in order, so a look-up in the page table would wait for every copy before it. Each lane therefore
  // holds the place of one of the warp's next 32 tiles.
  int requested = 0;
  int64_t place = 0;
  const auto request = [&](int stage) {
    const int tile = begin + requested * kDecodeWarps;
    if (tile < end) {
      if (requested % 32 == 0) place = cache_offset(shape, walk.slot(min(tile + lane * kDecodeWarps, last)), kv_head);
      const int64_t at = __shfl_sync(kWholeWarp, place, requested % 32);
      Tile::request(my_stages + stage * Tile::kElements, keys + at, values + at,
                    walk.tokens_in(tile) - (tile == last ? 1 : 0), shape.dim);
    }
    ++requested;
    asm volatile("cp.async.commit_group;");
  };
  for (int stage = 0; stage < p.stages; ++stage) request(stage);
  if (const int tile = begin + (p.stages + lane) * kDecodeWarps; lane < p.prefetch && tile < end) {
    const int64_t at = cache_offset(shape, walk.slot(tile), kv_head);
    for (const Cached* from : {keys + at, values + at})
      prefetch_bytes(from, Tile::kTokens * shape.dim * sizeof(Cached));
  }
  for (int i = threadIdx.x; i < Tile::kFreshBytes / 16; i += kDecodeThreads)
    reinterpret_cast<uint4*>(decode_memory)[i] = {};
  __syncthreads();

  // Half a warp takes each query head, the new key and the new value. One block also appends those two to the cache.
  for (int item = threadIdx.x / kHeadLanes; item < heads + 2; item += kDecodeThreads / kHeadLanes) {
    const int head = item < heads ? first_head + item : shape.heads + (item - heads) * shape.kv_heads + kv_head;
    const HeadTransform<T> transform(args.rotary, head, walk.prefix + walk.own - 1);
    const int64_t at = cache_offset(shape, walk.slot(last) + walk.tokens_in(last) - 1, kv_head);
    wait_for_producers();
    const Vec result = transform.apply(args.qkv, args.rotary, row, head);
    if (item < heads) {
      store_head(queries + item * Tile::kQueryStride, shape.dim, result);
      continue;
    }
    store_head(fresh + (item - heads) * Tile::kStride, shape.dim, result);
    if (blockIdx.z == 0 && blockIdx.y % batches == 0)
      store_head((item == heads ? keys : values) + at, shape.dim, result);
  }
  wait_for_producers();
  __syncthreads();

  Tile math(queries, shape.dim);
  for (int tile = begin, stage = 0; tile < end; tile += kDecodeWarps, stage = stage + 1 == p.stages ? 0 : stage + 1) {
    if (p.stages == 3) {
      asm volatile("cp.async.wait_group 2;" ::: "memory");
    } else {
      asm volatile("cp.async.wait_group 1;" ::: "memory");
    }
    __syncwarp();
    Cached* staged = my_stages + stage * Tile::kElements;
    if (tile == last) Tile::insert(staged, walk.tokens_in(last) - 1, fresh);
    math.attend(staged, walk.tokens_in(tile));
    __syncwarp();
    request(stage);
  }

  float* part = reinterpret_cast<float*>(my_stages) + lane / 4 * kPartFloats<Dim>;
  math.store_outputs(part);
  const float sum = math.softmax.row_sum();
  if (lane % 4 == 0) store(part + Dim, Floats<2>{math.softmax.largest, sum});
  __syncthreads();
  write_output<T, Dim>(p, reinterpret_cast<float*>(stages), p.stages * Tile::kElements * sizeof(Cached) / sizeof(float),
                       first_col, heads);
}

/// One block a multiprocessor already keeps enough bytes in flight, and merging costs a few microseconds.
unsigned context_splits(const Context& context, int64_t blocks, int max_pages) {
  constexpr int kFewestPages = 4;
  if (4 * blocks >= 3 * context.multiprocessors) return 1;
  return static_cast<unsigned>(
      std::clamp<int64_t>(context.multiprocessors / blocks, 1, ceil_div(max_pages, kFewestPages)));
}

}  // namespace

void CudaBackend::decode_attention(const DecodeAttentionArgs& args) {
  const HeadShape& shape = args.rotary.shape;
  dim3 blocks(static_cast<unsigned>(args.out.rows), shape.kv_heads * blocks_for(shape.group(), kQueryRows));
  const int64_t units = int64_t{blocks.x} * blocks.y;
  blocks.z = context_splits(context_, units, args.rows.max_pages);
  const bool quantizes =
      (args.rowwise.encoding == Encoding{Format::E4m3, Scaling::Block} || is_widened_mx(args.rowwise.encoding)) &&
      shape.dim == kScaleBlock;
  const auto run = [&]<typename T, typename Cached, int Dim>() {
    const auto shared_bytes = [](int stages) {
      using Tile = DecodeTile<T, Cached, Dim>;
      return Tile::kFreshBytes + kDecodeWarps * stages * Tile::kElements * static_cast<int>(sizeof(Cached));
    };
    const bool alone = context_.capability >= 90 && context_.max_shared_bytes >= kOverHalfBytes &&
                       units * blocks.z <= context_.multiprocessors;
    DecodeParams params{args, shared_bytes(3) <= context_.max_shared_bytes ? 3 : 2, alone ? 2 : 0};
    if (!quantizes) params.args.rowwise = {};
    if (blocks.z > 1) {
      params.parts = partials_.get<float>(units * blocks.z * kQueryRows * kPartFloats<Dim>);
      params.arrivals = arrivals_.get<unsigned>(units);
    }
    launch(context_, "in decode attention", decode_attention_kernel<T, Cached, Dim>,
           {blocks, kDecodeThreads, std::max(shared_bytes(params.stages), alone ? kOverHalfBytes : 0), true}, params);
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

// Chooses the decode GEMM's tiles, and launches it.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/cuda/gemm/skinny_kernel_sm90.cuh"
#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/gemm/skinny_widening.hpp"

namespace rlbits::kernels::cuda {
namespace {

SkinnyKind kind_of(const MatmulArgs& args) {
  const Encoding& weights = args.b.encoding;
  if (weights.format == Format::I4) return SkinnyKind::Int4;
  if (weights.weight_only()) return weights.scales().second_level ? SkinnyKind::Nvfp4 : SkinnyKind::Mxfp4;
  if (weights.scaling == Scaling::Mx) return SkinnyKind::Mx;
  if (weights.scaling == Scaling::Tile) return SkinnyKind::Block;
  if (weights.format == Format::I8) return SkinnyKind::Int8;
  if (weights.format == Format::F16) return SkinnyKind::F16;
  return weights.scaled() ? SkinnyKind::Fp8 : SkinnyKind::Bf16;
}

bool has_kernel_for(const MatmulArgs& args) {
  const Encoding& tokens = args.a.encoding;
  const Encoding& weights = args.b.encoding;
  const auto whole_lines = [](const Encoding& e) { return e.scaling == Scaling::Tensor || e.scaling == Scaling::Row; };
  if (four_bit(weights.format)) return weights.weight_only() && tokens.format == Format::Bf16;
  if (weights.scaling == Scaling::Mx) return weights.format == Format::E4m3;
  if (tokens.format != weights.format) return false;
  if (!weights.scaled()) return bytes_of(weights.format) == 2;
  if (weights.scaling == Scaling::Tile) return weights.format == Format::E4m3 && tokens.scaling == Scaling::Block;
  return whole_lines(tokens) && whole_lines(weights) &&
         (weights.format == Format::I8 || (weights.format == Format::E4m3 && args.fast_accumulation));
}

bool takes_operands(const Context& context, const MatmulArgs& args) {
  return has_hopper_kernels(context) && args.generation && has_kernel_for(args) &&
         args.out.format == (kind_of(args) == SkinnyKind::F16 ? Format::F16 : Format::Bf16) && !args.a.transposed &&
         !args.b.transposed && !args.accumulate && args.b.rows % 16 == 0 && args.b.bytes() / args.b.rows % 16 == 0;
}

/// A tile of SwiGLU's widened MX tokens must be whole blocks, of so many rows of weights each.
constexpr int kMxBlockRows = 2 * kMxBlock;

bool wants_widened_mx(const MatmulArgs& args) {
  const QuantizedOutput& output = args.activated;
  return kind_of(args) == SkinnyKind::Mx && skinny_activates(args) && is_widened_mx(output.rowwise.encoding) &&
         output.rowwise.data == output.wide.data && args.b.rows % kMxBlockRows == 0;
}

int row_scale_bytes_of(const MatmulArgs& args) {
  const ScaleSpec spec = args.b.encoding.scales();
  return spec.step_major ? static_cast<int>(spec.scale_size() * spec.across(kStepCols)) : 0;
}

int steps_of(const MatmulArgs& args) { return static_cast<int>(ceil_div(args.b.bytes() / args.b.rows, kStepBytes)); }

dim3 blocks_of(const MatmulArgs& args, const SkinnyShape& shape) {
  return dim3(shape.splits, blocks_for(args.a.rows, shape.tokens), blocks_for(args.b.rows, shape.rows));
}

int64_t block_count(const MatmulArgs& args, const SkinnyShape& shape) {
  const dim3 blocks = blocks_of(args, shape);
  return int64_t{blocks.x} * blocks.y * blocks.z;
}

int stage_bytes_of(const MatmulArgs& args, const SkinnyShape& shape) {
  return (shape.rows + token_tiles(kind_of(args)) * shape.tokens) * kStepBytes;
}

/// The gate and up matrix is a layer's largest, so it takes the larger part of a multiprocessor where it can.
bool runs_alone(const Context& context, const MatmulArgs& args, const SkinnyShape& shape) {
  const int64_t blocks = block_count(args, shape);
  return skinny_activates(args) && shape.splits == 1 && blocks <= context.multiprocessors &&
         4 * blocks >= 3 * context.multiprocessors;
}

/// A block's shared memory.
struct SkinnyMemory {
  int stages;
  int bytes;
  WideningRings widening;

  SkinnyMemory(const Context& context, const MatmulArgs& args, const SkinnyShape& shape, int tile_tokens) {
    constexpr int kWholeBytes = 222 << 10;
    const bool wide = shape.tokens > kWidestShared;
    const bool whole = wide || (widens(kind_of(args)) && shape.tokens == kWidestShared && shape.rows > 3 * kTileRows);
    const bool alone = runs_alone(context, args, shape);
    const int each = stage_bytes_of(args, shape) + (kind_of(args) == SkinnyKind::Block ? 4 * shape.tokens : 0) +
                     shape.rows * row_scale_bytes_of(args);
    const int overread = std::max(0, static_cast<int>(round_up(shape.rows, kTileRows)) * kStepBytes - each);
    const int room = (whole ? kWholeBytes : (alone ? kLargerShareBytes : kSmallerShareBytes)) - overread;
    // Where multiprocessors take two blocks each, shallow rings leave room for the next kernel's.
    const int most = block_count(args, shape) > context.multiprocessors ? 5 : kMostStages;
    stages = std::min({most, room / each, static_cast<int>(ceil_div(steps_of(args), shape.splits))});
    int rings = stages * each + overread;
    if (widens(kind_of(args))) {
      widening = {kind_of(args),
                  shape.tokens,
                  tile_tokens,
                  shape.rows * (kStepBytes + row_scale_bytes_of(args)),
                  static_cast<int>(ceil_div(steps_of(args), shape.splits)),
                  room};
      rings = widening.bytes;
    }
    const int inbox = static_cast<int>(round_up(shape.tokens / 8, shape.splits)) * 2 * shape.rows * 16;
    const int epilogue =
        shape.splits > 1 ? inbox : (wide || skinny_quantizes(args, shape) ? 2 * shape.tokens * (shape.rows + 8) : 0);
    bytes = std::max(std::max(rings, epilogue) + kSwizzleBytes, alone ? kOverHalfBytes : 0);
  }
};

/// Shapes with a tile of that many tokens, those that fill the card most evenly first.
std::vector<SkinnyShape> even_shapes(const Context& context, const MatmulArgs& args, int tokens) {
  constexpr int kLargestCluster = 8;
  std::vector<SkinnyShape> shapes;
  const auto consider = [&](int64_t rows, int splits) {
    const auto most = static_cast<int64_t>(most_rows(kind_of(args), tokens));
    const SkinnyShape shape{static_cast<int32_t>(std::min(round_up(rows, 16), most)), splits, tokens};
    const bool fits = splits == 1 || block_count(args, shape) <= 2 * context.multiprocessors;
    if (fits && std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
  };
  // One multiprocessor takes in only about twice its share of the memory's bandwidth, so each should get equal work.
  // Clusters can't reach them all, because a cluster lies within one group of multiprocessors.
  for (const int percent : {100, 91, 200, 182}) {
    for (int splits = 1; splits <= std::min(kLargestCluster, steps_of(args)); ++splits) {
      const int64_t tiles = percent * context.multiprocessors / 100 / splits / ceil_div(args.a.rows, tokens);
      const int64_t rows = ceil_div(args.b.rows, std::max<int64_t>(tiles, 1));
      // A warpgroup that widens takes as long for part of its rows as for all.
      if (widens(kind_of(args))) consider(round_up(rows, kTileRows), splits);
      if (!wants_widened_mx(args)) consider(rows, splits);
    }
  }
  for (const int rows : {80, 128}) consider(rows, 1);
  const auto alone = [&](const SkinnyShape& shape) { return runs_alone(context, args, shape); };
  if (std::ranges::any_of(shapes, alone)) std::erase_if(shapes, std::not_fn(alone));
  if (widens(kind_of(args))) consider(2 * kTileRows, 1);
  std::ranges::stable_sort(
      shapes, {}, [&](const SkinnyShape& s) { return std::abs(block_count(args, s) - context.multiprocessors); });
  return shapes;
}

/// The widths of tile to try for more than `kWidestShared` tokens: each that takes fewer tiles than the one before.
std::vector<int> wide_tiles(const MatmulArgs& args) {
  std::vector<int> widths{kWidestShared};
  for (const int tokens : kWideningTokens) {
    const bool exists = tokens <= widest_tile(kind_of(args)) &&
                        (widens(kind_of(args)) || std::has_single_bit(static_cast<unsigned>(tokens)));
    if (exists && ceil_div(args.a.rows, tokens) < ceil_div(args.a.rows, widths.back())) widths.push_back(tokens);
  }
  return widths;
}

/// A rough count, which only ranks shapes: a step is bound by the tensor cores or by its bytes from L2.
int64_t estimated_cycles(const Context& context, const MatmulArgs& args, const SkinnyShape& shape) {
  constexpr int64_t kBytesACycle = 30;
  constexpr int64_t kStartCycles = 1500;
  const int64_t tensor = ceil_div(shape.rows, kTileRows) * 2 * shape.tokens * token_tiles(kind_of(args));
  const int64_t step = std::max(tensor, stage_bytes_of(args, shape) / kBytesACycle);
  const int64_t epilogue = int64_t{shape.rows} * shape.tokens * (shape.splits > 1 ? 6 : 2) / kBytesACycle;
  const int reached = context.multiprocessors * (shape.splits > 2 ? 91 : 100) / 100;
  return ceil_div(block_count(args, shape), reached) *
         (kStartCycles + ceil_div(steps_of(args), shape.splits) * step + epilogue);
}

/// Experts have only the tiles that share a multiprocessor.
template <SkinnyKind Kind, int Tokens = kNarrowestTile>
SkinnyKernel kernel_of(int tokens, bool grouped) {
  if constexpr (Tokens < widest_tile(Kind)) {
    if (tokens > Tokens) return kernel_of<Kind, 2 * Tokens>(tokens, grouped);
  }
  if constexpr (Tokens <= kWidestShared) {
    if (grouped) return skinny_kernel<Kind, Tokens, ExpertPart>;
  }
  return skinny_kernel<Kind, Tokens, DensePart>;
}

/// With no `groups.offsets`, there is one matrix.
void launch_skinny(const Context& context, const MatmulArgs& args, const SkinnyShape& shape, const ExpertStride& stride,
                   const ExpertGroups& groups) {
  const bool grouped = groups.offsets != nullptr;
  const SkinnyKind kind = kind_of(args);
  dim3 blocks = blocks_of(args, shape);
  const auto token_rows = grouped ? shape.tokens : static_cast<int>(round_up(ceil_div(args.a.rows, blocks.y), 8));
  if (grouped) blocks.y = sorted_capacity(groups.pairs(), groups.experts, shape.tokens) / shape.tokens;
  const SkinnyMemory memory(context, args, shape, token_rows);
  const bool activates = skinny_activates(args);
  const int64_t group_bytes = (activates ? 8 : 16) * args.b.bytes() / args.b.rows;
  const int64_t expert_groups = stride.data / group_bytes;
  const SkinnyParams params{
      .out = (activates ? args.activated.wide : args.out).as<uint16_t>(),
      .token_scales = static_cast<const float*>(args.a.scales),
      .weight_scales = args.b.scales,
      .scales_tokens = args.a.encoding.scaling == Scaling::Row,
      .scales_weights = args.b.encoding.scaling == Scaling::Row,
      .activates = activates,
      .rounds_to_mx = !grouped && skinny_quantizes(args, shape),
      .mx_rule = args.activated.rowwise.encoding.rule,
      .tokens = static_cast<int>(args.a.rows),
      .tile_tokens = token_rows,
      .outputs = static_cast<int>(args.b.rows),
      .steps = steps_of(args),
      .rows = shape.rows,
      .stages = widens(kind) ? memory.widening.token_stages : memory.stages,
      .stage_bytes = widens(kind) ? memory.widening.chunk_bytes : stage_bytes_of(args, shape),
      .copied_bytes = (shape.rows + token_rows) * kStepBytes,
      .weight_stages = memory.widening.weight_stages,
      .early_steps = shape.tokens > kWidestShared ? 2 : kMostStages,
      .row_scale_bytes = row_scale_bytes_of(args),
      .tensor_scale = static_cast<int>(block_scale_bytes(args.b.encoding.scaling, args.b.rows, args.b.cols) / 4),
      .offsets = groups.offsets,
      .experts = groups.experts,
      .expert_groups = static_cast<int>(expert_groups),
      .expert_scale_bytes = stride.scales};
  const TmaLayout weights{.rows = 8,
                          .box_rows = 8,
                          .halves = 2,
                          .half_stride = activates ? args.b.rows / 2 : 8,
                          .groups = (groups.experts - 1) * expert_groups + args.b.rows / 16,
                          .box_groups = shape.rows / 16,
                          .group_bytes = group_bytes};
  constexpr SkinnyKernel (*kFamilies[])(int, bool) = {kernel_of<SkinnyKind::Bf16>, kernel_of<SkinnyKind::F16>,
                                                      kernel_of<SkinnyKind::Fp8>, kernel_of<SkinnyKind::Int8>,
                                                      kernel_of<SkinnyKind::Block>};
  const SkinnyKernel kernel = widens(kind) ? widening_kernel(kind, shape.tokens, grouped)
                                           : kFamilies[static_cast<int>(kind)](shape.tokens, grouped);
  const Grid grid{.blocks = blocks,
                  .threads = 128 * blocks_for(shape.rows, kTileRows) + 32,
                  .shared_bytes = memory.bytes,
                  .early = true,
                  .cluster = static_cast<unsigned>(shape.splits)};
  launch(context, "in a decode matmul", kernel, grid, tma_descriptor(args.b, weights),
         tma_descriptor(args.a, token_rows), params);
}

}  // namespace

bool skinny_applies(const Context& context, const MatmulArgs& args) {
  // For a prefill, 4-bit weights are better widened once.
  return takes_operands(context, args) &&
         (args.a.rows <= kDecodeRows || (skinny_has_no_rival(args) && !args.b.encoding.weight_only()));
}

bool skinny_applies(const Context& context, const MatmulArgs& args, const ExpertStride& stride) {
  constexpr int64_t kMostRows = int64_t{UINT16_MAX - kMostExperts} * kWidestShared;  // that a grid can cover
  return takes_operands(context, args) && stride.data % (16 * args.b.bytes() / args.b.rows) == 0 &&
         args.a.rows <= kMostRows;
}

bool skinny_quantizes(const MatmulArgs& args, const SkinnyShape& shape) {
  return wants_widened_mx(args) && shape.splits == 1 && shape.rows % kMxBlockRows == 0;
}

std::vector<SkinnyShape> skinny_shapes(const Context& context, const MatmulArgs& args) {
  constexpr size_t kMostShapes = 18;
  const int kept = args.a.rows <= kDecodeRows ? 6 : 2;  // of each width
  if (!skinny_applies(context, args)) return {};
  const auto covering = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(args.a.rows)));
  if (covering <= kWidestShared)
    return even_shapes(context, args, std::max(covering, widens(kind_of(args)) ? kWideningTokens[0] : kNarrowestTile));
  const auto cycles = [&](const SkinnyShape& shape) { return estimated_cycles(context, args, shape); };
  std::vector<SkinnyShape> shapes;
  for (const int tokens : wide_tiles(args)) {
    std::vector<SkinnyShape> alike = even_shapes(context, args, tokens);
    std::ranges::stable_sort(alike, {}, cycles);
    shapes.insert(shapes.end(), alike.begin(), alike.begin() + std::min<int64_t>(kept, std::ssize(alike)));
  }
  std::ranges::stable_sort(shapes, {}, cycles);
  if (shapes.size() > kMostShapes) shapes.resize(kMostShapes);
  return shapes;
}

void skinny_matmul(const Context& context, const MatmulArgs& args, const SkinnyShape& shape) {
  launch_skinny(context, args, shape, {}, {});
}

void skinny_matmul(const Context& context, const MatmulArgs& args, const ExpertStride& stride,
                   const ExpertGroups& groups) {
  // An expert that outgrows its tile has its weights read twice, so a tile holds twice the mean.
  int tokens = kNarrowestTile;
  while (tokens < kWidestShared && 2 * groups.pairs() > int64_t{tokens} * groups.experts) tokens *= 2;
  // A few tokens touch few experts, which then need short tiles to fill the card.
  const int64_t tall = std::min<int64_t>(groups.pairs(), groups.experts) * ceil_div(args.b.rows, 2 * kTileRows);
  const int64_t rows = std::min<int64_t>(args.b.rows, (tall >= 4 * context.multiprocessors ? 2 : 1) * kTileRows);
  launch_skinny(context, args, {static_cast<int32_t>(rows), 1, tokens}, stride, groups);
}

}  // namespace rlbits::kernels::cuda

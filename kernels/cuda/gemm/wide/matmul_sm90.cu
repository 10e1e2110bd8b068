// Chooses the wide decode GEMM's tiles, and launches it.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/gemm/wide/kernel_sm90.cuh"
#include "kernels/cuda/gemm/wide/matmul.hpp"

namespace rlbits::kernels::cuda {
namespace {

struct WideVariant {
  int groups;
  int rows;
  int scale_floats;
  bool splits;  ///< whether it can add the sums of a split
  void (*kernel)(CUtensorMap, CUtensorMap, WideParams);
};

template <Format F, bool Blockwise, int Groups, int Rows>
WideVariant wide_variant() {
  using G = WideGemm<F, Blockwise, Groups, Rows>;
  return {Groups, Rows, G::kScaleFloats, G::kParts == 1, wide_kernel<G>};
}

template <Format F>
std::vector<WideVariant> plain_variants() {
  return {wide_variant<F, false, 2, 144>(), wide_variant<F, false, 2, 224>(), wide_variant<F, false, 2, 288>(),
          wide_variant<F, false, 3, 144>(), wide_variant<F, false, 2, 64>(),  wide_variant<F, false, 2, 112>()};
}

std::vector<WideVariant> wide_variants(const Encoding& weights) {
  if (weights.scaling == Scaling::Tile) {
    return {wide_variant<Format::E4m3, true, 2, 144>(), wide_variant<Format::E4m3, true, 2, 224>(),
            wide_variant<Format::E4m3, true, 2, 288>(), wide_variant<Format::E4m3, true, 2, 112>(),
            wide_variant<Format::E4m3, true, 2, 64>()};
  }
  if (weights.scaling == Scaling::Mx || weights.weight_only()) return {};
  if (weights.format == Format::E4m3) return plain_variants<Format::E4m3>();
  if (weights.format == Format::I8) return plain_variants<Format::I8>();
  if (weights.format == Format::F16) return plain_variants<Format::F16>();
  return plain_variants<Format::Bf16>();
}

/// How a shape divides the matmul, and a block's shared memory.
struct WideLayout {
  int token_tiles;
  int tile_tokens;
  int tiles;
  int blocks;
  int steps;
  int stage_bytes;
  int stages;
  int scales_offset;
  int inbox_offset;
  int bytes;
  bool fits;

  WideLayout(const Context& context, const MatmulArgs& args, const WideVariant& variant, const WideShape& shape)
      : token_tiles(static_cast<int>(ceil_div(args.a.rows, 64 * variant.groups))),
        tile_tokens(static_cast<int>(round_up(ceil_div(args.a.rows, token_tiles), 8))),
        tiles(token_tiles * static_cast<int>(ceil_div(args.b.rows, shape.rows))),
        blocks(shape.splits > 1 ? tiles * shape.splits : std::min(tiles, context.multiprocessors / 2 * 2)),
        steps(static_cast<int>(ceil_div(args.b.bytes() / args.b.rows, kStepBytes))),
        stage_bytes((tile_tokens + shape.rows) * kStepBytes) {
    constexpr int kFewestStages = 4;
    // Even the larger leaves some for the short kernel before it.
    const int room = shape.shares != 0 ? 108 << 10 : 222 << 10;
    const int scale_bytes = variant.scale_floats * int{sizeof(float)};
    // A tile that isn't full is read on past its end, and its spare sums are dropped.
    const int overread = (std::max(variant.rows, 64 * variant.groups - tile_tokens) - shape.rows) * kStepBytes;
    const int inbox =
        static_cast<int>(ceil_div(ceil_div(tile_tokens, 16), shape.splits)) * (shape.splits - 1) * shape.rows * 64;
    const auto needed = static_cast<int>(tiles > blocks ? kWideStages : ceil_div(steps, shape.splits));
    stages = std::min({kWideStages, needed, (room - kSwizzleBytes - overread - inbox) / (stage_bytes + scale_bytes)});
    fits = stages >= std::min(kFewestStages, needed);
    scales_offset = stages * stage_bytes + overread;
    inbox_offset = scales_offset + stages * scale_bytes;
    bytes = std::max(inbox_offset + inbox + kSwizzleBytes, shape.shares != 0 ? 0 : kOverHalfBytes);
  }
};

/// The blocks that run at once, one on each multiprocessor. A cluster lies within one group of multiprocessors, so
/// large ones can't reach them all.
int resident_blocks(const Context& context, const WideVariant& variant, unsigned cluster) {
  if (cluster <= 2) return context.multiprocessors / 2 * 2;
  check(cudaFuncSetAttribute(variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kOverHalfBytes),
        "sizing a matmul");
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster, 1, 1};
  const cudaLaunchConfig_t config{
      dim3(cluster), dim3(128U * (variant.groups + 1)), kOverHalfBytes, context.stream, &attribute, 1};
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, variant.kernel, &config), "sizing a matmul");
  return clusters * static_cast<int>(cluster);
}

/// A rough count, which only ranks shapes. A step is bound by the tensor cores, by shared memory or by L2.
int64_t wide_cycles(const WideVariant& variant, const WideShape& shape, const WideLayout& layout) {
  constexpr int kL2BytesACycle = 45;
  constexpr int kClusterBytesACycle = 16;
  constexpr int kStartCycles = 2000;
  const int step = std::max({2 * variant.groups * variant.rows,
                             variant.groups * (64 + variant.rows) + layout.tile_tokens + shape.rows,
                             (layout.tile_tokens + (shape.rows >> shape.pairs)) * kStepBytes / kL2BytesACycle});
  const int sent = 4 * layout.tile_tokens * shape.rows * (shape.splits - 1) / shape.splits;
  const int epilogue = 4 * variant.groups * variant.rows + sent / kClusterBytesACycle;
  return kStartCycles +
         ceil_div(layout.tiles, layout.blocks) * (ceil_div(layout.steps, shape.splits) * step + epilogue);
}

}  // namespace

std::vector<WideShape> wide_shapes(const Context& context, const MatmulArgs& args) {
  constexpr double kNearTheBest = 1.3;
  constexpr size_t kMostShapes = 12;
  if (args.a.rows <= kWidestShared || args.a.rows > kDecodeRows || !skinny_applies(context, args)) return {};
  const std::vector<WideVariant> variants = wide_variants(args.b.encoding);
  std::vector<std::pair<int64_t, WideShape>> costs;
  for (int32_t index = 0; index < std::ssize(variants); ++index) {
    const WideVariant& variant = variants[index];
    const int64_t across = ceil_div(args.a.rows, 64 * variant.groups);
    for (const auto& [pairs, splits] : {std::pair{0, 1}, {1, 1}, {0, 2}, {1, 2}, {0, 3}, {0, 4}, {0, 5}, {0, 8}}) {
      if ((pairs == 1 && across % 2 != 0) || (splits > 1 && !variant.splits)) continue;
      const int64_t at_once = resident_blocks(context, variant, splits << pairs) / splits;
      if (at_once < across) continue;
      const int64_t waves = splits > 1 ? 1 : ceil_div(across * ceil_div(args.b.rows, variant.rows), at_once);
      const int64_t rows = round_up(ceil_div(args.b.rows, waves * at_once / across), 16 << pairs);
      const auto narrower = [&](const WideVariant& v) {
        return v.groups == variant.groups && v.rows < variant.rows && v.rows >= rows;
      };
      if (rows > variant.rows || std::ranges::any_of(variants, narrower)) continue;
      for (const int shares : {0, 1}) {
        const WideShape shape{static_cast<int32_t>(rows), index, pairs, splits, shares};
        const WideLayout layout(context, args, variant, shape);
        if (layout.fits && splits <= layout.steps) costs.emplace_back(wide_cycles(variant, shape, layout), shape);
      }
    }
  }
  std::ranges::stable_sort(costs, {}, &std::pair<int64_t, WideShape>::first);
  std::vector<WideShape> shapes;
  for (const auto& [cost, shape] : costs) {
    if (shapes.size() < kMostShapes &&
        static_cast<double>(cost) <= kNearTheBest * static_cast<double>(costs.front().first))
      shapes.push_back(shape);
  }
  return shapes;
}

void wide_matmul(const Context& context, const MatmulArgs& args, const WideShape& shape) {
  const WideVariant variant = wide_variants(args.b.encoding).at(shape.variant);
  const WideLayout layout(context, args, variant, shape);
  const bool activates = skinny_activates(args);
  const WideParams params{.out = (activates ? args.activated.wide : args.out).as<uint16_t>(),
                          .token_scales = static_cast<const float*>(args.a.scales),
                          .weight_scales = static_cast<const float*>(args.b.scales),
                          .scales_tokens = args.a.encoding.scaling == Scaling::Row,
                          .scales_weights = args.b.encoding.scaling == Scaling::Row,
                          .activates = activates,
                          .pairs = shape.pairs,
                          .splits = shape.splits,
                          .tokens = static_cast<int>(args.a.rows),
                          .tile_tokens = layout.tile_tokens,
                          .token_tiles = layout.token_tiles,
                          .outputs = static_cast<int>(args.b.rows),
                          .rows = shape.rows,
                          .tiles = layout.tiles,
                          .steps = layout.steps,
                          .stages = layout.stages,
                          .stage_bytes = layout.stage_bytes,
                          .scales_offset = layout.scales_offset,
                          .inbox_offset = layout.inbox_offset};
  const TmaLayout weights{.rows = 8,
                          .box_rows = 8,
                          .halves = 2,
                          .half_stride = activates ? args.b.rows / 2 : 8,
                          .groups = args.b.rows / 16,
                          .box_groups = shape.rows / 16 >> shape.pairs,
                          .group_bytes = (activates ? 8 : 16) * args.b.bytes() / args.b.rows};
  const Grid grid{.blocks = static_cast<unsigned>(layout.blocks),
                  .threads = 128U * (variant.groups + 1),
                  .shared_bytes = layout.bytes,
                  .early = true,
                  .cluster = static_cast<unsigned>(shape.splits << shape.pairs)};
  launch(context, "in a decode matmul", variant.kernel, grid, tma_descriptor(args.b, weights),
         tma_descriptor(args.a, layout.tile_tokens), params);
}

}  // namespace rlbits::kernels::cuda

// Says which matmuls the persistent GEMM takes, and launches those that only store or add.
#include "kernels/cuda/gemm/persistent/launch_sm90.cuh"

namespace rlbits::kernels::cuda {
namespace {

/// Chooses the parts in which the sums of the last, incomplete wave end soonest.
void split_last_wave(GemmTiling& tiling, int clusters) {
  constexpr int kEpilogueSteps = 4;  // about what adding a tile costs
  constexpr int kMostSplits = 8;
  const int turns = tiling.turns(tiling.rows);
  tiling.whole_turns = turns / clusters * clusters;
  const auto duration = [&](int splits) {
    return ceil_div(turns % clusters * splits, clusters) * (ceil_div(tiling.steps, splits) + kEpilogueSteps);
  };
  for (int splits = 2; splits <= std::min(kMostSplits, tiling.steps / kEpilogueSteps); ++splits) {
    if (duration(splits) < duration(tiling.splits)) tiling.splits = splits;
  }
}

template <typename G>
void launch_plain(const Context& context, const GroupedGemm& gemm) {
  GemmParams params = gemm_params<G>(gemm, gemm.b.rows);
  GemmMaps maps{};
  if constexpr (G::kAdds) {
    const bool dense = gemm.groups.offsets == nullptr;
    params.resumes = G::kCanResume && !dense;
    const Operand sums = by_rows(gemm.out, {Format::F32});
    TmaLayout layout{.rows = sums.rows,
                     .box_rows = params.resumes ? kResumedRows : kGemmRows,
                     .half_stride = sums.rows,
                     .groups = dense ? 1 : gemm.groups.experts,
                     .group_bytes = dense ? sums.bytes() : gemm.out_stride * bytes_of(Format::F32)};
    maps.later = tma_descriptor(sums, layout);
    layout.box_rows = G::kStoredRows;
    layout.floats = true;
    maps.out = tma_descriptor(sums, layout);
    if (dense) split_last_wave(params.tiling, gemm_clusters(context));
  } else {
    maps.out = tma_descriptor(gemm.out, G::kStoredRows);
  }
  launch_gemm<G>(context, gemm, maps, params);
}

template <Format F, bool Blockwise = false>
void launch_in_format(const Context& context, const GroupedGemm& gemm) {
  constexpr bool kWide = bytes_of(F) == 2;
  if (gemm.adds) return launch_plain<GemmKind<F, GemmEpilogue::Add, kWide || Blockwise>>(context, gemm);
  if (gemm.b.transposed) return launch_plain<GemmKind<F, GemmEpilogue::Store, kWide || Blockwise>>(context, gemm);
  launch_plain<GemmKind<F, GemmEpilogue::Store, Blockwise>>(context, gemm);
}

bool has_whole_sixteens(const Operand& o) {
  return row_bytes(o.encoding.format, o.transposed ? o.rows : o.cols) % 16 == 0;
}

}  // namespace

bool persistent_gemm_applies(const Context& context, const GroupedGemm& gemm) {
  const Encoding& a = gemm.a.encoding;
  const Encoding& b = gemm.b.encoding;
  const Format out = gemm.adds ? Format::F32 : (a.format == Format::F16 ? Format::F16 : Format::Bf16);
  if (!has_hopper_kernels(context) || !has_whole_sixteens(gemm.a) || !has_whole_sixteens(gemm.b) ||
      gemm.b.rows % 8 != 0 || gemm.out.format != out || gemm.groups.alignment % 16 != 0)
    return false;
  if (a == b && bytes_of(a.format) == 2) return gemm.a.transposed == gemm.adds && (gemm.b.transposed || !gemm.adds);
  if (b.format != Format::E4m3 || (a.format != Format::E4m3 && a.format != Format::E5m2)) return false;
  if (a.scaling == Scaling::Block)
    return a.format == Format::E4m3 && b.scaling == (gemm.adds ? Scaling::Block : Scaling::Tile);
  return a.scaled() && b.scaled() && !a.scales().blockwise() && !b.scales().blockwise();
}

void persistent_gemm(const Context& context, const GroupedGemm& gemm) {
  const Encoding& a = gemm.a.encoding;
  if (a.format == Format::Bf16) return launch_in_format<Format::Bf16>(context, gemm);
  if (a.format == Format::F16) return launch_in_format<Format::F16>(context, gemm);
  if (a.format == Format::E5m2) return launch_in_format<Format::E5m2>(context, gemm);
  if (a.scaling == Scaling::Block) return launch_in_format<Format::E4m3, true>(context, gemm);
  launch_in_format<Format::E4m3>(context, gemm);
}

}  // namespace rlbits::kernels::cuda

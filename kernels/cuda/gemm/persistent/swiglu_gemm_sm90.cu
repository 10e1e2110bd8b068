// Says which matmuls take SwiGLU inside them, and launches those.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/gemm/persistent/launch_sm90.cuh"
#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/quantize/row_out.cuh"

namespace rlbits::kernels::cuda {
namespace {

template <Format F, bool Variant>
using SwigluForward = GemmKind<F, GemmEpilogue::Swiglu, Variant>;
template <Format F, bool Variant>
using SwigluBackward = GemmKind<F, GemmEpilogue::SwigluBackward, Variant>;

template <typename Body>
bool with_swiglu_kind(const MatmulArgs& args, const Body& body) {
  const Format format = args.a.encoding.format;
  const bool blockwise = args.a.encoding.scaling == Scaling::Block;
  if (args.gate_up) {
    if (format == Format::Bf16) return body(SwigluBackward<Format::Bf16, true>{});
    if (format == Format::F16) return body(SwigluBackward<Format::F16, true>{});
    if (format == Format::E5m2) return body(SwigluBackward<Format::E5m2, false>{});
    return blockwise ? body(SwigluBackward<Format::E4m3, true>{}) : body(SwigluBackward<Format::E4m3, false>{});
  }
  if (format == Format::Bf16) return body(SwigluForward<Format::Bf16, false>{});
  if (format == Format::F16) return body(SwigluForward<Format::F16, false>{});
  return blockwise ? body(SwigluForward<Format::E4m3, true>{}) : body(SwigluForward<Format::E4m3, false>{});
}

/// Of a matmul that the persistent GEMM takes.
bool takes_swiglu(const GroupedGemm& gemm, const MatmulArgs& args, const QuantizedOutput& output, int64_t width) {
  const bool backward = static_cast<bool>(args.gate_up);
  if (!output.wide || gemm.adds || width % 8 != 0) return false;
  if (bytes_of(args.a.encoding.format) == 2) return args.b.transposed == backward;
  if (args.a.encoding.scaling != Scaling::Block) {
    return backward ? width % 64 == 0 : args.fast_accumulation && args.a.encoding.format == Format::E4m3;
  }
  if (args.generation && args.a.rows <= kDecodeRows) return false;  // which the decode GEMM is tuned for
  return output.rowwise.encoding == Encoding{Format::E4m3, Scaling::Block} && width % kScaleBlock == 0 &&
         (!output.columnwise || (args.a.rows % 16 == 0 && gemm.groups.alignment % kScaleBlock == 0));
}

/// With too many of a dense matmul's tiles empty, cuBLASLt's smaller ones win more than SwiGLU costs.
template <typename G>
bool fills_card(const Context& context, const GemmTiling& tiling, const Tensor& out) {
  constexpr double kLeastFilled = 0.8;
  const int64_t room = round_up(tiling.turns(tiling.rows), gemm_clusters(context)) * 2 * kGemmRows * G::kProducts;
  return tiling.offsets != nullptr || static_cast<double>(out.elements()) >= kLeastFilled * static_cast<double>(room);
}

}  // namespace

bool swiglu_gemm(CudaBackend& backend, const GroupedGemm& gemm, const MatmulArgs& args) {
  const Context& context = backend.context();
  const QuantizedOutput& output = args.gate_up ? args.gate_up_gradient : args.activated;
  const int64_t width = args.gate_up ? args.b.rows : args.b.rows / 2;
  if (!persistent_gemm_applies(context, gemm) || !takes_swiglu(gemm, args, output, width)) return false;
  return with_swiglu_kind(args, [&]<typename G>(G) {
    GemmParams params = gemm_params<G>(gemm, width);
    if (!fills_card<G>(context, params.tiling, args.out)) return false;
    const Tensor gate_up = G::kBackward ? args.gate_up : args.out;
    params.gate_up = G::kBackward || args.keeps_out ? gate_up.as<uint16_t>() : nullptr;
    GemmMaps maps{};
    if constexpr (!G::kHasFinishers) {
      maps.out = tma_descriptor(G::kBlockwise ? gate_up : output.wide, G::kStoredRows);
      maps.later = tma_descriptor(gate_up, kGemmRows);
    }
    params.out = output.wide.as<uint16_t>();
    if constexpr (G::kBlockwise) {
      params.rowwise = output.rowwise;
      params.columnwise = output.columnwise;
      launch_gemm<G>(context, gemm, maps, params);
    } else if (G::kFp8 && output.columnwise && output.rowwise.encoding.scaling == Scaling::Row) {
      params.line_amax = backend.zeroed_line_amax(output.wide);
      launch_gemm<G>(context, gemm, maps, params);
      backend.quantize_groupwise(output, params.line_amax);
    } else {
      RowOut out = backend.open_output(output, true);
      if (!G::kFp8) out.amax = nullptr;  // which spares the usual case the search
      params.amax = out.amax;
      launch_gemm<G>(context, gemm, maps, params);
      backend.close_output(output, out);
    }
    return true;
  });
}

}  // namespace rlbits::kernels::cuda

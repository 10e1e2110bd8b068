// The operations of a mixture-of-experts layer on the GPU. Each is defined beside its kernel.
#pragma once

#include "kernels/cuda/backend.hpp"
#include "kernels/experts/kernels.hpp"

namespace rlbits::kernels::cuda {

/// out[row] = weight * source[the row's token].
struct SpreadRows {
  Tensor source;
  ExpertGroups groups;
  QuantizedOutput out;
  const float* weights = nullptr;  ///< by pair; 1 where null
  Tensor others;                   ///< optional sorted rows
  float* dots = nullptr;           ///< by pair: of the token's row with its row of `others`
};

class CudaExperts final : public ExpertKernels {
 public:
  explicit CudaExperts(CudaBackend& backend) : backend_(backend), context_(backend.context()) {}

  void route(const RouteArgs& args) override;
  void sort(const SortArgs& args) override;
  void permute(const PermuteArgs& args) override;
  MatmulResult grouped_matmul(const GroupedMatmulArgs& args) override;
  void combine(const CombineArgs& args) override;

  void combine_backward(const CombineBackwardArgs& args) override;
  MatmulResult grouped_weight_gradient(const GroupedWeightGradientArgs& args) override;
  void route_backward(const RouteBackwardArgs& args) override;

  void quantize(const ExpertWeights& weights) override;

  void scale(const ScaleArgs& args) override;
  void projection_norm(const ProjectionNormArgs& args) override;
  void projection_norm_backward(const ProjectionNormBackwardArgs& args) override;

 private:
  /// For training in 16 bits or in blocks. Returns false, having done nothing, for the rest.
  bool spread_rows(SpreadRows args);
  /// Zeroes the spare rows of `input` where they would otherwise reach a scale that `output`'s rows share.
  void clear_spare(const Tensor& input, const QuantizedOutput& output, const ExpertGroups& groups);

  CudaBackend& backend_;
  const Context& context_;
  Scratch tokens_{backend_};  ///< widened, beside MXFP8 weights
  Scratch line_amax_{backend_};
};

}  // namespace rlbits::kernels::cuda

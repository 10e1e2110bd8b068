// Finds the fastest way to run each shape of matmul, among cuBLASLt's algorithms and our own kernels.
#pragma once

#include <array>

#include "kernels/cuda/gemm/cublas_plan.hpp"
#include "kernels/cuda/gemm/skinny_matmul.hpp"
#include "kernels/cuda/gemm/tuning_cache.hpp"
#include "kernels/cuda/gemm/wide/matmul.hpp"
#include "kernels/devices.hpp"

namespace rlbits::kernels::cuda {

class CudaBackend;

struct MatmulChoice {
  cublasLtMatmulAlgo_t algorithm{};
  SkinnyShape skinny{};  ///< one of our two decode kernels, where it has any rows
  WideShape wide{};
  int32_t persistent = 0;  ///< 1 for our kernel of training and prefill

  [[nodiscard]] bool is_ours() const { return skinny.rows > 0 || wide.rows > 0; }
};

struct MatmulPlan {
  CublasPlan cublas;
  MatmulChoice choice;
  /// Of a decode matmul, the choices that were near the best alone, until `retune` has timed them in a step.
  std::vector<MatmulChoice> finalists;
  std::string name;                ///< in the tuning cache
  bool fell_back_to_fp32 = false;  ///< TF32 was allowed, and no algorithm used it
};

class MatmulPlans {
 public:
  MatmulPlans(CudaBackend& backend, const std::string& device_name, const CudaOptions& options);

  /// Tunes the shape when it is first seen. `factors` is as for a CublasPlan.
  const MatmulPlan& run(const MatmulArgs& args, const float* factors);

  /// Chooses among each decode matmul's finalists by the time of the whole `step`. Kernels there overlap, so that a
  /// choice which wins alone can lose a few percent.
  void retune(const Launch& step);

  /// Whether cuBLASLt has any algorithm for the shape.
  bool supports(const MatmulArgs& args);

 private:
  using Key = std::array<int64_t, 13>;
  static Key key_of(const MatmulArgs& args, bool factors);
  MatmulPlan make_plan(const Key& key, const MatmulArgs& args, const float* factors);
  [[nodiscard]] std::vector<MatmulChoice> candidates(const CublasPlan& plan, const MatmulArgs& args,
                                                     bool factors) const;
  /// Those that are near the fastest, that one first.
  std::vector<MatmulChoice> fastest(const CublasPlan& plan, const std::vector<MatmulChoice>& choices,
                                    const MatmulArgs& args, const float* factors);
  void launch(const CublasPlan& plan, const MatmulChoice& choice, const MatmulArgs& args, const float* factors) const;

  CudaBackend& backend_;
  bool tune_;
  size_t untuned_choice_;
  Cublas cublas_;
  TuningCache cache_;
  std::map<Key, MatmulPlan> plans_;
  std::map<Key, bool> supported_;
  std::vector<MatmulPlan*> undecided_;  ///< the plans with finalists that have run, in order
};

}  // namespace rlbits::kernels::cuda

// The one list of the kernels that a GRPO step launches. Floors, predictions and the kernels workload all come from it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/formats/expert_sizes.hpp"
#include "kernels/formats/recipe.hpp"
#include "workloads/spec/cost/work.hpp"

namespace rlbits::workloads {

enum class StepPart : uint8_t { Reshard, Prefill, Decode, Logprob, Forward, Backward, Optimizer, Qat };

/// In the order in which the kernels workload times them.
enum class KernelOp : uint8_t {
  Forward,
  InputGrad,
  WeightGrad,
  Norm,
  NormBackward,
  Rope,
  RopeBackward,
  Attention,
  AttentionBackward,
  DecodeAttention,
  Swiglu,
  SwigluBackward,
  ProjectionNorm,
  ProjectionNormBackward,
  Route,
  RouteBackward,
  Sort,
  Permute,
  PermuteBackward,
  Combine,
  CombineBackward,
  Sample,
  Logprobs,
  LogprobsBackward,
  Adamw,
  Quantize,
  QuantizeWeight,
  FakeQuantize,  ///< quantises a weight along its rows, and widens it again
  Convert,       ///< writes the generator's copy of some weights
};

struct StepOp {
  std::string_view site;
  std::string_view pass;
  KernelOp op = KernelOp::Forward;
  const kernels::Recipe* recipe = nullptr;
  double launches = 0;  ///< in a step; a last launch with fewer rows counts as its share of one
  int64_t rows = 0;
  int64_t cols = 0;     ///< a linear layer's inputs, or else the width of the kernel's result
  int64_t outputs = 0;  ///< of a linear layer
  /// Where it works on the routed experts: how many there are, and how many a token visits. It then has a row for each
  /// visit, and no padding is counted. Route and Sort have a row for each token and a column for each expert.
  int64_t groups = 1;
  int64_t active = 1;
  double experts = 1;  ///< whose weights a launch reads: as measured, or else as expected at the job's `routing_skew`
  double keys = 0;     ///< of attention: how many lie in a query's context, on average
  StepPart part = StepPart::Forward;
  Work work;   ///< of one launch, with its padding, which reads each operand once and writes each result once
  Work floor;  ///< of all the launches, without padding, and with only the bytes that must move

  bool widens_logits = false;  ///< any logits that it reads or writes are FP32, though its recipe's storage isn't

  [[nodiscard]] bool generates() const { return part == StepPart::Prefill || decodes(); }
  [[nodiscard]] bool decodes() const { return part == StepPart::Decode; }
  /// In decoding, SwiGLU is part of the matmul before it.
  [[nodiscard]] bool activates() const { return decodes() && site.ends_with("gate_up"); }
  [[nodiscard]] bool grouped() const { return groups > 1; }
  /// How a matmul's input is stored.
  [[nodiscard]] const kernels::Encoding& input() const {
    return decodes() ? recipe->rollout_input : recipe->train_input;
  }
};

/// Passes through the model of about one size, with the launches of them all.
struct StepPasses {
  StepPart part = StepPart::Forward;
  double count = 0;
  std::vector<StepOp> ops;
};

/// Of one rank, for its slice of the model and its plan, whichever phases the workload runs. The fullest decode steps
/// come first. Past 128 micro-batches, neighbours are listed together at their mean size; floors stay exact.
/// Left out are the kernels that run once a pass on few bytes: the embedding, the last norm and the gathering of rows.
/// Prefill and scoring are listed with the kernels of training's forward pass, though they quantise along rows only.
std::vector<StepPasses> step_ops(const Job& job, const BatchPlan& plan, const ExpertsTouched& touched = {});

/// The multiple to which each expert's rows are padded.
inline int64_t group_alignment(const StepOp& op) {
  return op.generates() ? kernels::kGenerationAlignment : kernels::kTrainingAlignment;
}

/// The rows of a span's decode steps. Each size needs its own graph and tuning, so sizes rise by up to a quarter.
int64_t decode_rows(const DecodeSchedule& schedule, const DecodeSpan& span);

/// Leaves out what is small beside the rows: norms' weights, biases, angles, tokens and softmax statistics.
Work launch_work(const StepOp& k, const ModelShape& shape);
/// A matrix with its scales.
double operand_bytes(const kernels::Encoding& encoding, int64_t rows, int64_t cols);

}  // namespace rlbits::workloads

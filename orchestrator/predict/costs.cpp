#include "orchestrator/predict/costs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>

#include "orchestrator/predict/communication.hpp"
#include "workloads/spec/algorithm.hpp"
#include "workloads/spec/cost/kernel_cases.hpp"

namespace rlbits::orchestrator {
namespace {

using kernels::Recipe;
using workloads::KernelOp;
using workloads::real;
using workloads::StepOp;
using workloads::StepPart;

constexpr double kMicrosecond = 1e-6;
constexpr double kNanosecond = 1e-9;
/// Attention is about half as efficient on a sequence of 1,024 tokens, whose queries see this many keys on average, as
/// on a long one. So those keys have factors of their own, and runs of short sequences don't set those of long ones.
constexpr double kShortKeys = 512;

/// In training, a result is quantised along both axes by a kernel of its own, which reads it again. A scale by tensor
/// also has its amax cleared first.
struct SecondPass {
  double launches = 0;
  double bytes = 0;

  explicit SecondPass(const StepOp& kernel) {
    constexpr std::array kFillers{KernelOp::Norm,
                                  KernelOp::NormBackward,
                                  KernelOp::Swiglu,
                                  KernelOp::SwigluBackward,
                                  KernelOp::RopeBackward,
                                  KernelOp::Quantize,
                                  KernelOp::ProjectionNormBackward,
                                  KernelOp::Permute,
                                  KernelOp::CombineBackward};
    if (kernel.decodes() || !kernel.recipe->quantizes_inputs() || std::ranges::count(kFillers, kernel.op) == 0) return;
    const bool by_tensor = kernel.input().scales().needs_amax();
    if (kernel.op == KernelOp::Quantize && !by_tensor) return;  // it is that kernel; by tensor, a pass finds the amax
    launches = by_tensor ? 2 : 1;
    bytes = real(kernel.rows * kernels::row_bytes(kernel.recipe->storage, kernel.cols));
  }
};

/// A grouped matmul also multiplies its padding: half an alignment for each expert that has rows, or what fills one.
double padding_factor(const StepOp& kernel) {
  if (!kernel.grouped()) return 1;
  const double tiles = kernel.experts * real(group_alignment(kernel)) / real(kernel.rows);
  return std::max(1 + tiles / 2, tiles);
}

/// A training pass isn't a graph, so where its kernels are short the device waits for the host to launch them. The pass
/// takes the longer of the two times, with the corner rounded.
double host_wait(const Cost& pass) {
  constexpr double kHostMicrosecondsALaunch = 10;
  double host = 0;
  double device = 0;
  for (size_t place = 0; place < place_count(); ++place) {
    device += pass.amounts[place] * term_info(term_at(place)).guess;
    if (term_at(place) == Term::PassLaunch) host += pass.amounts[place] * kHostMicrosecondsALaunch;
  }
  return std::sqrt(std::hypot(host * host, device * device)) - device;
}

/// The costs of one rank's job, which knows of no other rank.
class RankCosts {
 public:
  RankCosts(workloads::Job job, const Card& card)
      : job_(std::move(job)), card_(card), plan_(workloads::plan_batches(job_.settings)) {}

  [[nodiscard]] const workloads::BatchPlan& plan() const { return plan_; }

  /// Of the parts from `first` to `last`.
  [[nodiscard]] std::map<StepPart, Cost> parts(StepPart first, StepPart last, double decoded_experts = 0) const {
    std::map<StepPart, Cost> costs;
    workloads::BatchPlan plan = plan_;
    if (last < StepPart::Logprob) plan.updates.clear();  // listing them takes most of the time
    for (const workloads::StepPasses& passes : step_ops(job_, plan, {.decode = decoded_experts})) {
      if (passes.part < first || passes.part > last) continue;
      Cost cost;
      for (const StepOp& op : passes.ops) op.op == KernelOp::Convert ? add_conversion(cost, op) : add_kernel(cost, op);
      const bool trainers_pass = passes.part >= StepPart::Logprob && passes.part <= StepPart::Backward;
      if (trainers_pass) cost.add(Term::HostWait, host_wait(cost));
      if (job_.settings.time_subphases && passes.part != StepPart::Decode && passes.part != StepPart::Logprob) {
        cost.add(Term::Drain, passes.count * kMicrosecond);
      }
      costs[passes.part].add(cost);
    }
    add_shared_prompts(costs[StepPart::Decode], real(plan_.response_tokens() - plan_.decoding.prompt_steps));
    const Recipe& rollout = *kernels::find_recipe(job_.settings.rollout);
    if (job_.settings.reshard == "naive") {
      costs[StepPart::Reshard].add(Term::EagerLaunch,
                                   real(job_.model.shape.layers * (rollout.quantized() ? 30 : 14)) * kMicrosecond);
    } else {
      costs[StepPart::Reshard].add(Term::PassLaunch, kMicrosecond);
    }
    return costs;
  }

  [[nodiscard]] std::vector<PartCost> kernels_alone() const {
    std::vector<PartCost> parts;
    for (const workloads::KernelCase& kernel : kernel_cases(job_, plan_)) {
      Cost& cost = parts.emplace_back(PartCost{kernel.decodes() ? "generation" : "train_step", kernel.name()}).cost;
      add_kernel(cost, kernel);
      if (kernel.op != KernelOp::DecodeAttention) continue;
      const int64_t followers = kernel.rows - kernels::ceil_div(kernel.rows, plan_.group_size);
      add_shared_prompts(cost, real(followers) * kernel.launches / real(job_.model.shape.layers));
    }
    return parts;
  }

 private:
  void add_conversion(Cost& cost, const StepOp& op) const {
    const double seconds = op.floor.bytes / card_.bytes_per_second;
    if (op.part == StepPart::Optimizer) return cost.add(Term::Optimizer, seconds);
    const Recipe& rollout = *kernels::find_recipe(job_.settings.rollout);
    if (job_.settings.reshard != "naive") return cost.add(Term::Reshard, rollout, seconds);
    // A wide tensor is copied twice. One to quantise is widened, scanned, scaled, cast and sent: 16 bytes more.
    const double quantized = op.recipe->quantized() ? op.launches * real(op.rows * op.cols) : 0;
    cost.add(Term::NaiveReshard, rollout, 2 * seconds + 16 * quantized / card_.bytes_per_second);
  }

  /// Each of `rows` decoded tokens reads a prompt, in all layers, that another has just read.
  void add_shared_prompts(Cost& cost, double rows) const {
    const double bytes = rows * real(plan_.prefix_tokens()) * cache_token_bytes(job_);
    cost.add(Term::SharedPrompt, cache_recipe(), bytes / card_.bytes_per_second);
  }

  /// Top-p sampling adds up a row's mass, and then draws about 1 - log(top_p) times.
  [[nodiscard]] double sampling_passes() const {
    const double top_p = std::max(job_.settings.top_p, 1 / real(job_.model.shape.vocabulary));
    return top_p < 1 ? 2 - std::log(top_p) : 1;
  }

  [[nodiscard]] const Recipe& cache_recipe() const {
    const Recipe& rollout = *kernels::find_recipe(job_.settings.rollout);
    return job_.settings.kv_cache == "fp8" ? *kernels::find_recipe("fp8") : rollout.wide();
  }

  struct KernelTerms {
    Term bytes;
    Term operations;
    const Recipe* recipe;
    std::optional<Term> short_operations;  ///< attention's, on the first `kShortKeys`
  };

  [[nodiscard]] KernelTerms terms_of(const StepOp& kernel) const {
    const Recipe* wide = &kernel.recipe->wide();
    if (kernel.work.linear_flops > 0) {
      if (card_.execution(*kernel.recipe, kernel.generates()) != kernels::Execution::Native) {
        return {kernel.decodes() ? Term::DecodeWeights : Term::MatmulBytes, Term::SoftwareMatmul, kernel.recipe};
      }
      if (kernel.grouped()) {
        return kernel.decodes() ? KernelTerms{Term::ExpertWeights, Term::DecodeMatmul, kernel.recipe}
                                : KernelTerms{Term::ExpertMatmulBytes, Term::ExpertMatmul, kernel.recipe};
      }
      return kernel.decodes() ? KernelTerms{Term::DecodeWeights, Term::DecodeMatmul, kernel.recipe}
                              : KernelTerms{Term::MatmulBytes, Term::Matmul, kernel.recipe};
    }
    if (kernel.op == KernelOp::Attention) return {Term::AttentionBytes, Term::Attention, wide, Term::ShortAttention};
    if (kernel.op == KernelOp::AttentionBackward)
      return {Term::AttentionBytes, Term::AttentionBackward, wide, Term::ShortAttentionBackward};
    if (kernel.op == KernelOp::DecodeAttention) return {Term::Cache, Term::Cache, &cache_recipe()};
    if (kernel.op == KernelOp::Sample) return {Term::Sampling, Term::Sampling, wide};
    if (kernel.op == KernelOp::Adamw) return {Term::Optimizer, Term::Optimizer, kernels::find_recipe("bf16")};
    const Term term = kernel.decodes() ? Term::DecodeRows : Term::Elementwise;
    return {term, term, kernel.site == "logprobs" ? wide : kernel.recipe};
  }

  /// A kernel overlaps its memory traffic with its arithmetic only in part, so the roofline's corner is rounded: the
  /// time is the hypotenuse of the two, and each has its square's share of that.
  void add_kernel(Cost& cost, const StepOp& kernel) const {
    const double launches = kernel.launches;
    const Term in_decoding = job_.settings.cuda_graphs ? Term::GraphLaunch : Term::EagerLaunch;
    const SecondPass second(kernel);
    const double starts = launches * (1 + second.launches + (kernel.op == KernelOp::FakeQuantize ? 1 : 0));
    cost.add(kernel.decodes() ? in_decoding : Term::PassLaunch, *kernel.recipe, starts * kMicrosecond);
    const double reads = kernel.op == KernelOp::Sample ? sampling_passes() : 1;
    const double moving = (reads * kernel.work.bytes + second.bytes) / card_.bytes_per_second;
    const double computing = padding_factor(kernel) * kernel.work.linear_flops / card_.matmul_rate(*kernel.recipe) +
                             kernel.work.wide_flops / card_.matmul_rate(kernel.recipe->wide());
    const double seconds = std::hypot(moving, computing);
    if (seconds == 0) return;
    const KernelTerms terms = terms_of(kernel);
    cost.add(terms.bytes, *terms.recipe, launches * moving * moving / seconds);
    const double operations = launches * computing * computing / seconds;
    const double short_share = terms.short_operations ? std::min(1.0, kShortKeys / kernel.keys) : 0;
    cost.add(terms.operations, *terms.recipe, operations * (1 - short_share));
    if (terms.short_operations) cost.add(*terms.short_operations, *terms.recipe, operations * short_share);
  }

  workloads::Job job_;
  const Card& card_;
  workloads::BatchPlan plan_;
};

Cost host_cost(Term term, int64_t tokens) {
  Cost cost;
  cost.add(term, real(tokens) * kNanosecond);
  return cost;
}

Cost joined(Cost cost, const Cost& more) {
  cost.add(more);
  return cost;
}

}  // namespace

std::vector<PartCost> step_costs(const workloads::Job& job, const Card& card, double decoded_experts) {
  const workloads::Settings& settings = job.settings;
  if (workloads::workload_info(settings).is_kernels_alone()) return RankCosts(job, card).kernels_alone();
  const bool whole = workloads::workload_info(settings).is_whole_step();
  const RankCosts generator(generator_share(job), card);
  const Communication links(job, card);
  std::map<StepPart, Cost> costs = generator.parts(StepPart::Reshard, StepPart::Decode, decoded_experts);
  const int64_t responses = generator.plan().response_tokens();
  std::vector<PartCost> parts;
  if (workloads::reshards(settings)) {
    parts.push_back({"reshard", "", joined(costs[StepPart::Reshard], links.reshard())});
  }
  if (workloads::generates(settings)) {
    parts.push_back({"generation", "prefill", joined(costs[StepPart::Prefill], links.prefill(generator.plan()))});
    parts.push_back({"generation", "decode", joined(costs[StepPart::Decode], links.decode(generator.plan()))});
  }
  if (whole) parts.push_back({"reward", "", host_cost(Term::Reward, responses)});
  if (workloads::trains(settings)) {
    const RankCosts trainer(trainer_share(job), card);
    costs = trainer.parts(StepPart::Logprob, StepPart::Qat);
    const Cost a_pass = links.forward(trainer.plan());
    costs[StepPart::Logprob].add(a_pass, workloads::logprob_passes(settings));
    if (settings.correction != "none") costs[StepPart::Logprob].add(host_cost(Term::Bookkeeping, responses));
    if (whole) parts.push_back({"logprob", "", costs[StepPart::Logprob]});
    parts.push_back({"train_step", "forward", joined(costs[StepPart::Forward], a_pass)});
    parts.push_back({"train_step", "backward", joined(costs[StepPart::Backward], links.backward(trainer.plan()))});
    parts.push_back({"train_step", "optimizer", joined(costs[StepPart::Optimizer], links.updates(trainer.plan()))});
    if (costs.contains(StepPart::Qat)) parts.push_back({"train_step", "qat", costs[StepPart::Qat]});
  }
  if (whole) parts.push_back({"other", "", host_cost(Term::Bookkeeping, responses)});
  return parts;
}

std::string emulated_precision(const workloads::Settings& settings, std::string_view phase, const Card& card) {
  const bool generation = phase == "generation";
  if (!generation && phase != "logprob" && phase != "train_step") return {};
  const std::string& precision = generation ? settings.rollout : settings.train;
  const bool emulated = card.execution(*kernels::find_recipe(precision), generation) == kernels::Execution::Emulated;
  return emulated ? precision : "";
}

}  // namespace rlbits::orchestrator

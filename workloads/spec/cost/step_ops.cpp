#include "workloads/spec/cost/step_ops.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "workloads/spec/algorithm.hpp"
#include "workloads/spec/cost/attention_work.hpp"
#include "workloads/spec/model/head.hpp"
#include "workloads/spec/model/kept_sites.hpp"
#include "workloads/spec/model/routing_skew.hpp"
#include "workloads/spec/qat.hpp"

namespace rlbits::workloads {
namespace {

using Op = KernelOp;

constexpr int64_t kMostPassSizes = 128;

/// The query-key pairs of causal attention over `length` tokens.
double causal_pairs(int64_t length) { return real(length) * real(length + 1) / 2; }

/// Some passes through the model, added up.
struct PassSizes {
  double count = 0;
  double weight_reads = 0;  ///< the fewest that would do
  double rows = 0;          ///< with padding
  double tokens = 0;
  double scored = 0;  ///< the tokens that reach the head
  double late = 0;    ///< those of them beyond the rows that it takes first
  double pairs = 0;   ///< of a query and a key
  double cached = 0;  ///< the tokens that must be read from the KV cache, or written to it
};

/// In the order of `KernelOp`. A layer's matmul takes its matrix's name.
constexpr std::array kKernelNames{"head",
                                  "head",
                                  "head",
                                  "norm",
                                  "norm",
                                  "rope",
                                  "rope",
                                  "attention",
                                  "attention",
                                  "attention",
                                  "swiglu",
                                  "swiglu",
                                  "projection_norm",
                                  "projection_norm",
                                  "route",
                                  "route",
                                  "sort",
                                  "permute",
                                  "permute",
                                  "combine",
                                  "combine",
                                  "sample",
                                  "logprobs",
                                  "logprobs",
                                  "adamw",
                                  "quantize",
                                  "quantize_weight",
                                  "qat",
                                  "weights"};

constexpr std::array kAttentionForms{LayerType::Attention::Full, LayerType::Attention::Sliding,
                                     LayerType::Attention::Linear};

/// The kernels that write a site's input and its gradient, and so quantise them where the site is quantised.
struct Producers {
  std::string_view site;
  Op input;
  Op gradient;
  bool routed = false;
};
constexpr std::array<Producers, 11> kProducers{
    {{.site = "qkv", .input = Op::Norm, .gradient = Op::RopeBackward},
     {.site = "attention_out", .input = Op::Quantize, .gradient = Op::NormBackward},
     {.site = "gate_up", .input = Op::Norm, .gradient = Op::SwigluBackward},
     {.site = "down", .input = Op::Swiglu, .gradient = Op::NormBackward},
     {.site = "router", .input = Op::Norm, .gradient = Op::RouteBackward},
     {.site = "shared_gate_up", .input = Op::Quantize, .gradient = Op::SwigluBackward},
     {.site = "shared_down", .input = Op::Swiglu, .gradient = Op::Quantize},
     {.site = "gate_up", .input = Op::Permute, .gradient = Op::SwigluBackward, .routed = true},
     {.site = "down", .input = Op::Swiglu, .gradient = Op::CombineBackward, .routed = true},
     {.site = "latents", .input = Op::Norm, .gradient = Op::RopeBackward},
     {.site = "qkv_gate", .input = Op::Norm, .gradient = Op::RopeBackward}}};

/// One of a layer's matrices, in all the layers that store it alike.
struct MatrixSite {
  ParamSpec matrix;
  double layers = 0;
  double redone = 0;  ///< of those, the ones that `recompute` runs again: all but the model's last

  [[nodiscard]] bool routed() const { return matrix.copies > 1 || matrix.active > 1; }
  [[nodiscard]] bool is(const Producers& by) const { return by.site == matrix.site && by.routed == routed(); }
};

class OpLister {
 public:
  OpLister(const Job& job, const BatchPlan& plan, const ExpertsTouched& touched)
      : job_(job),
        shape_(job.model.shape),
        plan_(plan),
        touched_(touched),
        parameters_(shape_.parameters()),
        unscaled_(parameters_) {
    for (const ParamSpec& param : model_params(job.settings, shape_)) {
      if (!param.is_matrix()) vectors_ += param.active * param.cols;
      if (param.kind != ParamSpec::Kind::Linear) continue;
      auto site = std::ranges::find_if(sites_, [&](const MatrixSite& known) {
        return known.matrix.site == param.site && known.matrix.kept_wide == param.kept_wide &&
               known.matrix.elements() == param.elements() && known.matrix.copies == param.copies;
      });
      if (site == sites_.end()) site = sites_.insert(site, {param});
      site->layers += 1;
      site->redone += param.layer + 1 < shape_.layers ? 1 : 0;
      unscaled_ -= param.elements();
    }
    if (shape_.moe) chances_ = expert_chances(*shape_.moe, job.settings.routing_skew);
  }

  std::vector<StepPasses> list() {
    begin(StepPart::Reshard, "reshard", {.count = 1});
    add_conversions();
    add_prefill();
    add_decoding();
    add_training();
    add_updates();
    for (StepPasses& passes : passes_) {
      std::erase_if(passes.ops, [](const StepOp& op) { return op.launches == 0; });
      for (StepOp& op : passes.ops) op.work = launch_work(op, shape_);
    }
    return std::move(passes_);
  }

 private:
  void add_prefill() {
    std::map<int64_t, PassSizes> by_prompts;
    for (const DecodeSpan& span : plan_.decoding.spans) {
      for (int64_t done = 0; done < span.prompts && plan_.prefix_tokens() > 0; done += plan_.prefill_prompts) {
        const int64_t prompts = std::min(plan_.prefill_prompts, span.prompts - done);
        PassSizes& sizes = by_prompts[prompts];
        sizes.count += 1;
        sizes.weight_reads += done == 0 ? 1 : 0;
        for (const int32_t length : std::span(plan_.prompt_lengths).subspan(span.first_prompt + done, prompts)) {
          sizes.rows = sizes.cached = sizes.tokens += length - 1;
          sizes.pairs += causal_pairs(length - 1);
        }
      }
    }
    for (const auto& [prompts, sizes] : by_prompts) add_forward(StepPart::Prefill, sizes);
  }

  void add_decoding() {
    const double responses = real(plan_.response_tokens());
    const double prefix = (real(plan_.tokens()) - responses) / real(plan_.sequences()) - 1;
    double pairs = 0;
    double cached = prefix * real(plan_.decoding.prompt_steps);  // samples that run side by side share their prompt
    for (int64_t i = 0; i < plan_.sequences(); ++i) {
      pairs += real(plan_.prefix_of(i)) * plan_.response_lengths[i] + causal_pairs(plan_.response_lengths[i]);
      cached += causal_pairs(plan_.response_lengths[i]);
    }
    std::map<int64_t, PassSizes, std::greater<>> by_rows;
    for (const DecodeSpan& span : plan_.decoding.spans) {
      PassSizes& sizes = by_rows[decode_rows(plan_.decoding, span)];
      sizes.weight_reads = sizes.count += real(span.steps);
      sizes.scored = sizes.tokens += real(span.steps * span.running);
    }
    for (auto& [rows, sizes] : by_rows) {
      sizes.rows = real(rows) * sizes.count;
      sizes.pairs = pairs * (sizes.tokens / responses);
      sizes.cached = cached * (sizes.tokens / responses);
      add_forward(StepPart::Decode, sizes);
      add_on_logits(Op::Sample);
    }
  }

  void add_training() {
    const int64_t passes = plan_.passes();
    std::vector<PassSizes> groups(std::min(passes, kMostPassSizes));
    int64_t index = 0;
    for (const MiniBatch& update : plan_.updates) {
      for (const MicroBatch& pass : update) {
        PassSizes& sizes = groups[index++ * std::ssize(groups) / passes];
        sizes.weight_reads = sizes.count += 1;
        sizes.rows += real(pass.rows);
        sizes.scored += real(pass.scored);
        sizes.late += real(std::max<int64_t>(0, pass.scored - kHeadRows));
        for (int64_t i = pass.first; i < pass.first + pass.count; ++i) {
          sizes.tokens += real(plan_.prefix_of(i) + plan_.response_lengths[i]);
          sizes.pairs += causal_pairs(plan_.prefix_of(i) + plan_.response_lengths[i]);
        }
      }
    }
    for (const PassSizes& sizes : groups) {
      std::vector<StepPart> parts(logprob_passes(job_.settings), StepPart::Logprob);
      parts.push_back(StepPart::Forward);
      for (const StepPart part : parts) {
        add_forward(part, sizes);
        add_on_logits(Op::Logprobs);
      }
      add_on_logits(Op::LogprobsBackward).pass = "backward";  // the loss's gradient, which is timed as forward
      if (objective_info(job_.settings).sequence_ratio) add_scoring_ahead();
      add_backward(sizes);
    }
  }

  /// GSPO scores all rows before their gradient, and only the first rows' logits are still there afterwards.
  void add_scoring_ahead() {
    add_on_logits(Op::Logprobs);
    sizes_.scored = sizes_.late;
    sizes_.weight_reads = 0;
    if (sizes_.late > 0) add_head(Op::Forward);
  }

  void add_updates() {
    begin(StepPart::Optimizer, "update", {.count = real(std::ssize(plan_.updates))});
    // An update reads the gradient twice, for its norm and for AdamW, and reads and writes the weight and two moments.
    const int64_t shard = kernels::ceil_div(parameters_, rank_layout(job_.settings).trainers());
    StepOp& adamw = add(Op::Adamw, 1, kernels::kParameterChunk);
    adamw.rows = kernels::ceil_div(shard, kernels::kParameterChunk);
    adamw.floor.bytes =
        sizes_.count * real(shard) * (4 * sizeof(float) + 4 * storage_bytes(job_.settings.optimizer_states));
    if (!sharded()) add_weight_quantizing();
    sizes_.count = 1;  // only the last update writes the generator's weights
    recipe_ = kernels::find_recipe(job_.settings.rollout);
    add_conversions();
    if (sharded() || qat_recipe(job_.settings) == nullptr) return;
    begin(StepPart::Qat, "update", {.count = real(std::ssize(plan_.updates))});
    add_fake_quantizing();
  }

  void add_fake_quantizing() {
    const kernels::Recipe* rounding = qat_recipe(job_.settings);
    for (const MatrixSite& site : sites_) {
      if (rounding != nullptr && site.matrix.follows_recipe())
        add(Op::FakeQuantize, site.layers, site.matrix.cols, rounding).rows = site.matrix.copies * site.matrix.rows;
    }
  }

  /// One rank quantises its weights after each update. Under FSDP, each pass quantises the layers that it gathers.
  void add_weight_quantizing() {
    if (sharded()) add_fake_quantizing();
    for (const MatrixSite& site : sites_) {
      if (recipe_of(site).quantized()) {
        StepOp& op = add(Op::QuantizeWeight, site.layers, site.matrix.cols);
        op.rows = site.matrix.copies * site.matrix.rows;
        op.groups = site.matrix.copies;
      }
    }
  }

  /// The naive reshard has the fused one's floor, so that its extra passes show as time over it.
  void add_conversions() {
    const auto convert = [&](const kernels::Recipe& recipe, double launches, int64_t rows, int64_t cols) {
      const bool in_optimizer = job_.settings.reshard == "in-optimizer" && optimizer_can_write(recipe.weight, cols);
      if (in_optimizer != (part_ == StepPart::Optimizer)) return;
      StepOp& op = add(Op::Convert, launches, cols, &recipe);
      op.rows = rows;
      op.floor.bytes = launches * real(rows * cols) *
                       (element_bytes(recipe.weight) + (in_optimizer ? 0 : storage_bytes(job_.settings.train)));
    };
    for (const MatrixSite& site : sites_) {
      convert(recipe_of(site), site.layers, site.matrix.copies * site.matrix.rows, site.matrix.cols);
    }
    convert(recipe_->wide(), 1, 1, unscaled_);
  }

  void add_forward(StepPart part, const PassSizes& sizes) {
    begin(part, part == StepPart::Decode ? "decode" : "forward", sizes);
    add_layers(false);
    add_vector_reads(1);
    if (part >= StepPart::Logprob && sharded()) add_weight_quantizing();
    if (part != StepPart::Prefill) add_head(Op::Forward);
  }

  /// Recomputing stops at the input of a dense `down`, or at the experts' outputs, which the router's gradient needs.
  /// It needs no read of the weights beyond the backward pass's.
  void add_layers(bool again) {
    const bool decodes = part_ == StepPart::Decode;
    for (const MatrixSite& site : sites_) {
      const double layers = again ? site.redone : site.layers;
      const bool down = site.matrix.site == "down";
      for (const Producers& by : kProducers) {
        if (site.is(by) && (by.input != Op::Swiglu || !decodes)) add_producer(site, by.input, layers, site.matrix.cols);
      }
      if (!again || !down || site.routed()) add_matmul(site, Op::Forward, layers, again ? 0 : 1);
      if (site.matrix.site == "router") {
        for (const Op op : {Op::Route, Op::Sort}) add_producer(site, op, layers, site.matrix.rows);
      }
      if (down && site.routed() && !again)
        add_producer(site, Op::Combine, layers, shape_.hidden).recipe = &recipe_->wide();
    }
    const int64_t layers = shape_.layers - (again ? 1 : 0);
    if (shape_.whole_qk_norm()) add(Op::ProjectionNorm, real(layers), shape_.qkv_width());
    if (!decodes) add(Op::Rope, real(layers), shape_.qkv_width());
    add_attention(decodes ? Op::DecodeAttention : Op::Attention, layers);
  }

  void add_attention(Op kernel, int64_t first_layers) {
    const bool backward = kernel == Op::AttentionBackward;
    for (const LayerType::Attention form : kAttentionForms) {
      const double layers = real(layers_with(shape_, form, first_layers));
      if (layers == 0) continue;
      const Work one =
          attention_work(job_, form, {sizes_.tokens, sizes_.pairs, sizes_.cached, part_ == StepPart::Decode});
      StepOp& op = add(kernel, layers, backward ? shape_.qkv_width() : shape_.query_width());
      op.floor = {.bytes = layers * one.bytes, .wide_flops = (backward ? 2 : 1) * layers * one.wide_flops};
      op.keys = sizes_.pairs / sizes_.tokens;
    }
  }

  void add_backward(const PassSizes& sizes) {
    begin(StepPart::Backward, "backward", sizes);
    for (const MatrixSite& site : sites_) {
      for (const Producers& by : kProducers) {
        if (site.is(by)) add_gradient_producers(site, by.gradient);
      }
    }
    add_attention(Op::AttentionBackward, shape_.layers);
    add_vector_reads(2);
    if (sharded()) add_weight_quantizing();
    for (const Op op : {Op::InputGrad, Op::WeightGrad}) {
      pass_ = op == Op::InputGrad ? "input_grad" : "weight_grad";
      for (const MatrixSite& site : sites_) add_matmul(site, op, site.layers, 1);
      add_head(op);
    }
    pass_ = "recompute";
    if (job_.settings.recompute) add_layers(true);
  }

  /// Where `last` writes the gradient of a site's output, the kernels before it have nothing to quantise.
  void add_gradient_producers(const MatrixSite& site, Op last) {
    const int64_t cols = site.matrix.rows;
    if (last == Op::RopeBackward && shape_.whole_qk_norm()) {
      add(std::exchange(last, Op::ProjectionNormBackward), site.layers, cols, &recipe_->wide());
    }
    if (last == Op::CombineBackward) {
      add(Op::NormBackward, site.layers, cols, &recipe_->wide());
      add_producer(site, Op::PermuteBackward, site.layers, cols).recipe = &recipe_->wide();
    }
    add_producer(site, last, site.layers, cols);
  }

  StepOp& add_producer(const MatrixSite& site, Op kernel, double layers, int64_t cols) {
    const bool needed = kernel != Op::Quantize || recipe_of(site).quantizes_inputs();
    StepOp& op = add(kernel, needed ? layers : 0, cols, &recipe_of(site));
    op.groups = site.matrix.copies;
    op.active = site.matrix.active;
    op.rows = kernels::ceil_div(op.rows * op.active, site.routed() ? expert_groups() : 1);
    return op;
  }

  void add_matmul(const MatrixSite& site, Op kernel, double layers, double reads) {
    const ParamSpec& matrix = site.matrix;
    const double one_expert = layers * real(matrix.rows * matrix.cols);
    StepOp& op = add_producer(site, kernel, layers, matrix.cols);
    if (site.routed()) op.experts = experts_expected();
    op.site = matrix.site;
    op.outputs = matrix.rows;
    op.floor.bytes = reads * sizes_.weight_reads * one_expert * (site.routed() ? experts_read() : 1) *
                     element_bytes(op.recipe->weight);
    (matrix.follows_recipe() ? op.floor.linear_flops : op.floor.wide_flops) =
        2 * sizes_.tokens * one_expert * real(matrix.active) / real(site.routed() ? expert_groups() : 1);
  }

  void add_head(Op kernel) {
    const double weights = real(shape_.vocabulary * shape_.hidden);
    StepOp& op = add_on_logits(kernel);
    op.recipe = &recipe_->wide();
    op.outputs = std::exchange(op.cols, shape_.hidden);
    op.floor = {.bytes = sizes_.weight_reads * weights * element_bytes(op.recipe->weight),
                .wide_flops = 2 * sizes_.scored * weights};
  }

  StepOp& add_on_logits(Op kernel) {
    StepOp& op = add(kernel, 1, padded_vocabulary(shape_));
    op.widens_logits = logits_format(job_.settings, recipe_->storage) != recipe_->storage;
    if (op.decodes()) return op;
    op.rows = std::clamp<int64_t>(std::llround(sizes_.scored / sizes_.count), 1, kHeadRows);
    op.launches = sizes_.scored / real(op.rows);
    return op;
  }

  /// The norms' weights and the biases count with a pass's first kernel.
  void add_vector_reads(double reads) {
    passes_.back().ops.front().floor.bytes +=
        reads * sizes_.weight_reads * real(vectors_) * kernels::element_bytes({recipe_->storage});
  }

  [[nodiscard]] bool sharded() const { return rank_layout(job_.settings).trainers() > 1; }

  /// A rank that holds only some of the experts does, on average, that share of their work.
  [[nodiscard]] int64_t expert_groups() const { return shape_.moe->expert_parallel; }

  /// 0 where it wasn't measured.
  [[nodiscard]] double experts_measured() const {
    const std::array by_part{0.0, touched_.prefill, touched_.decode, touched_.logprob, touched_.training};
    return by_part.at(static_cast<size_t>(std::min(part_, StepPart::Forward)));
  }

  [[nodiscard]] double experts_read() const {
    return experts_measured() > 0 ? experts_measured() : real(shape_.moe->active) / real(expert_groups());
  }

  [[nodiscard]] double experts_expected() const {
    if (experts_measured() > 0) return experts_measured();
    return experts_touched(chances_, sizes_.tokens / sizes_.count) / real(expert_groups());
  }

  [[nodiscard]] const kernels::Recipe& recipe_of(const MatrixSite& site) const {
    return site.matrix.follows_recipe() ? *recipe_ : recipe_->wide();
  }

  void begin(StepPart part, std::string_view pass, const PassSizes& sizes) {
    recipe_ = kernels::find_recipe(part < StepPart::Logprob ? job_.settings.rollout : job_.settings.train);
    part_ = part;
    pass_ = pass;
    sizes_ = sizes;
    passes_.push_back({part, sizes.count});
  }

  /// A kernel that each of the current passes launches so often, on all its rows.
  StepOp& add(Op op, double launches, int64_t cols, const kernels::Recipe* recipe = nullptr) {
    const bool quantizes = op == Op::QuantizeWeight || (op == Op::Quantize && part_ != StepPart::Decode);
    return passes_.back().ops.emplace_back(StepOp{.site = kKernelNames.at(static_cast<size_t>(op)),
                                                  .pass = quantizes ? "both_axes" : pass_,
                                                  .op = op,
                                                  .recipe = recipe != nullptr ? recipe : recipe_,
                                                  .launches = launches * sizes_.count,
                                                  .rows = std::llround(sizes_.rows / sizes_.count),
                                                  .cols = cols,
                                                  .part = part_});
  }

  const Job& job_;
  const ModelShape& shape_;
  const BatchPlan& plan_;
  ExpertsTouched touched_;
  std::vector<double> chances_;
  int64_t parameters_;
  int64_t unscaled_;  ///< those outside the layers' matrices
  int64_t vectors_ = 0;
  std::vector<MatrixSite> sites_;
  std::vector<StepPasses> passes_;
  StepPart part_ = StepPart::Reshard;
  std::string_view pass_;
  const kernels::Recipe* recipe_ = nullptr;
  PassSizes sizes_;
};

}  // namespace

int64_t decode_rows(const DecodeSchedule& schedule, const DecodeSpan& span) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(span.running)));
  return std::min(schedule.rows(), kernels::round_up(span.running, std::max<int64_t>(16, power / 4)));
}

std::vector<StepPasses> step_ops(const Job& job, const BatchPlan& plan, const ExpertsTouched& touched) {
  return OpLister(job, plan, touched).list();
}

}  // namespace rlbits::workloads

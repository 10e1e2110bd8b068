// Mixture-of-experts models in a step, and the faults that RL stacks have had with them.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "tests/kernels/rig.hpp"
#include "tests/workloads/model_rig.hpp"
#include "workloads/llm/site_errors.hpp"
#include "workloads/spec/cost/memory.hpp"
#include "workloads/spec/cost/work.hpp"
#include "workloads/spec/error.hpp"
#include "workloads/spec/model/routing_skew.hpp"
#include "workloads/workload.hpp"

namespace rlbits::tests {
using namespace workloads;
namespace {

class ExpertModel : public OnEachBackend {
 protected:
  static results::StepEvent first_step(const Job& job) {
    const std::unique_ptr<Workload> workload = make_workload(backend(), job);
    Recorder recorder(backend());
    return recorder.finish(workload->step(0, recorder));
  }

  static std::vector<float> gradient_of(ModelRig& rig, const std::vector<Sequence>& batch) {
    rig.trainer.accumulate(batch, rig.plan.updates.front(), rig.recorder);
    return download(backend(), rig.trainer.gradients());
  }

  static double routing_mismatch(ModelRig& rig) {
    rig.trainer.train(rig.roll_out(), rig.recorder);
    return rig.recorder.finish({}).metrics.at("routing_mismatch");
  }
};
RLBITS_ON_EACH_BACKEND(ExpertModel);

/// Two sequences of one prompt.
Job brief_expert_job(const std::string& rollout) {
  Job job = expert_job(rollout);
  if (!kernels::find_recipe(rollout)->trains) job.settings.train = "bf16";
  job.settings.prompts = 1;
  job.settings.samples_per_prompt = job.settings.mini_batch = 2;
  job.settings.prompt_tokens = job.settings.response_tokens = 4;
  job.model.shape.moe->layers.resize(job.model.shape.layers = 2);
  return job;
}

// Replay holds the choice of experts still, so that the loss is smooth.
TEST_P(ExpertModel, GradientsMatchFiniteDifferences) {
  for (const bool normalize : {false, true}) {
    Job job = brief_expert_job("fp32");
    job.settings.routing_replay = true;
    job.model.shape.moe->normalize_top_k = normalize;
    ModelRig rig(backend(), job);
    std::vector<Sequence> batch = rig.roll_out();
    for (Sequence& sequence : batch) std::ranges::fill(sequence.advantages, 1.0F);
    const std::vector<float> gradient = gradient_of(rig, batch);
    const std::vector<float> start = download(backend(), rig.policy.working());
    std::map<std::string_view, std::vector<float>> by_site;  // of the first layer, which is sparse
    for (const Parameter& p : rig.policy.layout().parameters) {
      if (p.layer != 0) continue;
      by_site[p.site].resize(gradient.size());
      std::copy_n(gradient.begin() + p.offset, p.elements(), by_site[p.site].begin() + p.offset);
    }
    for (const std::string_view site :
         {"mlp_norm", "router", "gate_up", "down", "shared_gate_up", "shared_down", "shared_gate"}) {
      const std::vector<float>& direction = by_site.at(site);
      const double size = std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0));
      const auto loss = [&](double step) {
        std::vector<float> moved = start;
        for (size_t i = 0; i < moved.size(); ++i) moved[i] += static_cast<float>(step / size * direction[i]);
        upload(backend(), rig.policy.working(), moved);
        return rig.trainer.accumulate(batch, rig.plan.updates.front(), rig.recorder);
      };
      EXPECT_NEAR((loss(0.02) - loss(-0.02)) / 0.04 / size, 1, 0.02) << site;
    }
  }
}

TEST_P(ExpertModel, EveryRecipeQuantizesAllButTheRoutersOnBothSides) {
  for (const kernels::Recipe& recipe : kernels::recipes()) {
    SCOPED_TRACE(recipe.name);
    Job job = brief_expert_job(std::string(recipe.name));
    job.model.shape.moe->intermediate = 192;
    ModelRig rig(backend(), job);
    Recorder& recorder = rig.recorder;
    std::vector<Sequence> batch = random_prompts(rig.plan, job.model.shape.vocabulary, 1);
    recorder.phase({"generation", job.settings.rollout}, [&] { rig.generator.generate(batch, 2, recorder); });
    for (Sequence& sequence : batch) sequence.advantages.assign(sequence.response().size(), 1);
    recorder.phase({"train_step", job.settings.train}, [&] { rig.trainer.train(batch, recorder); });
    std::map<std::string, std::set<std::string>> sites;
    for (const results::MatmulUse& use : recorder.matmul_uses()) {
      const std::string site = use.site.substr(0, use.site.find('.'));
      const bool wide = site == "router" || site == "shared_gate" || site == "head";
      sites[use.phase].insert(site);
      // cuBLASLt has no TF32 kernel for a single output, and the log says so.
      if (site == "shared_gate" && use.requested == "tf32" && use.executed == "fp32") continue;
      EXPECT_EQ(use.executed, wide ? kernels::find_recipe(use.requested)->wide().name : use.requested) << use.site;
    }
    EXPECT_THAT(sites["generation"], testing::ElementsAre("attention_out", "down", "gate_up", "head", "qkv", "router",
                                                          "shared_down", "shared_gate", "shared_gate_up"));
    EXPECT_EQ(sites["train_step"], sites["generation"]);
  }
}

TEST_P(ExpertModel, AZeroExpertAndAZeroGradientStayFiniteAndRoutesAreDistinct) {
  for (const kernels::Recipe& recipe : kernels::recipes()) {
    SCOPED_TRACE(recipe.name);
    const Job job = brief_expert_job(std::string(recipe.name));
    const BatchPlan plan = plan_batches(job.settings);
    Policy policy(backend(), job, Policy::Use::Trained);
    for (int i = 0; i < std::ssize(policy.layout().parameters); ++i) {
      const int expert = policy.layout().parameters[i].expert;
      if (expert >= 0 && expert % 2 == 0) backend().zero(policy.tensor(i).data, policy.tensor(i).bytes());
    }
    policy.find_amax();
    Trainer trainer(backend(), policy, job.settings, plan);
    const RolloutWeights rollout(backend(), policy, recipe);
    std::vector<Sequence> batch = random_prompts(plan, job.model.shape.vocabulary, 1);
    Recorder recorder(backend());
    Generator(backend(), rollout.weights(), job.settings, plan).generate(batch, 2, recorder);
    for (Sequence& sequence : batch) {
      sequence.advantages.assign(sequence.response().size(), 0);
      ASSERT_EQ(sequence.routes.size(), 2 * (sequence.tokens.size() - 1));
      for (size_t i = 0; i < sequence.routes.size(); i += 2) EXPECT_NE(sequence.routes[i], sequence.routes[i + 1]);
    }
    EXPECT_EQ(trainer.accumulate(batch, plan.updates.front(), recorder), 0);
    EXPECT_EQ(backend().sum_of_squares(trainer.gradients()), 0);
  }
}

TEST_P(ExpertModel, RecomputingChangesNoGradient) {
  Job job = expert_job("fp8-block");
  job.settings.rollout = "mxfp8";
  job.settings.routing_replay = true;
  job.settings.bf16_layers = "0.down, 0.shared_gate_up, 2.gate_up, 2.shared_down";
  ModelRig kept(backend(), job);
  job.settings.recompute = true;
  ModelRig redone(backend(), job);
  const std::vector<Sequence> batch = kept.roll_out();
  EXPECT_LE(relative_error(gradient_of(redone, batch), gradient_of(kept, batch)), GetParam() == "cpu" ? 0 : 0.02);
}

std::vector<std::vector<uint8_t>> bytes_of_copy(kernels::Backend& backend, const RolloutWeights& copy) {
  std::vector<std::vector<uint8_t>> all;
  for (const kernels::QuantizedOutput& output : copy.weights().parameters)
    all.push_back(stored_bytes(backend, output.rowwise));
  return all;
}

TEST_P(ExpertModel, EveryReshardOfAPoisonedCopyEqualsAFreshLoad) {
  for (const kernels::Recipe& recipe : kernels::recipes()) {
    const Job job = brief_expert_job(std::string(recipe.name));
    const Policy policy(backend(), job, Policy::Use::Trained);
    const auto fresh = bytes_of_copy(backend(), RolloutWeights(backend(), job));
    for (const char* strategy : {"fused", "naive"}) {
      RolloutWeights copy(backend(), policy, recipe, strategy);
      for (const kernels::QuantizedOutput& output : copy.weights().parameters) {
        const kernels::Operand& o = output.rowwise;
        const std::vector<uint8_t> nans(o.bytes(), 0xFF);
        backend().upload(o.data, nans.data(), o.bytes());
        if (o.quantized()) backend().upload(o.scales, nans.data(), o.encoding.scales().scale_size());
      }
      Recorder recorder(backend());
      copy.reshard(recorder);
      EXPECT_TRUE(bytes_of_copy(backend(), copy) == fresh) << recipe.name << ", " << strategy;
    }
  }
}

TEST_P(ExpertModel, TheOptimizerWritesTheBytesOfAReshard) {
  Job job = brief_expert_job("mxfp8");
  job.settings.reshard = "in-optimizer";
  ModelRig rig(backend(), job);
  const auto before = bytes_of_copy(backend(), rig.rollout);
  rig.trainer.train(rig.roll_out(), rig.recorder, rig.rollout.optimizer_copies());
  rig.rollout.reshard(rig.recorder);
  const auto after = bytes_of_copy(backend(), rig.rollout);
  EXPECT_TRUE(after != before);
  EXPECT_TRUE(after == bytes_of_copy(backend(), RolloutWeights(backend(), rig.policy, *kernels::find_recipe("mxfp8"))));
}

// In FP32 the trainer's router is the reference for the recorded routes.
TEST_P(ExpertModel, RoutesSurviveSharedPromptsAndWaitingSequences) {
  for (const bool stops : {false, true}) {
    Job job = expert_job("fp32");
    job.settings.prompts = 3;
    job.settings.decode_batch = 4;
    job.settings.routing_replay = true;
    job.settings.correction = stops ? "bypass" : "none";
    ModelRig rig(backend(), job);
    EXPECT_EQ(routing_mismatch(rig), 0);
  }
  Job job = expert_job("fp32");
  job.settings.builtin_task = "reverse";
  job.settings.response_lengths = "constant";
  job.settings.decode_batch = 4;
  job.model.shape.vocabulary = 16;
  EXPECT_EQ(first_step(job).metrics.at("routing_mismatch"), 0);
}

TEST_P(ExpertModel, RecordingChangesNoLogit) {
  std::vector<std::vector<float>> logits;
  for (const char* workload : {"grpo", "generate"}) {
    Job job = brief_expert_job("fp8-block");
    job.settings.workload = workload;
    ModelRig rig(backend(), job);
    EXPECT_EQ(rig.roll_out().front().routes.empty(), !logits.empty());
    logits.push_back(download(backend(), rig.generator.last_logits()));
  }
  EXPECT_EQ(logits[0], logits[1]);
}

// The rollout's routes are made wrong in a known share of the last layer's tokens, which no other router reads.
TEST_P(ExpertModel, MismatchCountsOtherSetsAndReplayFollowsThem) {
  for (const bool replay : {false, true}) {
    Job job = expert_job("fp32");
    job.settings.routing_replay = replay;
    ModelRig rig(backend(), job);
    const std::vector<Sequence> honest = rig.roll_out();
    rig.trainer.train(honest, rig.recorder);
    std::vector<Sequence> batch = rig.roll_out();
    const std::vector<Sequence> before = batch;
    double pairs = 0;
    for (Sequence& sequence : batch) {
      std::swap(sequence.routes[0], sequence.routes[1]);  // the same set
      const std::span last = std::span(sequence.routes).last(2);
      for (uint8_t& expert : last) expert = (expert + 1) % 6;
      pairs += static_cast<double>(sequence.routes.size()) / 2;
    }
    rig.trainer.score(batch, rig.recorder);
    for (size_t i = 0; i < batch.size(); ++i) {
      EXPECT_EQ(std::abs(batch[i].old_logprobs.back() - before[i].old_logprobs.back()) > 1e-5, replay);
    }
    rig.trainer.train(batch, rig.recorder);
    // Of the two scorings since the last update, one had the true routes.
    EXPECT_DOUBLE_EQ(rig.recorder.finish({}).metrics.at("routing_mismatch"),
                     static_cast<double>(batch.size()) / pairs / 2);
  }
}

TEST_P(ExpertModel, AnFp32RouterKeepsItsLogitsUnrounded) {
  for (const bool fp32 : {false, true}) {
    Job job = brief_expert_job("bf16");
    job.settings.router = fp32 ? "fp32" : "auto";
    ModelRig rig(backend(), job);
    std::set<kernels::Format> formats;
    rig.recorder.matmuls().watch([&](std::string_view site, std::string_view pass, const MatmulLog::AnyMatmul& args) {
      if (site == "router" && pass == "forward") formats.insert(std::get<kernels::MatmulArgs>(args).out.format);
    });
    rig.trainer.train(rig.roll_out(), rig.recorder);
    EXPECT_THAT(formats, testing::ElementsAre(fp32 ? kernels::Format::F32 : kernels::Format::Bf16));
  }
}

TEST_P(ExpertModel, SkewLoadsTheExpertsByItsZipfLaw) {
  Job job = expert_job("fp32");
  job.settings.workload = "generate";
  job.settings.prompts = job.settings.response_tokens = 16;
  job.settings.samples_per_prompt = job.settings.prompt_tokens = 1;
  job.settings.response_lengths = "constant";
  job.settings.temperature = 1;
  job.model.shape.moe->layers.resize(job.model.shape.layers = 1);
  MoeShape& moe = *job.model.shape.moe;
  moe.experts = 32;
  moe.active = 4;
  std::vector<double> touched;
  for (const double skew : {0.0, 1.0}) {
    job.settings.routing_skew = skew;
    const results::StepEvent step = first_step(job);
    const std::vector<double> chances = expert_chances(moe, skew);
    touched.push_back(step.metrics.at("experts_touched"));
    EXPECT_NEAR(touched.back() / experts_touched(chances, 16), 1, 0.15) << skew;
    if (skew > 0) {
      EXPECT_NEAR(step.metrics.at("expert_load_max") / (chances.front() * 8), 1, 0.15);
    }
  }
  EXPECT_LT(touched[1], touched[0]);
}

TEST(RandomExperts, TheSamplesOfOnePromptChooseIndependentlyInAWideModel) {
  Job job = expert_job("fp32");
  job.settings.workload = "generate";
  job.settings.prompts = 1;
  job.settings.samples_per_prompt = job.settings.response_tokens = 16;
  job.settings.prompt_tokens = 64;
  job.settings.response_lengths = "constant";
  job.settings.temperature = 1;
  ModelShape& shape = job.model.shape;
  shape.hidden = 1024;
  shape.heads = shape.hidden / shape.head_dim;
  MoeShape& moe = *shape.moe;
  moe.layers.assign(shape.layers = 4, {.sparse = true});
  moe.experts = 32;
  moe.active = 2;
  const std::unique_ptr<Workload> workload = make_workload(cpu(), job);
  Recorder recorder(cpu());
  const double touched = recorder.finish(workload->step(0, recorder)).metrics.at("experts_touched");
  EXPECT_NEAR(touched / experts_touched(expert_chances(moe, 0), 16), 1, 0.15);
}

TEST_P(ExpertModel, FloorsCountTheExpertsThatAStepTouched) {
  Job job = brief_expert_job("fp32");
  job.settings.response_lengths = "constant";
  job.settings.prompt_tokens = job.settings.samples_per_prompt = 1;
  job.settings.prompts = 2;
  const std::unique_ptr<Workload> workload = make_workload(backend(), job);
  Recorder recorder(backend());
  const results::StepEvent step = recorder.finish(workload->step(0, recorder));
  const double touched = step.metrics.at("experts_touched");
  EXPECT_THAT(touched, testing::AllOf(testing::Gt(2), testing::Le(4)));
  Work decode = count_work(job).decode;
  decode.bytes += (touched - 2) * 4 * (3 * 64 * 64 * 4);  // four steps of one sparse layer
  const Ceilings rates = ceilings_of(workload->figures(), *kernels::find_recipe("fp32"));
  const auto generation = std::ranges::find(step.phases, "generation", &results::PhaseTime::name);
  EXPECT_NEAR(generation->floor_seconds.value_or(0) / floor_seconds(decode, rates), 1, 1e-9);
}

TEST(ExpertSettings, ThatCannotTakeEffectAreRefused) {
  const auto refusal = [](const nlohmann::json& settings) -> std::string {
    try {
      load_job(settings_from_json(settings));
    } catch (const SpecError& error) {
      return error.what();
    }
    return "";
  };
  for (const auto& [changes, cause] : std::vector<std::pair<const char*, const char*>>{
           {R"({"model": "tiny", "routing_replay": true})", "has no experts"},
           {R"({"model": "tiny", "router": "fp32"})", "has no experts"},
           {R"({"model": "tiny", "routing_skew": 1})", "has no experts"},
           {R"({"expert_parallel": 2})", "raise ranks"},
           {R"({"ranks": 3, "expert_parallel": 3})", "must divide the model's 8 experts"},
           {R"({"ranks": 3, "expert_parallel": 2})", "must divide the ranks that train"},
           {R"({"workload": "generate", "ranks": 2, "expert_parallel": 2})", "set tensor_parallel"},
           {R"({"model": "qwen3-30b-a3b", "rollout": "fp8-block", "ranks": 4, "tensor_parallel": 4})",
            "experts 192 wide, which cuts fp8-block's blocks of 128; set expert_parallel"}}) {
    nlohmann::json settings{{"model", "tiny-moe"}, {"device", "cpu"}};
    settings.update(nlohmann::json::parse(changes));
    EXPECT_THAT(refusal(settings), testing::HasSubstr(cause)) << changes;
  }
  EXPECT_EQ(refusal({{"model", "qwen3-30b-a3b"},
                     {"rollout", "fp8-block"},
                     {"ranks", 4},
                     {"tensor_parallel", 4},
                     {"expert_parallel", 4}}),
            "");
}

TEST(ExpertMemory, AllOfQwen3GeneratesWithin80Gigabytes) {
  for (const char* rollout : {"bf16", "fp8-block"}) {
    const Job job = load_job(settings_from_json({{"workload", "generate"},
                                                 {"model", "qwen3-30b-a3b"},
                                                 {"device", "cuda"},
                                                 {"rollout", rollout},
                                                 {"prompts", 64},
                                                 {"samples_per_prompt", 1},
                                                 {"prompt_tokens", 512},
                                                 {"response_tokens", 1024}}));
    EXPECT_LT(memory_need(job).total(), 80e9) << rollout;
  }
}

TEST(ExpertErrors, CoverEveryQuantizedSiteAndNoRouter) {
  Job job = brief_expert_job("bf16");
  job.settings.workload = "train";
  job.model.shape.moe->layers.resize(job.model.shape.layers = 1);
  std::set<std::string_view> sites;
  for (const SiteError& error : site_errors(job)) {
    sites.insert(error.site);
    if (error.precision == "fp8-block") {
      EXPECT_NEAR(error.snr_db, 30, 5) << error.site << "." << error.pass;
    }
  }
  EXPECT_THAT(sites, testing::ElementsAre("attention_out", "down", "gate_up", "qkv", "shared_down", "shared_gate_up"));
}

}  // namespace
}  // namespace rlbits::tests

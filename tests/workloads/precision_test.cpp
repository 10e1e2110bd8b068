// The whole model in each precision: the GPU's timed path against the CPU reference of the same recipe.
#include "tests/kernels/rig.hpp"
#include "tests/workloads/model_rig.hpp"
#include "workloads/spec/cost/memory.hpp"
#include "workloads/workload.hpp"

namespace rlbits::tests {
using namespace workloads;
namespace {

/// Relative norms. A value that lands on the other side of a rounding boundary moves by a whole step of its format, and
/// that spreads through the layers, so two right implementations agree only to a fraction of the format's own error.
struct Tolerance {
  double logits;
  double gradients;
};

Tolerance model_tolerance(std::string_view precision) {
  const std::map<std::string_view, Tolerance> tolerances{
      {"fp32", {1e-5, 1e-4}},      {"tf32", {1e-3, 2e-3}},  {"bf16", {1.2e-2, 2e-2}},      {"fp16", {2e-3, 4e-3}},
      {"fp8", {9e-2, 0.17}},       {"mxfp8", {8e-2, 0.12}}, {"mxfp8-floor", {9e-2, 0.15}}, {"fp8-row", {9e-2, 0.15}},
      {"fp8-block", {9e-2, 0.15}}, {"int8", {4e-2, 6e-2}},  {"nvfp4", {0.33, 0.55}},       {"mxfp4", {0.38, 0.6}}};
  return tolerances.at(kernels::find_recipe(precision)->weight.weight_only() ? "bf16" : precision);
}

/// The logits from which the reference generator would draw the last token of `sequence`.
std::vector<float> reference_decode_logits(Job job, const Sequence& sequence) {
  job.settings.prompts = job.settings.samples_per_prompt = job.settings.response_tokens = 1;
  job.settings.prompt_tokens = std::ssize(sequence.tokens) - 1;
  ModelRig rig(cpu(), job);
  std::vector<Sequence> prompt{{{sequence.tokens.begin(), sequence.tokens.end() - 1}, job.settings.prompt_tokens}};
  rig.generator.generate(prompt, 0, rig.recorder);
  return download(cpu(), rig.generator.last_logits());
}

TEST(Precisions, GraphedGpuPathMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  const std::unique_ptr<kernels::Backend> tuned = kernels::open_cuda();
  for (const kernels::Recipe& recipe : kernels::recipes()) {
    const Job job = small_job(std::string(recipe.name));
    ModelRig actual(*tuned, job);
    ModelRig reference(cpu(), job);
    std::vector<Sequence> batch = actual.roll_out();
    const Sequence& longest = *std::ranges::max_element(batch, {}, [](const Sequence& s) { return s.tokens.size(); });
    const double decode = relative_error(download(*tuned, actual.generator.last_logits().first(1)),
                                         reference_decode_logits(job, longest));

    std::vector<Sequence> same = batch;
    reference.trainer.score(same, reference.recorder);
    const std::vector<float> trainer_logits = download(*tuned, actual.trainer.last_logits());
    const double logits = relative_error(trainer_logits, download(cpu(), reference.trainer.last_logits()));
    actual.trainer.accumulate(batch, actual.plan.updates[0], actual.recorder);
    reference.trainer.accumulate(same, actual.plan.updates[0], reference.recorder);
    const double gradients =
        relative_error(download(*tuned, actual.trainer.gradients()), download(cpu(), reference.trainer.gradients()));

    std::cout << recipe.name << ": decode logits " << decode << ", trainer logits " << logits << ", gradients "
              << gradients << '\n';
    EXPECT_LE(decode, model_tolerance(recipe.name).logits) << recipe.name;
    EXPECT_LE(logits, model_tolerance(recipe.name).logits) << recipe.name;
    EXPECT_LE(gradients, model_tolerance(recipe.name).gradients) << recipe.name;
    if (!recipe.quantized()) continue;
    // Those bounds are wide, so the result must also be nearer its own recipe than BF16.
    ModelRig wide(cpu(), small_job("bf16"));
    wide.trainer.score(same, wide.recorder);
    EXPECT_LT(logits, relative_error(trainer_logits, download(cpu(), wide.trainer.last_logits())));
  }
}

TEST(Precisions, GradientsLieTheirFormatsDistanceFromFp32) {
  ModelRig exact(cpu(), small_job("fp32"));
  const std::vector<Sequence> text = random_text(exact.plan, exact.job.model.shape.vocabulary, 1);
  exact.trainer.accumulate(text, exact.plan.updates[0], exact.recorder);
  for (const auto& [precision, low, high] :
       {std::tuple{"tf32", 1e-4, 2e-3}, {"bf16", 2e-3, 2e-2}, {"fp8", 3e-2, 0.2}, {"mxfp8", 3e-2, 0.2}}) {
    ModelRig rig(cpu(), small_job(precision));
    rig.trainer.accumulate(text, rig.plan.updates[0], rig.recorder);
    const double error =
        relative_error(download(cpu(), rig.trainer.gradients()), download(cpu(), exact.trainer.gradients()));
    std::cout << precision << ": gradients " << error << " from fp32\n";
    EXPECT_GT(error, low) << precision;
    EXPECT_LT(error, high) << precision;
  }
}

using OnePolicy = OnEachBackend;

TEST_P(OnePolicy, CachedDecodeMatchesTheFullPassSoRatiosAreOneAtAnyTemperature) {
  for (const int64_t prompt_tokens : {1, 65, 70}) {
    Job job = small_job("fp32");
    job.settings.prompt_tokens = prompt_tokens;
    job.settings.samples_per_prompt = 9;  // enough rows that the batch shrinks
    job.settings.micro_batch_tokens = 100;
    ModelRig rig(backend(), job);
    const std::vector<Sequence> batch = rig.roll_out();
    for (size_t i = 0; i < batch.size(); ++i) {
      ASSERT_EQ(std::ssize(batch[i].response()), rig.plan.response_lengths[i]);
      EXPECT_LT(relative_error(batch[i].rollout_logprobs, batch[i].old_logprobs), 1e-5);
    }
    EXPECT_NEAR(measure_mismatch(batch, 2).largest_ratio, 1, 1e-4);
  }
}

TEST_P(OnePolicy, AnFp32HeadTakesItsEstimatedMemoryAndAllocatesNothingInAStep) {
  Job narrow = narrow_job("fp8");
  narrow.model.shape.vocabulary = 2000;
  Job wide = narrow;
  wide.settings.head = "fp32";
  const auto allocated = [](const Job& job) {
    const int64_t before = cpu().allocated_bytes();
    const ModelRig rig(cpu(), job);
    return cpu().allocated_bytes() - before;
  };
  EXPECT_EQ(allocated(wide) - allocated(narrow), memory_need(wide).total() - memory_need(narrow).total());
  for (const char* name : {"grpo", "kernels"}) {
    wide.settings.workload = name;
    const std::unique_ptr<Workload> workload = make_workload(backend(), wide);
    const int64_t allocations = backend().allocations();
    Recorder recorder(backend());
    int heads = 0;
    recorder.matmuls().watch([&](std::string_view site, std::string_view pass, const MatmulLog::AnyMatmul& any) {
      if (site != "head") return;
      ++heads;
      const auto& args = std::get<kernels::MatmulArgs>(any);
      EXPECT_EQ(args.a.encoding.format, kernels::Format::Bf16) << pass;
      EXPECT_EQ(args.out.format, pass == "input_grad" ? kernels::Format::Bf16 : kernels::Format::F32) << pass;
    });
    workload->step(0, recorder);
    EXPECT_EQ(backend().allocations(), allocations) << name;
    EXPECT_TRUE(heads > 0 || wide.settings.workload == "kernels");
  }
}

TEST_P(OnePolicy, AnFp8CacheAddsAMismatchOfItsOwnSize) {
  Job job = small_job("bf16");
  const double wide = measure_mismatch(ModelRig(backend(), job).roll_out(), 2).k3;
  job.settings.kv_cache = "fp8";
  const double narrow = measure_mismatch(ModelRig(backend(), job).roll_out(), 2).k3;
  EXPECT_GT(narrow, 3 * wide);
  EXPECT_LT(narrow, 5e-3);
}

// On Hopper the rollout's tokens are rounded and widened by the kernels that produce them, and the trainer's are not.
TEST_P(OnePolicy, AnMxfp8RolloutIsNearerToAnMxfp8TrainerThanToOneInBf16) {
  Job job = small_job("mxfp8");
  const double alike = measure_mismatch(ModelRig(backend(), job).roll_out(), 2).k3;
  job.settings.train = "bf16";
  const double apart = measure_mismatch(ModelRig(backend(), job).roll_out(), 2).k3;
  EXPECT_LT(alike, apart / 2);
  EXPECT_LT(apart, 1e-2);
}

TEST_P(OnePolicy, Fp16sLossScaleSavesTinyGradientsAndBacksOffFromHugeOnes) {
  const auto update = [](const std::string& precision, float advantage) {
    const Job job = narrow_job(precision);
    ModelRig rig(backend(), job);
    std::vector<Sequence> text = random_text(rig.plan, job.model.shape.vocabulary, 1);
    for (Sequence& sequence : text) std::ranges::fill(sequence.advantages, advantage);
    rig.trainer.train(text, rig.recorder);
    return rig.recorder.finish({}).metrics;
  };
  for (const float advantage : {1e-5F, 1e3F}) {
    const auto metrics = update("fp16", advantage);
    EXPECT_NEAR(metrics.at("grad_norm") / update("fp32", advantage).at("grad_norm"), 1, 2e-3) << advantage;
    EXPECT_EQ(metrics.at("loss_scale") < 65536, advantage > 1);
  }
  EXPECT_THROW(update("fp16", 1e12F), std::runtime_error);
}

TEST_P(OnePolicy, SitesKeptInBf16RunInItAndBringTheGradientNearer) {
  const auto run = [](const std::string& precision, const std::string& kept, bool recompute) {
    Job job = narrow_job(precision);
    job.settings.bf16_layers = kept;
    job.settings.recompute = recompute;
    ModelRig rig(backend(), job);
    EXPECT_LT(measure_mismatch(rig.roll_out(), 2).k3, 1e-3);
    rig.trainer.accumulate(random_text(rig.plan, job.model.shape.vocabulary, 1), rig.plan.updates[0], rig.recorder);
    for (const MatmulLog::Entry& entry : rig.recorder.matmuls().entries()) {
      EXPECT_TRUE(entry.precision == "bf16" ||
                  (entry.precision == precision && (kept.empty() || entry.site != "down")));
    }
    return download(backend(), rig.trainer.gradients());
  };
  const std::vector<float> wide = run("bf16", "", false);
  for (const char* precision : {"fp8", "fp8-block"}) {
    const std::vector<float> kept = run(precision, "0,-1,down,1.qkv", false);
    EXPECT_LT(relative_error(kept, wide), relative_error(run(precision, "", false), wide) / 2);
    EXPECT_LE(relative_error(run(precision, "0,-1,down,1.qkv", true), kept), 1e-5);
  }
}

TEST_P(OnePolicy, TheFirstUpdateSeesTheLogprobsThatWereScored) {
  for (const kernels::Recipe& recipe : kernels::recipes()) {
    ModelRig rig(backend(), small_job(std::string(recipe.name)));
    std::vector<Sequence> batch = rig.roll_out();
    for (Sequence& sequence : batch) std::ranges::fill(sequence.advantages, 1.0F);
    EXPECT_NEAR(rig.trainer.accumulate(batch, rig.plan.updates[0], rig.recorder), -1, 1e-6) << recipe.name;
  }
}

RLBITS_ON_EACH_BACKEND(OnePolicy);

}  // namespace
}  // namespace rlbits::tests

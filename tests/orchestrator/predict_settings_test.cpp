// How predictions follow the settings, the recipe and the card.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "orchestrator/predict/prediction.hpp"
#include "results/compare/statistics.hpp"
#include "tests/orchestrator/predict_rig.hpp"
#include "workloads/spec/cost/step_ops.hpp"

namespace rlbits::orchestrator {
namespace {

using nlohmann::json;

double phase_seconds(const Scenario& scenario, const Calibration& calibration, const std::string& name) {
  for (const PhaseEstimate& phase : estimate_step(scenario, calibration).phases) {
    if (phase.name == name) return phase.seconds.value;
  }
  return 0;
}

double measured_seconds(const results::RunTimings& run) {
  double seconds = 0;
  for (const auto& [part, took] : run.seconds) seconds += part.second.empty() ? took : 0;
  return seconds;
}

TEST(PredictSettings, EachThatChangesAPhaseChangesItsPrediction) {
  // What is changed, in which job; the phase; and the bounds of the factor by which that phase grows.
  const json cases = json::parse(R"([
    [{"kl_weight": 0.001}, {}, "logprob", 1.999, 2.001],
    [{"kl_weight": 1}, {"train": "fp8", "recompute": true}, "logprob", 1.999, 2.001],
    [{"kl_weight": 0.1}, {"ranks": 32, "prompts": 32}, "logprob", 1.999, 2.001],
    [{"bf16_layers": "0,-1"}, {"rollout": "fp8", "model": "qwen3-8b"}, "generation", 1.01, 1.06],
    [{"bf16_layers": "gate_up"}, {"rollout": "int8", "model": "qwen3-8b"}, "generation", 1.15, 1.5],
    [{"bf16_layers": "down"}, {"train": "fp8", "model": "qwen3-8b"}, "train_step", 1.05, 1.2],
    [{"bf16_layers": "3.qkv"}, {"train": "fp8-row", "model": "qwen3-8b"}, "logprob", 1.0001, 1.01],
    [{"bf16_layers": "down"}, {"rollout": "fp8"}, "reshard", 1.05, 1.12],
    [{"rollout": "nvfp4a16"}, {"model": "qwen3-8b", "prompts": 1}, "generation", 0.3, 0.7],
    [{"qat": true}, {"rollout": "int4a16"}, "train_step", 1.001, 1.05],
    [{"qat": true}, {"rollout": "fp8", "ranks": 8}, "logprob", 1.01, 1.5],
    [{"reshard": "naive"}, {}, "reshard", 2, 6],
    [{"reshard": "naive"}, {"rollout": "fp8"}, "reshard", 6, 15],
    [{"reshard": "naive"}, {"rollout": "fp8", "ranks": 8, "tensor_parallel": 4, "model": "qwen3-8b"}, "reshard", 3, 12],
    [{"reshard": "naive"}, {"ranks": 64, "prompts": 64, "mini_batch": 64, "tensor_parallel": 8, "model": "llama3.1-70b"}, "reshard", 4, 8],
    [{"reshard": "in-optimizer"}, {}, "reshard", 0, 0.1],
    [{"reshard": "in-optimizer"}, {"workload": "train"}, "train_step", 1.001, 1.02],
    [{"reshard_bucket_bytes": 1000000}, {"ranks": 8}, "reshard", 2, 20],
    [{"rollout_ranks": 4}, {"ranks": 8, "prompts": 64}, "generation", 1.1, 2],
    [{"tensor_parallel": 8}, {"ranks": 8, "model": "llama3.1-70b"}, "generation", 0.15, 0.5],
    [{"head": "fp32"}, {}, "generation", 1.001, 1.1],
    [{"head": "fp32"}, {}, "logprob", 1.001, 1.2],
    [{"head": "fp32"}, {"train": "fp8"}, "train_step", 1.005, 1.2],
    [{"head": "fp32"}, {"train": "tf32"}, "train_step", 0.9999, 1.0001],
    [{"top_p": 0.9}, {}, "generation", 1.001, 1.1],
    [{"top_p": 0}, {}, "generation", 1.01, 1.5],
    [{"correction": "tis"}, {}, "logprob", 1.0001, 1.01],
    [{"correction": "bypass"}, {"ranks": 8}, "logprob", 0, 0.01],
    [{"correction": "bypass"}, {"kl_weight": 0.1}, "logprob", 0.5, 0.51],
    [{"objective": "gspo"}, {}, "train_step", 1.001, 1.1],
    [{"time_subphases": false}, {}, "train_step", 0.99, 0.9999],
    [{"cuda_graphs": false}, {}, "generation", 1.2, 3],
    [{"recompute": true}, {}, "train_step", 1.1, 1.34],
    [{"optimizer_states": "bf16"}, {}, "train_step", 0.9, 0.99],
    [{"decode_batch": 16}, {}, "generation", 2, 4],
    [{"kv_cache": "fp8"}, {"response_tokens": 8192}, "generation", 0.5, 0.8],
    [{"micro_batch_tokens": 512}, {}, "train_step", 1.2, 4],
    [{"mini_batch": 8}, {}, "train_step", 1.1, 2],
    [{"response_lengths": "long-tail"}, {}, "train_step", 0.3, 0.9]])");
  const Calibration calibration = calibrate(h100(), {}, {});
  for (const json& row : cases) {
    const double growth = phase_seconds(scenario_with(row[1], row[0]), calibration, row[2]) /
                          phase_seconds(scenario_with(row[1]), calibration, row[2]);
    EXPECT_TRUE(growth >= row[3] && growth <= row[4]) << row << " gives " << growth;
  }
}

TEST(PredictSettings, BothMxRecipesGainAlikeOnBlackwellWhateverHopperMeasured) {
  std::vector<results::RunTimings> reference = reference_timings();
  const Calibration b200 = calibrate(find_datasheet("B200").value(), reference, {});
  int changed = 0;
  for (results::RunTimings& run : reference) {
    if (run.settings.find("mxfp8") == std::string::npos) continue;
    for (auto& [part, seconds] : run.seconds) seconds *= 10;
    ++changed;
  }
  ASSERT_GT(changed, 0);
  const Calibration misled = calibrate(b200.card, reference, {});
  for (const json& job : json::parse(R"([
         {"workload": "train"}, {"workload": "generate"}, {"workload": "reshard"}, {"model": "qwen3-8b", "ranks": 8},
         {"model": "llama3.1-8b", "bf16_layers": "0", "recompute": true}, {"model": "smollm2-135m"}])")) {
    const auto seconds = [&](const char* recipe, const Calibration& calibration) {
      return step_seconds(scenario_with(job, {{"rollout", recipe}, {"train", recipe}}), calibration).value();
    };
    EXPECT_EQ(seconds("mxfp8", b200), seconds("mxfp8-floor", b200)) << job;
    EXPECT_EQ(seconds("mxfp8", b200), seconds("mxfp8", misled)) << job;
    EXPECT_NEAR(seconds("mxfp8", b200) / seconds("fp8", b200), 1, 0.25) << job;
  }
  // torchtitan reports 1.19 for this model. Its layout isn't ours, so several are tried.
  for (const auto& [ranks, sequences] : {std::pair{16, 1}, {32, 1}, {32, 4}, {64, 2}, {256, 1}}) {
    const json job{{"workload", "train"},
                   {"model", "llama3.1-70b"},
                   {"ranks", ranks},
                   {"prompts", ranks * sequences},
                   {"mini_batch", ranks * sequences},
                   {"samples_per_prompt", 1},
                   {"prompt_tokens", 1},
                   {"response_tokens", 8192},
                   {"micro_batch_tokens", 8192 * sequences},
                   {"recompute", true}};
    const Ranged gain = estimate_speedup(scenario_with(job), scenario_with(job, {{"train", "mxfp8"}}), b200);
    EXPECT_TRUE(gain.value > 1 && gain.low < 1.19 && gain.high > 1.19) << job << gain.low << " to " << gain.high;
  }
}

TEST(PredictSettings, ACardWithoutRunsBorrowsFromTheOneMostLikeIt) {
  const std::vector<results::RunTimings> reference = reference_timings();
  for (const auto& [card, lender] : {std::pair{"H800", "H100"}, {"A100", "H100"}, {"B200", "H200"}})
    EXPECT_EQ(calibrate(find_datasheet(card).value(), reference, {}).runs_card, lender) << card;
}

TEST(PredictSettings, AFewShippedRunsOnACardAddToAnotherCardsMany) {
  std::vector<results::RunTimings> reference = reference_timings();
  const Card h800 = find_datasheet("H800").value();
  const Scenario decoding = scenario_with({{"workload", "generate"}, {"rollout", "fp8"}});
  const double lent = step_seconds(decoding, calibrate(h800, reference, {})).value();
  results::RunTimings training = *std::ranges::find(reference, "fp8-block", &results::RunTimings::sweep);
  std::erase_if(training.seconds, [](const auto& part) { return part.first.first != "train_step"; });
  training.gpu = h800.driver_name;
  reference.push_back(training);
  const Calibration both = calibrate(h800, reference, {});
  EXPECT_EQ(both.basis, Basis::Reference);
  EXPECT_GE(both.misfit, calibrate(h100(), reference_timings(), {}).misfit);
  EXPECT_NEAR(step_seconds(decoding, both).value() / lent, 1, 0.04);
}

/// The H200 is an H100 with faster memory. Its shipped runs train on short sequences alone, and the H100's on long ones
/// too.
TEST(PredictSettings, TheH200IsNeverSurelySlowerThanTheH100Measured) {
  const std::vector<results::RunTimings> reference = reference_timings();
  const Calibration h200 = calibrate(find_datasheet("H200").value(), reference, {});
  int long_runs = 0;
  for (const results::RunTimings& run : reference) {
    if (run.gpu != h100().driver_name) continue;
    const Scenario scenario = scenario_with(json::parse(run.settings));
    const std::optional<Ranged> predicted = estimate_step(scenario, h200).seconds;
    if (!predicted || scenario.job.settings.layers > 0) continue;  // emulated, or a cut model that is predicted whole
    EXPECT_LT(predicted->low, measured_seconds(run)) << run.sweep;
    long_runs += run.sweep == "calibration-long" ? 1 : 0;
  }
  EXPECT_GT(long_runs, 0);
}

/// The figures are those of docs/predict.md.
TEST(PredictSettings, TheH200sDatasheetAloneCoversItsHeldOutRuns) {
  const Card h200 = find_datasheet("H200").value();
  std::vector<results::RunTimings> reference = reference_timings();
  std::erase_if(reference, [&](const auto& run) { return run.gpu == h200.driver_name; });
  const Calibration lent = calibrate(h200, reference, {});
  ASSERT_EQ(lent.basis, Basis::Datasheet);
  std::vector<double> errors;
  for (const results::RunTimings& run : reference_timings()) {
    if (run.gpu != h200.driver_name) continue;
    const std::optional<Ranged> predicted = estimate_step(scenario_with(json::parse(run.settings)), lent).seconds;
    if (!predicted) continue;  // an emulated recipe
    const double seconds = measured_seconds(run);
    EXPECT_TRUE(predicted->low < seconds && seconds < predicted->high) << run.sweep;
    errors.push_back(predicted->value / seconds - 1);
  }
  ASSERT_GE(errors.size(), 15);
  fmt::print("{} runs: {:+.0f}% to {:+.0f}%, median {:+.0f}%\n", errors.size(), 100 * std::ranges::min(errors),
             100 * std::ranges::max(errors), 100 * results::median_of(errors));
}

TEST(PredictSettings, EachCardDiffersWhereItsDatasheetDoes) {
  const auto against = [](const char* card, const char* other, const json& job) {
    const auto on = [&](const char* name) {
      return step_seconds(scenario_with(job, {{"model", "llama3.1-8b"}}),
                          calibrate(find_datasheet(name).value(), {}, {}))
          .value();
    };
    return on(card) / on(other);
  };
  EXPECT_EQ(against("H800", "H100", {{"ranks", 1}}), 1);
  EXPECT_GT(against("H800", "H100", {{"workload", "train"}, {"ranks", 8}}), 1.1);
  EXPECT_GT(against("H20", "H100", {{"workload", "train"}}), 4);
  EXPECT_LT(against("H20", "H100", {{"workload", "generate"}, {"prompts", 1}}), 1);
  EXPECT_LT(against("GB200", "B200", {{"workload", "reshard"}, {"ranks", 64}}), 0.2);
  EXPECT_EQ(against("B300", "B200", {{"rollout", "mxfp8"}}), 1);
  EXPECT_GT(against("B300", "B200", {{"workload", "generate"}, {"rollout", "int8"}}), 1.5);
}

TEST(PredictSettings, OffloadingFreesTheTrainersRoomForTheCache) {
  const json node{{"model", "qwen3-8b"},     {"ranks", 8},       {"tensor_parallel", 2}, {"prompts", 1024},
                  {"response_tokens", 1024}, {"recompute", true}};
  const auto batch = [&](const json& change) { return find_offloaded_batch(scenario_with(node, change), h100()); };
  const int64_t most = batch(json::object()).value();
  // A rank caches half of 147,456 bytes a token, beside about 14 GiB of weights and buffers.
  EXPECT_NEAR(static_cast<double>(most) * (1024 + 128.0 / 8) * 73'728 / (1 << 30), 78.8 - 14, 3);
  EXPECT_FALSE(may_fit(scenario_with(node, {{"decode_batch", most}}), h100()));
  EXPECT_GT(batch({{"kv_cache", "fp8"}}).value(), 1.9 * static_cast<double>(most));
  EXPECT_EQ(batch({{"decode_batch", most - 9}}), most - 9);
  EXPECT_EQ(batch({{"prompts", 384}}), 0);
  EXPECT_FALSE(batch({{"model", "llama3.1-70b"}}));  // whose trainer alone is too large
  EXPECT_FALSE(batch({{"rollout_ranks", 4}}));
  EXPECT_FALSE(batch({{"workload", "generate"}}));
}

/// Qwen3-30B-A3B has 30.5 G parameters, of which a token visits 3.04 G besides the embedding.
TEST(PredictSettings, ExpertsAreReadAsABatchReachesThemAndMultipliedAsATokenVisitsThem) {
  for (const auto& [rows, gigabytes] : {std::pair{1, 6.1}, {16, 39.8}, {64, 59.5}}) {
    const workloads::Job job = scenario_with({{"model", "qwen3-30b-a3b"},
                                              {"prompts", rows},
                                              {"samples_per_prompt", 1},
                                              {"prompt_tokens", 1},
                                              {"response_tokens", 1}})
                                   .job;
    double bytes = 0;
    for (const workloads::StepPasses& passes : step_ops(job, plan_batches(job.settings))) {
      for (const workloads::StepOp& op : passes.ops)
        bytes += op.decodes() && op.outputs > 0 ? op.launches * op.work.bytes : 0;
    }
    EXPECT_NEAR(bytes / 1e9 / gigabytes, 1, 0.01);
    const workloads::StepWork floor = count_work(job);
    EXPECT_NEAR((floor.decode.linear_flops + floor.decode.wide_flops) / rows, 2 * 3.04e9, 2e7);
    EXPECT_NEAR(floor.decode.bytes, 6.1e9, 5e7);
    EXPECT_NEAR(floor.reshard.bytes, 4 * 30.5e9, 2e8);
  }
  std::vector<ArmPrediction> arms{{"bf16", scenario_with({{"model", "olmoe-1b-7b"}, {"workload", "generate"}})}};
  predict_arms(arms, "bf16", calibrate(h100(), {}, {}));
  EXPECT_NE(arms[0].reason.find("uncalibrated for experts"), std::string::npos);
}

}  // namespace
}  // namespace rlbits::orchestrator

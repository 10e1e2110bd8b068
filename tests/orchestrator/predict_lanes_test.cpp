// Predictions for steps whose lanes overlap.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>

#include "orchestrator/predict/advice.hpp"
#include "tests/orchestrator/predict_rig.hpp"

namespace rlbits::orchestrator {
namespace {

using nlohmann::json;

Scenario overlapped(const json& more) {
  return scenario_with({{"ranks", 8}, {"rollout_ranks", 4}, {"schedule", "one-step-off"}, {"prompts", 14}}, more);
}

TEST(PredictLanes, AStepIsTheSyncAndTheLongerLane) {
  const Calibration calibration = calibrate(h100(), {}, {});
  for (const bool long_responses : {false, true}) {
    Scenario scenario =
        overlapped({{"prompt_tokens", long_responses ? 16 : 4096}, {"response_tokens", long_responses ? 2048 : 8}});
    const Estimate estimate = estimate_step(scenario, calibration);
    scenario.job.settings.schedule = "sync";
    std::map<std::string, double> in_turn;
    for (const PhaseEstimate& phase : estimate_step(scenario, calibration).phases)
      in_turn[phase.name] = phase.seconds.value;
    const double training = in_turn.at("reward") + in_turn.at("logprob") + in_turn.at("train_step");
    const double expected = in_turn.at("reshard") + std::max(in_turn.at("generation"), training) + in_turn.at("other");
    EXPECT_EQ(estimate.lanes.value().rollout_is_longer(), long_responses);
    EXPECT_NEAR(estimate.seconds.value().value, expected, 1e-9);
    double phases = 0;
    for (const PhaseEstimate& phase : estimate.phases) phases += phase.seconds.value;
    EXPECT_NEAR(phases, expected, 1e-9);
  }
}

TEST(PredictLanes, AHiddenGainIsCalledNoneOnlyWhereTheLongerLaneIsSure) {
  const Calibration calibration = calibrate(h100(), reference_timings(), {});
  const auto arm = [](const char* rollout, int64_t prompt_tokens, int64_t response_tokens) {
    Scenario scenario = overlapped({{"model", "qwen3-8b"},
                                    {"rollout", rollout},
                                    {"prompt_tokens", prompt_tokens},
                                    {"response_tokens", response_tokens}});
    scenario.reshard_seconds = 0.1;
    return scenario;
  };
  const Ranged far = estimate_speedup(arm("bf16", 1024, 8), arm("fp8", 1024, 8), calibration);
  EXPECT_TRUE(estimate_step(arm("bf16", 1024, 8), calibration).lanes.value().sure);
  EXPECT_NEAR(far.high, 1, 1e-6);
  const auto lanes = [&](int64_t prompt) { return estimate_step(arm("bf16", prompt, 256), calibration).lanes.value(); };
  int64_t prompt = 8;  // the shortest that makes training the longer lane
  while (lanes(prompt).rollout_is_longer()) prompt += 8;
  const Ranged near = estimate_speedup(arm("bf16", prompt, 256), arm("fp8", prompt, 256), calibration);
  EXPECT_FALSE(lanes(prompt).sure);
  EXPECT_NEAR(near.value, 1, 1e-6);
  EXPECT_GT(near.high, 1.02);
}

TEST(PredictLanes, TheBestSplitIsTheBestOfAllThatRun) {
  const Calibration calibration = calibrate(h100(), {}, {});
  for (const json& job : {json{{"ranks", 12}, {"tensor_parallel", 2}},
                          json{{"ranks", 70}, {"prompts", 70}, {"mini_batch", 140}, {"samples_per_prompt", 2}}}) {
    Scenario scenario = overlapped(job);
    workloads::Settings& settings = scenario.job.settings;
    const Scenario best = find_best_split(scenario, calibration).value();
    EXPECT_EQ(best.job.settings.rollout_ranks % settings.tensor_parallel, 0);
    const double seconds = step_seconds(best, calibration).value();
    for (int64_t ranks = settings.tensor_parallel; ranks < settings.ranks; ranks += settings.tensor_parallel) {
      settings.rollout_ranks = ranks;
      EXPECT_LE(seconds, 1.01 * step_seconds(scenario, calibration).value()) << ranks;
    }
  }
  EXPECT_FALSE(find_best_split(overlapped({{"schedule", "sync"}}), calibration));
  EXPECT_FALSE(find_best_split(overlapped({{"model", "llama3.1-70b"}}), calibration));  // none fits
}

}  // namespace
}  // namespace rlbits::orchestrator

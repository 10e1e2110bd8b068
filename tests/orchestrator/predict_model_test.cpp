#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "orchestrator/predict/advice.hpp"
#include "orchestrator/predict/costs.hpp"
#include "tests/orchestrator/predict_rig.hpp"
#include "workloads/spec/cost/work.hpp"

namespace rlbits::orchestrator {
namespace {

double amount_of(const Cost& cost, Term term) {
  double sum = 0;
  for (size_t place = 0; place < place_count(); ++place) sum += term_at(place) == term ? cost.amounts[place] : 0;
  return sum;
}

Cost part_named(const Scenario& scenario, std::string_view phase, std::string_view subphase) {
  for (const PartCost& part : step_costs(scenario.job, h100())) {
    if (part.phase == phase && part.subphase == subphase) return part.cost;
  }
  throw std::logic_error("no such part");
}

/// On a made-up card whose launches cost twice the guess, whose matmuls run a fifth faster, and whose cache is slow.
results::RunTimings planted_timings(const Scenario& scenario) {
  const std::map<Term, double> planted{{Term::GraphLaunch, 2}, {Term::Matmul, 0.8}, {Term::Cache, 1.5}};
  results::RunTimings run{.gpu = h100().driver_name, .settings = settings_to_json(scenario.job.settings).dump()};
  for (const PartCost& part : step_costs(scenario.job, h100())) {
    for (size_t place = 0; place < place_count(); ++place) {
      const Term term = term_at(place);
      const double factor = term_info(term).guess * (planted.contains(term) ? planted.at(term) : 1);
      run.seconds[{part.phase, part.subphase}] += factor * part.cost.amounts[place];
    }
  }
  return run;
}

TEST(PredictModel, FindsPlantedFactorsDespiteABadRun) {
  std::vector<results::RunTimings> runs;
  for (const char* model : {"smollm2-135m", "qwen2.5-1.5b"}) {
    for (const int length : {64, 1024, 8192}) {
      runs.push_back(planted_timings(scenario_with({{"model", model}, {"response_tokens", length}})));
    }
  }
  const Scenario unseen = scenario_with({{"model", "qwen2.5-0.5b"}, {"prompts", 4}, {"response_tokens", 3000}});
  double truth = 0;
  for (const auto& [part, seconds] : planted_timings(unseen).seconds) truth += seconds;

  const Ranged guessed = estimate_step(unseen, calibrate(h100(), {}, {})).seconds.value();
  const Ranged fitted = estimate_step(unseen, calibrate(h100(), {}, runs)).seconds.value();
  EXPECT_LT(guessed.value, 0.8 * truth);
  EXPECT_NEAR(fitted.value / truth, 1, 0.02);
  EXPECT_LT(fitted.high / fitted.low, 0.6 * guessed.high / guessed.low);

  runs.push_back(planted_timings(scenario_with({{"response_tokens", 2000}})));
  for (auto& [part, seconds] : runs.back().seconds) seconds *= 3;  // as when another job shares the card
  EXPECT_NEAR(step_seconds(unseen, calibrate(h100(), {}, runs)).value() / truth, 1, 0.06);
}

TEST(PredictModel, NamesTheRunsThatItLeavesOut) {
  const results::RunTimings usable = planted_timings(scenario_with({{"prompts", 8}}));
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model": "llama3.1-70b", "ranks": 64, "prompts": 64, "mini_batch": 64})", "several ranks"},
      {R"({"workload": "train", "ranks": 2})", "several ranks"},
      {R"({"workload": "command", "command": ["train.sh"], "model": "qwen2.5-1.5b"})", "a command's kernels"},
      {R"({"workload": "ppo"})", "only language models"},
      {R"({"workload": "train", "train": "mxfp8"})", "emulated"},
      {R"({"model": "/no/such/folder"})", "files that aren't here"},
      {"not JSON", "another version's"},
      {usable.settings, "shorter than their limits"}};
  for (const auto& [settings, reason] : cases) {
    std::vector runs(2, usable);
    for (results::RunTimings& run : runs) {
      run.sweep = "mine";
      run.settings = settings;
      if (settings == usable.settings) run.tokens = 1234;
    }
    runs.push_back(usable);
    runs.back().gpu = "NVIDIA H100 PCIe";
    const Calibration calibration = calibrate(h100(), {}, runs);
    EXPECT_EQ(calibration.basis, Basis::Datasheet) << reason;
    ASSERT_EQ(calibration.left_out.size(), 1) << reason;
    EXPECT_THAT(calibration.left_out.begin()->first, testing::HasSubstr(reason));
    EXPECT_EQ(calibration.left_out.begin()->second.runs, 2);
    EXPECT_THAT(calibration.left_out.begin()->second.sweeps, testing::ElementsAre("mine"));
  }
}

/// A launch's work and its floor follow from its shape by different sums, so each checks the other.
TEST(PredictModel, NoPartIsUnderItsFloorOrFarAboveIt) {
  std::mt19937 random(3);
  const auto pick = [&](const auto& values) { return values[random() % values.size()]; };
  const Card card = h100();
  for (int trial = 0; trial < 200; ++trial) {
    const std::string precision = pick(std::array{"bf16", "fp8", "tf32"});
    const Scenario scenario = scenario_with({{"model", pick(std::array{"qwen2.5-7b", "qwen3-8b", "llama3.1-70b"})},
                                             {"prompts", 1 + random() % 40},
                                             {"prompt_tokens", 200 + random() % 2000},
                                             {"response_tokens", 1000 + random() % 30'000},
                                             {"response_lengths", pick(std::array{"constant", "long-tail"})},
                                             {"decode_batch", pick(std::array{0, 7, 64})},
                                             {"recompute", trial % 2 == 0},
                                             {"rollout", precision},
                                             {"train", precision}});
    const kernels::Recipe& recipe = *kernels::find_recipe(precision);
    const workloads::Ceilings peak{card.bytes_per_second, card.matmul_rate(recipe), card.matmul_rate(recipe.wide())};
    const workloads::StepWork work = count_work(scenario.job);
    Cost gradients = part_named(scenario, "train_step", "forward");
    gradients.add(part_named(scenario, "train_step", "backward"));
    for (const auto& [cost, floor] : {std::pair{part_named(scenario, "generation", "decode"), work.decode},
                                      {part_named(scenario, "logprob", ""), work.logprob},
                                      {gradients, work.gradients}}) {
      const double seconds = std::accumulate(cost.amounts.begin(), cost.amounts.end(), 0.0);
      const double over_floor = seconds / floor_seconds(floor, peak);
      ASSERT_TRUE(over_floor > 0.999 && over_floor < 3) << over_floor << settings_to_json(scenario.job.settings);
    }
  }
}

TEST(PredictModel, CommunicationIsAsWorkedByHand) {
  nlohmann::json job{{"ranks", 32},   {"tensor_parallel", 8},   {"model", "llama3.1-8b"},
                     {"prompts", 32}, {"response_tokens", 100}, {"mini_batch", 256}};
  const Scenario wide = scenario_with(job);
  // Each of 4 replicas decodes 64 rows for 100 steps, with 2 all-reduces of 4,096 BF16 values in each of 32 layers.
  const Cost decode = part_named(wide, "generation", "decode");
  EXPECT_NEAR(amount_of(decode, Term::LinkLatency), 100 * 64 * 1e-6, 1e-12);
  EXPECT_NEAR(amount_of(decode, Term::LinkBytes), 100 * 64 * (64 * 4096 * 2.0) * 2 * 7 / 8 / 450e9, 1e-9);
  // Each rank's 8 sequences are one pass. It gathers 30 layers of 218 M in BF16 each way, over 8 adapters, and scatters
  // all 32 in FP32. The update does both for the tables' 1.05 G.
  const double a_byte = 31.0 / 32 / (8 * 50e9);
  const auto link_seconds = [&](const char* subphase) {
    return amount_of(part_named(wide, "train_step", subphase), Term::LinkBytes);
  };
  EXPECT_NEAR(link_seconds("forward"), 30 * 218.1e6 * 2 * a_byte, 1e-5);
  EXPECT_NEAR(link_seconds("backward"), (30 * 2 + 32 * 4) * 218.1e6 * a_byte, 1e-5);
  EXPECT_NEAR(link_seconds("optimizer"), 1.051e9 * 6 * a_byte, 1e-5);
  // A slice is an eighth of the layers, and the tables.
  job["rollout_ranks"] = 16;
  EXPECT_NEAR(amount_of(part_named(scenario_with(job), "reshard", ""), Term::LinkBytes),
              (4 * 218.1e6 + 1.051e9) * 2 / 50e9, 1e-4);

  // A shard of 18 bytes a parameter, and the tables and two layers in BF16 with FP32 gradients.
  EXPECT_NEAR(static_cast<double>(memory_need(wide.job).trainer), 8.03e9 * 18 / 32 + (1.051e9 + 2 * 218.1e6) * 6, 1e7);
}

TEST(PredictModel, TheFasterArmChangesAtTheBreakEvenLength) {
  const Calibration calibration = calibrate(h100(), {}, {});
  for (const int own_length : {16, 100'000}) {
    Scenario bf16 = scenario_with({{"model", "llama3.1-8b"}, {"response_tokens", own_length}});
    Scenario fp8 = scenario_with({{"model", "llama3.1-8b"}, {"response_tokens", own_length}, {"rollout", "fp8"}});
    bf16.reshard_seconds = 48;
    fp8.reshard_seconds = 60;
    const BreakEven found = find_break_even(bf16, fp8, calibration);
    EXPECT_TRUE(found.pays_above);
    for (const int64_t more : {0, 1}) {
      bf16.job.settings.response_tokens = fp8.job.settings.response_tokens = found.response_tokens.value() + more;
      EXPECT_EQ(estimate_speedup(bf16, fp8, calibration).value > 1, more == 1);
    }
  }
}

TEST(PredictModel, AdviceFollowsWhatBoundsTheJob) {
  const Calibration calibration = calibrate(h100(), {}, {});
  nlohmann::json job{{"workload", "generate"}, {"model", "llama3.1-8b"}, {"prompts", 2}};
  const auto bound_and_change = [&](int response_tokens) {
    job["response_tokens"] = response_tokens;
    const Scenario scenario = scenario_with(job);
    return estimate_step(scenario, calibration).phases.at(0).bound + ", " +
           find_best_change(scenario, calibration).value().change;
  };
  EXPECT_EQ(bound_and_change(256), R"(reading weights, rollout = "fp8")");
  job["prompts"] = 4;
  EXPECT_EQ(bound_and_change(10'000), R"(reading the KV cache, kv_cache = "fp8")");
  EXPECT_TRUE(bound_and_change(60'000).starts_with("reading the KV cache, decode_batch = "));  // to make it fit
}

/// Runs of a cut model, in which the experts' matmuls take twice what is expected, slow the whole model and no dense
/// one.
TEST(PredictExperts, RunsOfACutModelCalibrateTheWholeOne) {
  const nlohmann::json whole{{"model", "qwen3-30b-a3b"}, {"workload", "generate"}, {"prompt_tokens", 1}};
  const Scenario cut = scenario_with(whole, {{"layers", 4}});
  std::vector<results::RunTimings> reference = reference_timings();
  std::erase_if(reference, [](const auto& run) { return run.experts_touched > 0; });
  const Calibration before = calibrate(h100(), reference, {});
  const auto slowed = [&](const Scenario& scenario) {
    const std::vector<double> seconds = before.factors.applied(step_costs(scenario.job, h100()).back().cost);
    return *step_seconds(scenario, before) + seconds[place_of(Term::ExpertWeights, *kernels::find_recipe("bf16"))];
  };
  std::vector<results::RunTimings> runs{{.gpu = h100().driver_name,
                                         .settings = settings_to_json(cut.job.settings).dump(),
                                         .seconds = {{{"generation", "decode"}, slowed(cut)}}}};
  std::ranges::copy_if(reference, std::back_inserter(runs),
                       [](const auto& run) { return run.sweep == "calibration-large"; });
  const Calibration after = calibrate(h100(), reference, runs);
  EXPECT_FALSE(before.experts);
  EXPECT_TRUE(after.experts);
  EXPECT_NEAR(*step_seconds(scenario_with(whole), after) / slowed(scenario_with(whole)), 1, 0.1);
  const Scenario dense = scenario_with({{"model", "qwen3-8b"}, {"workload", "generate"}});
  EXPECT_NEAR(*step_seconds(dense, after) / *step_seconds(dense, before), 1, 0.05);
}

}  // namespace
}  // namespace rlbits::orchestrator

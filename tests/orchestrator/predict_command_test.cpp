#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "results/compare/statistics.hpp"
#include "results/events/run_folder.hpp"
#include "tests/orchestrator/cli_fixture.hpp"

namespace rlbits::tests {
namespace {

class PredictCommand : public CliTest {
 protected:
  static Words predict(const Words& more) {
    Words words{"predict", "sweep.toml", "--set", "model=qwen2.5-1.5b"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  /// The shipped five-precisions runs, as if they had been measured here on `card`.
  void measure_on(const std::string& card, int ranks = 1) const {
    for (const auto& run : results::find_run_folders(source_path("results/reference/five-precisions"))) {
      const std::string shipped = "NVIDIA H100 80GB HBM3";
      std::string events = read_file(run / "events.jsonl");
      for (size_t at = 0; (at = events.find(shipped, at)) != std::string::npos; at += card.size()) {
        events.replace(at, shipped.size(), card);
      }
      write_file(folder / "runs" / run.filename() / "events.jsonl", events);
      nlohmann::json spec = nlohmann::json::parse(read_file(run / "spec.json"));
      spec["settings"]["ranks"] = ranks;
      write_file(folder / "runs" / run.filename() / "spec.json", spec.dump());
    }
    ASSERT_EQ(rlbits({"collect"}).code, 0);
  }
};

TEST_F(PredictCommand, SaysWhatItRestsOnAndWritesNothing) {
  const nlohmann::json known = json_of(predict({"--card", "h100"})).at(1);
  const nlohmann::json unknown = json_of(predict({"--card", "B200"})).at(1);
  EXPECT_EQ(known["source"], "predicted");
  EXPECT_EQ(known["basis"], "reference");
  EXPECT_EQ(unknown["basis"], "datasheet");
  EXPECT_LT(unknown["seconds"], known["seconds"]);
  const auto width = [](const nlohmann::json& of) {
    return of.value("seconds_high", 0.0) / of.value("seconds_low", 0.0);
  };
  EXPECT_GT(width(unknown), 1.2 * width(known));
  double phases = 0;
  for (const nlohmann::json& phase : known["phases"]) phases += phase["seconds"].get<double>();
  EXPECT_NEAR(phases, known["seconds"].get<double>(), 1e-9);

  EXPECT_THAT(rlbits(predict({"--card", "B200"})).out, AllOf(HasSubstr("not measured"), HasSubstr("datasheet alone")));
  EXPECT_THAT(rlbits(predict({"--card", "B200", "--format", "csv"})).out, HasSubstr(",generation_bound,"));
  EXPECT_FALSE(exists(folder / "results.db") || exists(folder / "runs"));
  const auto planned = json_of({"run", "sweep.toml", "--set", "model=qwen2.5-1.5b", "--dry-run"});
  EXPECT_EQ(known["memory_bytes"], planned.at(1)["memory_bytes"]);
}

TEST_F(PredictCommand, AnEmulatedArmHasNoTime) {
  const nlohmann::json arm = json_of(predict({"--card", "A100"})).at(1);
  EXPECT_EQ(arm["speed"], "not-comparable");
  EXPECT_TRUE(arm["seconds"].is_null());
  EXPECT_FALSE(arm["phases"].contains("generation"));
}

TEST_F(PredictCommand, CalibratesOnTheDatabaseEvenWithoutADatasheet) {
  EXPECT_THAT(rlbits(predict({"--card", "Some Card"})).err, HasSubstr("A100, H100, H200, B200"));
  measure_on("Some Card");
  const nlohmann::json arm = json_of(predict({"--card", "some card"})).at(0);
  EXPECT_EQ(arm["basis"], "measured");
  EXPECT_TRUE(arm["fits"].is_null());
  EXPECT_NEAR(arm["seconds"].get<double>() / json_of(predict({"--card", "H100"})).at(0).value("seconds", 0.0), 1, 0.1);
  EXPECT_THAT(rlbits(predict({"--card", "Some Card", "--set", "ranks=2"})).err, HasSubstr("links are unknown"));
  EXPECT_EQ(rlbits(predict({"--card", "Some Card", "--reference"})).code, 2);
}

TEST_F(PredictCommand, TakesTheUsersReshardByHandOrFromALog) {
  const auto by_hand = json_of(predict({"--card", "H100", "--reshard-seconds", "FP8=6", "--reshard-seconds", "5s"}));
  EXPECT_EQ(by_hand[0]["phases"]["reshard"]["seconds_high"], 5);
  EXPECT_EQ(by_hand[1]["speed"], "slower");
  EXPECT_EQ(by_hand[1]["pays_above_break_even"], true);
  EXPECT_THAT(by_hand[1].value("reason", ""), HasSubstr("reshard costs 1.00 s more"));

  write_file(folder / "old.log", "step:1 - timing_s/gen:9.000 - timing_s/step:20.000\n");
  write_file(folder / "new.log",
             "step:1 - timing_s/gen:9.000 - timing_s/update_weights:7.000 - timing_s/step:20.000\n");
  ASSERT_EQ(rlbits({"import", "old.log", "--sweep", "old", "--arm", "bf16"}).code, 0);
  ASSERT_EQ(rlbits({"import", "new.log", "--sweep", "new", "--arm", "mine"}).code, 0);
  EXPECT_EQ(json_of(predict({"--card", "H100", "--reshard-from", "new"}))[1]["phases"]["reshard"]["seconds"], 7);
  EXPECT_THAT(rlbits(predict({"--reshard-from", "old"})).err, HasSubstr("no reshard time"));
}

TEST_F(PredictCommand, SaysWhereAQuantisedArmTakesAnotherArmsWeightSync) {
  for (const auto& [arm, seconds] : {std::pair{"mine", 7}, {"INT8", 9}, {"named", 11}}) {
    write_file(folder / "a.log", fmt::format("step:1 - timing_s/update_weights:{} - timing_s/step:20\n", seconds));
    ASSERT_EQ(rlbits({"import", "a.log", "--sweep", "logs", "--arm", arm}).code, 0);
  }
  write_file(folder / "sweep.toml", R"(name = "demo"
baseline = "bf16"
arms = {bf16 = {}, half = {rollout = "fp16"}, named = {rollout = "fp8"}, whole = {rollout = "int8"}, hand = {rollout = "fp8"}, fp8 = {rollout = "fp8"}, rows = {rollout = "fp8-row"}, mx = {rollout = "mxfp8"}})");
  const Reply reply =
      rlbits(predict({"--card", "H100", "--reshard-from", "logs", "--reshard-seconds", "hand=5", "--format", "json"}));
  const std::map<std::string, std::pair<int, bool>> expected{
      {"bf16", {7, false}}, {"half", {7, false}}, {"named", {11, false}}, {"whole", {9, false}},
      {"hand", {5, false}}, {"fp8", {7, true}},   {"rows", {7, true}},    {"mx", {7, true}}};
  const nlohmann::json arms = nlohmann::json::parse(reply.out);
  ASSERT_EQ(arms.size(), expected.size());
  for (const nlohmann::json& arm : arms) {
    const std::string name = arm["arm"];
    const auto [seconds, doubtful] = expected.at(name);
    EXPECT_EQ(arm["phases"]["reshard"]["seconds"], seconds) << name;
    EXPECT_EQ(arm.value("reason", "").find("that of its baseline mine stands in") != std::string::npos, doubtful)
        << name;
    EXPECT_EQ(reply.err.find("--reshard-seconds " + name + "=") != std::string::npos, doubtful) << name;
    EXPECT_TRUE(!doubtful || arm.value("speed", "").starts_with("likely ")) << name;
  }
  EXPECT_EQ(json_of(predict({"--card", "H100", "--reshard-seconds", "bf16=50"}))[1]["speed"], "likely faster");
}

TEST_F(PredictCommand, EveryFormatHasTheSameWordForSpeed) {
  write_file(folder / "sweep.toml", R"(name = "demo"
baseline = "bf16"
arms = {bf16 = {}, a = {}, b = {rollout = "fp32"}, c = {rollout = "fp8"}, d = {rollout = "fp16"}, e = {train = "fp8-row"}, f = {rollout = "mxfp8", train = "fp16", cuda_graphs = false}, g = {train = "fp8"}, h = {rollout = "int8"}})");
  const Words command = predict({"--card", "H100"});
  const auto in = [&](const char* format) {
    Words words = command;
    words.insert(words.end(), {"--format", format});
    return rlbits(words).out;
  };
  const std::string csv = in("csv");
  const std::string markdown = in("markdown");
  const std::string table = rlbits(command).out;
  std::set<std::string> seen;
  for (const nlohmann::json& arm : json_of(command)) {
    if (arm["speed"].is_null()) continue;
    const std::string name = arm["arm"];
    const std::string word = *seen.insert(arm.value("speed", "")).first;
    EXPECT_TRUE(arm["speedup_low"] >= 0.98 || arm["speedup_high"] <= 1.02 || word.starts_with("likely ")) << name;
    EXPECT_THAT(csv, ContainsRegex(fmt::format(",{},bf16,[^\n]*,{},", name, word)));
    EXPECT_THAT(markdown, ContainsRegex(fmt::format("[|] {} +[|][^\n]*[|] +{} +[|]", name, word)));
    EXPECT_THAT(table, ContainsRegex(fmt::format("\n +{} [^\n]*  {}  ", name, word)));
  }
  EXPECT_THAT(seen, testing::IsSupersetOf({"same", "likely same", "faster", "likely faster", "slower"}));
}

TEST_F(PredictCommand, NamesTheMeasuredRunsThatItLeavesOut) {
  measure_on("NVIDIA H200", 2);
  const nlohmann::json arm = json_of(predict({"--card", "H200"})).at(0);
  EXPECT_EQ(arm["basis"], "reference");
  EXPECT_THAT(arm["left_out"].at(0).get<std::string>(),
              testing::StartsWith("15 runs of five-precisions: on several ranks"));
  EXPECT_THAT(rlbits(predict({"--card", "H200"})).out, HasSubstr("Left out: 15 runs of five-precisions"));
}

/// The settings of verl's example for Qwen3-8B, which runs on one node of eight 80 GB cards.
TEST_F(PredictCommand, NamesOffloadingWhereThatIsWhatMakesAJobFit) {
  write_file(folder / "verl.toml", R"(name = "verl"
baseline = "bf16"
arms.bf16 = {}
settings = {model = "qwen3-8b", ranks = 8, tensor_parallel = 2, prompts = 1024, samples_per_prompt = 5, prompt_tokens = 512, response_tokens = 1024, mini_batch = 1280, kl_weight = 0.001, recompute = true})");
  const nlohmann::json arm = json_of({"predict", "verl.toml", "--card", "H100"}).at(0);
  EXPECT_EQ(arm["fits"], false);
  EXPECT_EQ(arm["fits_offloaded"], true);
  EXPECT_THAT(arm.value("reason", ""), ContainsRegex("would with decode_batch = .*offloads.*up to [0-9]+ sequences"));
}

TEST_F(PredictCommand, ScalesACutModelBackUp) {
  const nlohmann::json cut = json_of(predict({"--set", "layers=2", "--card", "H100"})).at(0);
  EXPECT_EQ(cut["seconds"], json_of(predict({"--card", "H100"})).at(0)["seconds"]);
  EXPECT_THAT(cut.value("reason", ""), HasSubstr("all 28 layers, and not only the first 2"));
}

TEST_F(PredictCommand, RefusesWithTheCause) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--set", "ranks=6", "--set", "tensor_parallel=4"}, "must divide the 6"},
      {{"--set", "ranks=8", "--set", "tensor_parallel=8"}, "12 heads"},
      {{"--set", "ranks=8", "--set", "rollout_ranks=8"}, "none of the 8"},
      {{"--set", "layers=29"}, "a model of 28 layers"},
      {{"--set", "ranks=0"}, "from 1 to"},
      {{"--reshard-seconds", "fp9=3"}, "did you mean \"fp8\""},
      {{"--reshard-seconds", "1,5"}, "expected SECONDS"},
      {{"--reshard-seconds", "nan"}, "expected SECONDS"},
      {{"--set", "workload=kernels"}, "--set workload=kernels: predict covers"},
      {{"--set", "prompts=100000"}, "predict takes 65536"}};
  for (const auto& [words, cause] : cases) {
    const Reply reply = rlbits(predict(words));
    EXPECT_EQ(reply.code, 2) << cause;
    EXPECT_THAT(reply.err, HasSubstr(cause));
  }
  write_file(folder / "own.toml", R"(name = "own"
baseline = "a"
settings = {workload = "command", command = "true"}
arms.a = {})");
  EXPECT_THAT(rlbits({"predict", "own.toml"}).err, AllOf(HasSubstr("not a command's"), HasSubstr("--reshard-from")));
}

TEST_F(PredictCommand, TheDocumentedCaseFits) {
  const auto arms = json_of({"predict", source_path("configs/70b-32k.toml"), "--card", "H200"});
  ASSERT_EQ(arms.size(), 4);
  for (const nlohmann::json& arm : arms) {
    EXPECT_EQ(arm["fits"], true);
    EXPECT_EQ(arm["communication_basis"], "datasheet");
  }
}

/// Its runs were measured on an H100, and are in no calibration.
class HeldOut : public CliTest {
 protected:
  struct Misses {
    std::vector<double> errors;
    int outside = 0;  ///< of their ranges
  };

  /// Predicts both arms of each job in that folder of tests/orchestrator, and prints the rows of the manual's table.
  Misses predict_jobs(const std::string& name) const {
    const std::filesystem::path jobs = source_path("tests/orchestrator") / name;
    EXPECT_EQ(rlbits({"collect", jobs}).code, 0);
    Misses misses;
    for (const std::string& sweep : column("SELECT DISTINCT sweep FROM runs ORDER BY 1")) {
      const nlohmann::json measured = json_of({"compare", sweep});
      const nlohmann::json predicted = json_of({"predict", jobs / (sweep + ".toml"), "--card", "H100", "--reference"});
      for (size_t point = 0; point < measured.size(); ++point) {
        const nlohmann::json& truth = measured[point];
        fmt::print("| `{}` | `{}` |", sweep, truth.value("model", ""));
        for (size_t arm = 0; arm < 2; ++arm) {
          const nlohmann::json& guess = predicted.at(2 * point + arm);
          const double seconds = truth[arm == 0 ? "baseline_seconds" : "seconds"];
          const double error = guess.value("seconds", 0.0) / seconds - 1;
          misses.errors.push_back(std::abs(error));
          misses.outside += guess["seconds_low"] <= seconds && seconds <= guess["seconds_high"] ? 0 : 1;
          fmt::print(" {:.0f} ms | {:+.1f}% |", 1000 * seconds, 100 * error);
        }
        const double speedup = truth["speedup"];
        const double guessed = predicted[2 * point + 1]["speedup"];
        fmt::print(" {:.3f} | {:.3f} |\n", speedup, guessed);
        EXPECT_TRUE(std::abs(speedup - 1) <= 0.05 || (speedup > 1) == (guessed > 1)) << sweep << truth["point"];
      }
    }
    return misses;
  }

  void expect_within_a_tenth(const std::string& name, size_t times, int most_outside) const {
    const auto [errors, outside] = predict_jobs(name);
    ASSERT_EQ(errors.size(), times);
    const double median = results::median_of(errors);
    const double worst = std::ranges::max(errors);
    fmt::print("median {:.1f}%, worst {:.1f}%, {} of {} out of range\n", 100 * median, 100 * worst, outside, times);
    EXPECT_LE(median, 0.1);
    EXPECT_LE(worst, 0.25);
    EXPECT_LE(outside, most_outside);
  }
};

TEST_F(HeldOut, DenseStepsAreWithinATenth) { expect_within_a_tenth("heldout", 16, 3); }

TEST_F(HeldOut, StepsWithExpertsAreWithinATenth) { expect_within_a_tenth("heldout-experts", 12, 2); }

}  // namespace
}  // namespace rlbits::tests

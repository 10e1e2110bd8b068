// One arm against the baseline at one point: every figure that a table, a dashboard or a report shows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/events/events.hpp"
#include "results/events/status.hpp"

namespace rlbits::results {

/// In the order of a table's columns.
inline constexpr std::array<std::string_view, 6> kPhaseNames{"generation", "reshard",    "reward",
                                                             "logprob",    "train_step", "other"};

enum class Speed : uint8_t { NotComparable, Same, Faster, Slower, Unclear };
enum class Quality : uint8_t { Unmeasured, Same, Worse, Unclear };
enum class Method : uint8_t { None, PairedT, BlockBootstrap };

/// As JSON spells them: "not-comparable", "paired-t", "block-bootstrap" and so on.
std::string_view to_string(Speed speed);
std::string_view to_string(Quality quality);
std::string_view to_string(Method method);

/// A mean over the measured steps, for each side. What wasn't measured is absent.
struct Sides {
  std::optional<double> baseline;
  std::optional<double> arm;
};

struct SubphaseComparison {
  std::string name;
  Sides seconds;
};

/// A step's or a phase's seconds as a straight line in the step's tokens.
struct TokenCost {
  double fixed_seconds = 0;
  double seconds_per_token = 0;
};

struct PhaseComparison {
  std::string name;
  Sides seconds;  ///< a step
  Sides floor_seconds;
  Sides over_floor;                     ///< seconds over floor
  std::optional<double> saved_seconds;  ///< negative for a loss; absent where the times can't be compared
  std::vector<SubphaseComparison> subphases;
  std::optional<TokenCost> token_cost;  ///< fitted for imported logs whose tokens vary enough
  std::optional<TokenCost> baseline_token_cost;
};

/// Two arms' curves over the last quarter of the steps or tokens that all their runs cover.
struct CurveGap {
  std::string metric;  ///< "reward" or "loss"
  std::string axis;    ///< "steps" or "tokens"
  double from = 0;
  double to = 0;
  double baseline_value = 0;
  double value = 0;
  int64_t baseline_runs = 0;
  int64_t runs = 0;
};

/// Where two arms' curves end, as means over the seeds. Gaps and the margin are shares of what the baseline learned,
/// from `start` to `baseline_value`, and a gap is negative where the arm does worse.
struct Learning {
  std::string metric;
  double margin = 0;
  int64_t seeds = 0;
  int64_t diverged = 0;  ///< of the arm's seeds; each counts as ending where the baseline started
  double start = 0;
  double baseline_value = 0;
  double value = 0;
  double gap = 0;
  std::optional<double> gap_low;  ///< the 95% interval, from two seeds up
  std::optional<double> gap_high;
  std::optional<double> parting_step;
};

/// Settings and their values.
using Changes = std::map<std::string, std::string>;

struct Comparison {
  std::string sweep;
  std::string instance;
  std::string point;  ///< canonical JSON
  std::string arm;
  std::string baseline;
  Source source = Source::Measured;
  std::string device;          ///< "cpu" or "cuda"; empty where no run began
  std::string gpu;             ///< empty on a CPU
  std::set<std::string> gpus;  ///< every model behind the figures of this arm and the baseline
  std::string workload;
  std::string model;

  Speed speed = Speed::Unclear;
  /// The baseline's seconds over the arm's, with its 95% interval. All are absent for `NotComparable`.
  std::optional<double> speedup;
  std::optional<double> speedup_low;
  std::optional<double> speedup_high;
  Method method = Method::None;
  int64_t pairs = 0;
  std::optional<int64_t> repeats_needed;  ///< in all, for `Unclear`
  Quality quality = Quality::Unmeasured;
  std::string reason;
  std::optional<Learning> learning;  ///< absent for `Unmeasured`
  Changes changes;                   ///< from the baseline's settings
  Changes blamed;                    ///< those of them that make it learn worse, where the point's arms tell
  bool recommended = false;          ///< the point's fastest arm of those that are faster and learn as well

  bool emulated = false;
  bool baseline_emulated = false;
  int64_t failed_runs = 0;              ///< of this arm and the baseline
  Sides seconds;                        ///< a step, as measured
  Sides tokens;                         ///< a step
  std::vector<PhaseComparison> phases;  ///< in the order of a step
  std::string deciding_phase;           ///< empty where none decides
  std::optional<double> break_even_response_tokens;
  bool pays_above_break_even = false;         ///< or else below it
  std::optional<double> sync_budget_seconds;  ///< how much more than the baseline's the arm's weight sync may cost
  bool unequal_tokens = false;                ///< then `speedup` and `saved_seconds` are at the baseline's tokens
  std::optional<TokenCost> token_cost;        ///< fitted where tokens are unequal and vary enough
  std::optional<TokenCost> baseline_token_cost;
  std::map<std::string, Sides> metrics;
  std::vector<MatmulUse> matmuls;          ///< what the arm launched
  std::vector<std::string> skipped_sites;  ///< matmuls that ran in another precision than the arm asked for
  std::vector<CurveGap> curves;            ///< of imported logs
  std::vector<std::string> warnings;       ///< about imported logs; the reason has them too
};

/// Of one point's comparisons, of which there is at least one: that which has most of the baseline's runs.
const Comparison& with_fullest_baseline(std::span<const Comparison> point);

/// The models of card that one point's arms ran on, as in "B200 and H100". Empty on a CPU.
std::string gpus_of(std::span<const Comparison> point);

/// The array that `compare --format json` prints. An absent figure is null.
nlohmann::ordered_json comparisons_to_json(const std::vector<Comparison>& comparisons);

}  // namespace rlbits::results

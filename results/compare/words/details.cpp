#include "results/compare/words/details.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "results/compare/speed/attribution.hpp"
#include "results/compare/statistics.hpp"
#include "results/compare/words/lanes.hpp"
#include "results/compare/words/learning.hpp"
#include "results/compare/words/phrases.hpp"
#include "results/events/facts.hpp"
#include "results/text.hpp"

namespace rlbits::results {
namespace {

/// A precision can only lower a phase's floor. This far above it, most of the time is spent on something else.
constexpr double kFarAboveFloor = 3;

std::string gains_and_losses(const Comparison& comparison) {
  if (!has_timed_phases(comparison)) return "No phase was timed, so the verdict can't say where the time went";
  auto phases = comparison.phases;
  std::erase_if(phases, [&](const auto& phase) { return !is_notable(comparison, phase); });
  std::ranges::stable_sort(phases, std::greater(),
                           [](const auto& phase) { return std::abs(phase.saved_seconds.value_or(0)); });
  Clauses gains;
  Clauses losses;
  for (const auto& phase : phases) {
    const double saved = phase.saved_seconds.value_or(0);
    const auto name = phase.name == "other" ? "other work" : phase.name;
    if (saved > 0) {
      gains.push_back(fmt::format("{} {}{}", name, gains.empty() ? "saves " : "", format_seconds(saved)));
    } else {
      losses.push_back(fmt::format("{} {}{} more", name, losses.empty() ? "costs " : "", format_seconds(-saved)));
    }
  }
  if (phases.empty()) return "No phase gains or loses";
  return "Per step, " + listed(gains) + (gains.empty() || losses.empty() ? "" : " but ") + listed(losses);
}

/// Tells a slow kernel from work that precision can't help.
std::string against_floor(const Comparison& comparison, const PhaseComparison& phase) {
  const auto& over = phase.over_floor;
  if (!over.arm || !over.baseline) return "";
  auto text = fmt::format(", at {:.1f}x its floor ({}: {:.1f}x)", *over.arm, comparison.baseline, *over.baseline);
  if (phase.saved_seconds.value_or(0) > 0 && comparison.speed != Speed::Same) return text;
  const bool lower = phase.floor_seconds.arm.value_or(0) < (1 - kSameBand) * phase.floor_seconds.baseline.value_or(0);
  return text + (lower ? ": the floor is lower, so the kernels are the limit" : ": this arm doesn't lower the floor");
}

const PhaseComparison* longest_phase(const Comparison& comparison) {
  const auto& phases = comparison.phases;
  const auto longest =
      std::ranges::max_element(phases, {}, [](const auto& one) { return one.seconds.arm.value_or(0); });
  return longest == phases.end() ? nullptr : &*longest;
}

/// `with_floors` is false where a phase holds only a part of its time.
std::string deciding_clause(const Comparison& comparison, bool with_floors) {
  if (!has_timed_phases(comparison)) return "";
  const auto deciding = std::ranges::find(comparison.phases, comparison.deciding_phase, &PhaseComparison::name);
  const PhaseComparison* phase = deciding != comparison.phases.end() ? &*deciding : longest_phase(comparison);
  const auto floor = phase != nullptr && with_floors ? against_floor(comparison, *phase) : "";
  if (deciding == comparison.phases.end()) return floor.empty() ? "" : "The longest phase is " + phase->name + floor;
  return fmt::format("The phase that {} is {}{}", comparison.speed == Speed::Unclear ? "matters most" : "decides",
                     phase->name, floor);
}

std::string bottleneck_clause(const Comparison& comparison) {
  const PhaseComparison* phase = longest_phase(comparison);
  if (comparison.stack == Stack::Native || phase == nullptr || phase->over_floor.arm.value_or(0) < kFarAboveFloor)
    return "";
  return fmt::format("In this stack, {} is {:.0f}x its floor, so {}", phase->name, *phase->over_floor.arm,
                     comparison.speed == Speed::Faster ? "more is to be gained there than from precision"
                                                       : "precision isn't your bottleneck");
}

std::string tokens_clause(const Comparison& comparison) {
  if (!comparison.unequal_tokens) return "";
  const std::string ours = with_commas(comparison.tokens.arm.value_or(0));
  const std::string theirs = with_commas(comparison.tokens.baseline.value_or(0));
  return fmt::format("The arms generated different numbers of tokens ({}), so they are compared at equal tokens{}",
                     ours == theirs ? fmt::format("though {} per step on average in both", ours)
                                    : fmt::format("{} per step against {}", ours, theirs),
                     comparison.token_cost ? "" : ", allowing for any fraction of the cost being fixed");
}

std::string token_cost_clause(const Comparison& comparison) {
  const auto phase = std::ranges::find(comparison.phases, comparison.deciding_phase, &PhaseComparison::name);
  if (phase == comparison.phases.end() || !phase->token_cost || !phase->baseline_token_cost) return "";
  const auto& ours = *phase->token_cost;
  const auto& theirs = *phase->baseline_token_cost;
  if (ours.fixed_seconds < 0 || theirs.fixed_seconds < 0) return "";  // it grows faster than a line
  return fmt::format("By a fit, {} costs {} fixed and {} per token ({}: {} and {})", phase->name,
                     format_seconds(ours.fixed_seconds), format_seconds(ours.seconds_per_token), comparison.baseline,
                     format_seconds(theirs.fixed_seconds), format_seconds(theirs.seconds_per_token));
}

void add_time_details(Comparison& comparison, bool overlapped) {
  if (const auto steps = comparison.common_steps) {
    add_detail(comparison,
               fmt::format("Times are compared only on the steps that both runs of a pair have: steps {} to {}",
                           steps->first, steps->last));
  }
  add_detail(comparison, tokens_clause(comparison));
  add_lane_details(comparison);
  add_detail(comparison, gains_and_losses(comparison));
  add_detail(comparison, deciding_clause(comparison, !overlapped));
  add_detail(comparison, overlapped
                             ? "Phases run side by side here, so each holds only the time that the step waits for it"
                             : bottleneck_clause(comparison));
  add_detail(comparison, token_cost_clause(comparison));
  if (harms_learning(comparison)) return;
  if (const auto length = comparison.break_even_response_tokens) {
    add_detail(comparison,
               fmt::format("It pays off {} about {} tokens per response",
                           comparison.pays_above_break_even ? "above" : "below", with_commas(two_digits(*length))));
  }
  if (const auto budget = comparison.sync_budget_seconds) {
    add_detail(comparison, fmt::format("The gain holds while your weight sync costs under {} more than in {}",
                                       format_seconds(*budget), comparison.baseline));
  }
}

void add_interval_details(Comparison& comparison, const Pairing& pairing) {
  if (comparison.method == Method::None) {
    add_detail(comparison, fmt::format("One repeat of under {} steps gives no interval", kMinBootstrapSteps));
  } else if (comparison.rivals > 1) {
    add_detail(comparison, fmt::format("The interval is widened for {} simultaneous comparisons (Holm's correction)",
                                       comparison.rivals));
  }
  if (const auto noise = comparison.run_noise) {
    add_detail(comparison, fmt::format("One pair can't show the noise between runs, so the interval assumes {:g}% "
                                       "(--run-noise), on top of a block bootstrap over the steps",
                                       100 * *noise));
  }
  for (const auto& [count, cause] :
       {std::pair(pairing.other_device + pairing.other_build, "on another device or build"),
        std::pair(pairing.other_inputs, "with other inputs"),
        std::pair(pairing.other_steps, "with no step in common")}) {
    if (count > 0)
      add_detail(comparison, fmt::format("The speed is judged with {} {} left out", counted(count, "repeat"), cause));
  }
  if (comparison.failed_runs > 0) {
    add_detail(comparison,
               fmt::format("The speed is judged with {} left out", counted(comparison.failed_runs, "failed run")));
  }
}

std::string shares_clause(const std::string& arm, const std::map<std::string, double>& shares) {
  constexpr double kLeastShare = 0.005;
  std::vector<std::pair<std::string, double>> sorted(shares.begin(), shares.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  Clauses parts;
  for (const auto& [precision, share] : sorted) {
    if (share < kLeastShare) break;
    parts.push_back(
        fmt::format("{:.0f}% {}", 100 * share, precision == "unknown" ? "of unknown precision" : precision));
  }
  return parts.empty() ? "" : fmt::format("The traced matmul time of {} is {}", arm, listed(parts));
}

void add_proof_details(Comparison& comparison, const RunData& run) {
  add_detail(comparison, shares_clause(comparison.arm, comparison.matmul_shares));
  add_detail(comparison, shares_clause(comparison.baseline, comparison.baseline_matmul_shares));
  if (comparison.stack == Stack::Native || !comparison.matmul_shares.empty()) return;
  if (const auto shown = fact_of(run, fact::kProofDetail); !shown.empty()) {
    add_detail(comparison, "Proof of precision: " + shown);
  } else if (const auto logged = fact_of(run, fact::kLoggedPrecision); !logged.empty()) {
    add_detail(comparison, fmt::format("The log of {} names the precision {}", comparison.arm, logged));
  } else if (comparison.proof == Proof::None && comparison.speedup) {
    add_detail(comparison, fmt::format("Nothing proves which precision {} ran in", comparison.arm));
  }
}

/// Of the first metric only: where there is a reward, the policy's loss says nothing of learning. The verdict on
/// quality has its own figures at equal steps.
std::string curve_clause(const Comparison& comparison) {
  if (comparison.curves.empty()) return "";
  const auto& first = comparison.curves.front();
  Clauses parts;
  for (const auto& gap : comparison.curves) {
    if (gap.metric != first.metric) break;
    if (gap.axis == "steps" && comparison.learning && comparison.learning->metric == gap.metric) continue;
    parts.push_back(fmt::format("{:+.3g} at equal {} ({:.4g} against {:.4g} over {} {} to {})",
                                gap.value - gap.baseline_value, gap.axis, gap.value, gap.baseline_value, gap.axis,
                                with_commas(gap.from), with_commas(gap.to)));
  }
  if (parts.empty()) return "";
  const bool one_seed = std::min(first.runs, first.baseline_runs) == 1;
  return fmt::format("The gap in {} is {}{}", first.metric, listed(parts), one_seed ? ", from one seed" : "");
}

}  // namespace

void add_details(Comparison& comparison, const Pairing& pairing, const RunData* run) {
  add_learning_details(comparison);
  add_detail(comparison, curve_clause(comparison));
  if (comparison.speedup) {
    add_time_details(comparison, run != nullptr && traits_of(*run).overlapped);
    add_interval_details(comparison, pairing);
  } else {
    add_detail(comparison, "There is no speed-up, because " + comparison.no_speedup);
  }
  if (comparison.layers > 0) {
    add_detail(comparison,
               fmt::format("The model was cut to {}, so its embedding and head weigh more than in the whole "
                           "model; `rlbits predict` scales these runs up",
                           counted(comparison.layers, "layer")));
  }
  if (run != nullptr) add_proof_details(comparison, *run);
  for (const auto& warning : comparison.warnings) add_detail(comparison, "Warning: " + warning);
}

}  // namespace rlbits::results

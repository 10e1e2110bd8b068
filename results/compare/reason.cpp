#include "results/compare/reason.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "results/compare/attribution.hpp"
#include "results/compare/statistics.hpp"
#include "results/text.hpp"

namespace rlbits::results {
namespace {

using Clauses = std::vector<std::string>;

/// "a, b and c"
std::string listed(Clauses items) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  const auto last = items.back();
  items.pop_back();
  return fmt::format("{} and {}", fmt::join(items, ", "), last);
}

double two_digits(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return std::round(value / unit) * unit;
}

std::string gains_and_losses(const Comparison& comparison) {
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
  if (phases.empty()) return comparison.phases.empty() ? "no phase was timed" : "no phase gains or loses";
  return listed(gains) + (gains.empty() || losses.empty() ? "" : " but ") + listed(losses);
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

std::string deciding_clause(const Comparison& comparison) {
  const auto& phases = comparison.phases;
  const auto deciding = std::ranges::find(phases, comparison.deciding_phase, &PhaseComparison::name);
  if (deciding != phases.end()) {
    const bool settled = comparison.speed != Speed::Unclear;
    return deciding->name + (settled ? " decides" : " matters most") + against_floor(comparison, *deciding);
  }
  const auto longest =
      std::ranges::max_element(phases, {}, [](const auto& one) { return one.seconds.arm.value_or(0); });
  const auto floor = longest == phases.end() ? "" : against_floor(comparison, *longest);
  return floor.empty() ? "" : longest->name + " takes longest" + floor;
}

std::string tokens_clause(const Comparison& comparison) {
  if (!comparison.unequal_tokens) return "";
  return fmt::format("unequal tokens ({} a step against {}), so compared at equal tokens{}",
                     with_commas(comparison.tokens.arm.value_or(0)),
                     with_commas(comparison.tokens.baseline.value_or(0)),
                     comparison.token_cost ? "" : ", with any share of the cost fixed");
}

std::string doubt_clause(const Comparison& comparison) {
  if (comparison.speed != Speed::Unclear) return "";
  if (comparison.method == Method::None) {
    return fmt::format("one repeat of under {} steps gives no interval, so run {} repeats", kMinBootstrapSteps,
                       comparison.repeats_needed.value_or(0));
  }
  if (comparison.repeats_needed) return fmt::format("about {} repeats would settle it", *comparison.repeats_needed);
  if (comparison.unequal_tokens) return "more repeats alone won't settle it";
  return fmt::format("too noisy to settle in {} repeats", with_commas(kMaxRepeatsNeeded));
}

void add_outlook(Clauses& clauses, const Comparison& comparison) {
  if (const auto length = comparison.break_even_response_tokens) {
    clauses.push_back(fmt::format("pays off {} about {} tokens a response",
                                  comparison.pays_above_break_even ? "above" : "below",
                                  with_commas(two_digits(*length))));
  }
  if (const auto budget = comparison.sync_budget_seconds) {
    clauses.push_back(fmt::format("holds while your weight sync costs under {} more than in {}",
                                  format_seconds(*budget), comparison.baseline));
  }
}

/// `gpu_throttled` is 1 for a step at whose end heat or a hardware brake held the clocks down.
std::string throttling_clause(const Comparison& comparison) {
  const auto throttled = comparison.metrics.find("gpu_throttled");
  if (throttled == comparison.metrics.end()) return "";
  Clauses arms;
  if (throttled->second.arm.value_or(0) > 0) arms.push_back(comparison.arm);
  if (throttled->second.baseline.value_or(0) > 0) arms.push_back(comparison.baseline);
  return arms.empty() ? "" : "the GPU was throttled during " + listed(arms) + ", so the times may mislead";
}

void add_caveats(Clauses& clauses, const Comparison& comparison, const Pairing& pairing) {
  if (comparison.method == Method::BlockBootstrap) {
    clauses.emplace_back("the interval is a block bootstrap over one run's steps, blind to noise between runs");
  }
  if (const auto count = pairing.other_device + pairing.other_build; count > 0) {
    clauses.push_back(counted(count, "repeat") + " on another device or build left out");
  }
  if (comparison.failed_runs > 0) clauses.push_back(counted(comparison.failed_runs, "failed run") + " left out");
  clauses.push_back(throttling_clause(comparison));
}

std::string joined(Clauses clauses) {
  std::erase(clauses, "");
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace

std::string why_no_runs(const ArmData& arm, const std::string& subject) {
  if (!counted_runs(arm).empty()) return "";
  const auto last_with = [&](RunStatus status) {
    const auto found =
        std::find_if(arm.runs.rbegin(), arm.runs.rend(), [&](auto& run) { return run.status == status; });
    return found == arm.runs.rend() ? nullptr : &*found;
  };
  if (const auto* failed = last_with(RunStatus::Failed)) {
    return subject + " failed: " + (failed->error.empty() ? "no cause was recorded" : failed->error);
  }
  if (last_with(RunStatus::Completed) != nullptr) return subject + " has no measured step";
  if (last_with(RunStatus::Cancelled) != nullptr) return subject + " was cancelled";
  return subject + " has no finished run yet";
}

std::string why_emulated(const RunList& runs, bool of_baseline) {
  std::set<std::string> precisions;
  std::string place;
  for (const auto* run : runs) {
    for (const auto& use : run->matmuls) {
      if (use.execution != "emulated") continue;
      precisions.insert(use.executed);
      place = run->gpu.empty() ? "CPU" : run->gpu;
    }
  }
  if (precisions.empty()) return "";
  return fmt::format("{}{} {} emulated on the {}: right numbers, meaningless time",
                     of_baseline ? "the baseline's " : "", listed({precisions.begin(), precisions.end()}),
                     precisions.size() == 1 ? "is" : "are", place);
}

std::string why_unpaired(const ArmData& baseline, const ArmData& arm, const Pairing& pairing) {
  if (pairing.other_device > 0) return fmt::format("{} and {} ran on different hardware", arm.name, baseline.name);
  if (pairing.other_build > 0) return fmt::format("{} and {} ran on different builds", arm.name, baseline.name);
  const auto causes = joined({why_no_runs(arm, arm.name), why_no_runs(baseline, "the baseline " + baseline.name)});
  return causes.empty() ? fmt::format("no repeat has finished for both {} and {}", arm.name, baseline.name) : causes;
}

std::string explain(const Comparison& comparison, const Pairing& pairing) {
  Clauses clauses{tokens_clause(comparison), gains_and_losses(comparison), deciding_clause(comparison)};
  add_outlook(clauses, comparison);
  clauses.push_back(doubt_clause(comparison));
  add_caveats(clauses, comparison, pairing);
  return joined(clauses);
}

}  // namespace rlbits::results

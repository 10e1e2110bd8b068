#include "results/compare/imported.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "results/compare/curves.hpp"
#include "results/text.hpp"

namespace rlbits::results {
namespace {

/// Quantising a rollout multiplies the mismatch; runs in one precision differ by less than this factor.
constexpr double kAlikeMismatch = 1.25;

/// A smaller difference in tokens is still corrected for, but needs no warning.
constexpr double kNotableTokenShare = 0.01;

RunList completed_runs(const ArmData& arm) {
  RunList runs;
  for (const auto& run : arm.runs) {
    if (run.status == RunStatus::Completed) runs.push_back(&run);
  }
  return runs;
}

std::optional<double> ratio_of(const Sides& sides) {
  return sides.baseline > 0.0 && sides.arm > 0.0 ? std::optional(*sides.arm / *sides.baseline) : std::nullopt;
}

Sides metric_sides(const Comparison& comparison, const std::string& name) {
  const auto found = comparison.metrics.find(name);
  return found == comparison.metrics.end() ? Sides{} : found->second;
}

std::string token_warning(const Comparison& comparison) {
  const auto tokens = ratio_of(comparison.tokens);
  const double more = tokens.value_or(ratio_of(metric_sides(comparison, "response_length")).value_or(1)) - 1;
  if (std::abs(more) < kNotableTokenShare || !comparison.speedup) return "";
  return fmt::format("token counts differ: {} has {:.0f}% {} tokens a {}", comparison.arm, 100 * std::abs(more),
                     more > 0 ? "more" : "fewer",
                     tokens ? "step" : "response, and the logs have no totals to correct the times by");
}

std::string reshard_warning(const Comparison& comparison, const Pairing& pairing) {
  const auto hides = [](const RunData* run) {
    return run->phases.contains("generation") && !run->phases.contains("reshard");
  };
  const bool baseline = std::ranges::any_of(pairing.baseline, hides);
  const bool arm = std::ranges::any_of(pairing.arm, hides);
  if (!baseline && !arm) return "";
  const auto& side = arm ? comparison.arm : comparison.baseline;
  return fmt::format("the reshard time{} is unknown, hidden inside generation ({})",
                     baseline && arm ? "" : " of " + side, kHowToLogReshard);
}

std::string mismatch_warning(const Comparison& comparison) {
  for (const std::string name : {"mismatch_k3", "mismatch_probability", "mismatch_kl"}) {
    const auto sides = metric_sides(comparison, name);
    const auto ratio = ratio_of(sides);
    if (!ratio) continue;
    if (std::max(*ratio, 1 / *ratio) >= kAlikeMismatch) break;
    return fmt::format(
        "the mismatch is alike in both ({} {:.2g} against {:.2g}), so FP8 or any other low precision was probably "
        "never on in generation",
        name, *sides.arm, *sides.baseline);
  }
  return "";
}

std::string model_warning(const RunList& baseline, const RunList& arm) {
  if (baseline.empty() || arm.empty()) return "";
  const auto& ours = arm.front()->model;
  const auto& theirs = baseline.front()->model;
  if (ours.empty() || theirs.empty() || ours == theirs) return "";
  return fmt::format("the models differ ({} against {})", ours, theirs);
}

std::string partner_warning(const Comparison& comparison, const ArmData& baseline, const ArmData& arm) {
  const size_t ours = counted_runs(arm).size();
  const size_t theirs = counted_runs(baseline).size();
  if (ours == theirs || !comparison.speedup) return "";
  return fmt::format("{} has {} logs and {} has {}, so the speed rests on the first {} of each", arm.name, ours,
                     baseline.name, theirs, comparison.pairs);
}

std::string divergence_warning(const ArmData& arm) {
  for (const auto* run : completed_runs(arm)) {
    for (const auto& [metric, curve] : run->curves) {
      const auto broken = std::ranges::find_if(curve, [](const auto& point) { return !std::isfinite(point.value); });
      if (broken == curve.end()) continue;
      return fmt::format("the {} of {} isn't finite at step {:.0f}", metric, arm.name, broken->step);
    }
  }
  return "";
}

std::string cost_clause(const Comparison& comparison) {
  const auto phase = std::ranges::find(comparison.phases, comparison.deciding_phase, &PhaseComparison::name);
  if (phase == comparison.phases.end() || !phase->token_cost || !phase->baseline_token_cost) return "";
  const auto& ours = *phase->token_cost;
  const auto& theirs = *phase->baseline_token_cost;
  if (ours.fixed_seconds < 0 || theirs.fixed_seconds < 0) return "";  // it grows faster than a line
  return fmt::format("{} costs {} fixed and {} a token ({}: {} and {})", phase->name,
                     format_seconds(ours.fixed_seconds), format_seconds(ours.seconds_per_token), comparison.baseline,
                     format_seconds(theirs.fixed_seconds), format_seconds(theirs.seconds_per_token));
}

/// Of the first metric only: where there is a reward, the policy's loss says nothing of learning.
std::string curve_clause(const std::vector<CurveGap>& gaps) {
  if (gaps.empty()) return "";
  const auto& first = gaps.front();
  std::vector<std::string> parts;
  for (const auto& gap : gaps) {
    if (gap.metric != first.metric) break;
    parts.push_back(fmt::format("{:+.3g} at equal {} ({:.4g} against {:.4g} over {} {} to {})",
                                gap.value - gap.baseline_value, gap.axis, gap.value, gap.baseline_value, gap.axis,
                                with_commas(gap.from), with_commas(gap.to)));
  }
  const bool one_seed = std::min(first.runs, first.baseline_runs) == 1;
  return fmt::format("the gap in {} is {}, {}", first.metric, fmt::join(parts, " and "),
                     one_seed ? "from one seed, so it may be chance"
                              : fmt::format("as means of {} and {} seeds", first.runs, first.baseline_runs));
}

}  // namespace

void add_import_findings(Comparison& comparison, const ArmData& baseline, const ArmData& arm) {
  const auto baseline_runs = completed_runs(baseline);
  const auto arm_runs = completed_runs(arm);
  const auto& untimed = counted_runs(arm).empty() ? arm : baseline;
  if (counted_runs(untimed).empty() && !baseline_runs.empty() && !arm_runs.empty()) {
    comparison.speed = Speed::NotComparable;
    comparison.reason = fmt::format("the log of {} has no step times after its warm-up", untimed.name);
  }
  comparison.curves = curve_gaps(baseline_runs, arm_runs);

  const auto hidden_reshard = reshard_warning(comparison, pair_runs(baseline, arm));
  comparison.warnings = {token_warning(comparison),
                         hidden_reshard,
                         mismatch_warning(comparison),
                         model_warning(baseline_runs, arm_runs),
                         partner_warning(comparison, baseline, arm),
                         divergence_warning(arm),
                         divergence_warning(baseline)};
  std::erase(comparison.warnings, "");
  for (const auto& clause : {cost_clause(comparison), curve_clause(comparison.curves)}) {
    if (!clause.empty()) comparison.reason += "; " + clause;
  }
  for (const auto& warning : comparison.warnings) comparison.reason += "; warning: " + warning;
}

}  // namespace rlbits::results

#include "results/history/shift.hpp"

#include <algorithm>
#include <cmath>

#include "results/compare/statistics.hpp"

namespace rlbits::results {
namespace {

/// Fewer instances say too little of their own scatter.
constexpr size_t kFewestForScatter = 5;

/// The weight of an assumed scatter, so that single runs still give a usable t.
constexpr double kAssumedFreedom = 4;

/// A normal sample's standard deviation over its median absolute deviation.
constexpr double kDeviationsPerMad = 1.4826;

struct RunNoise {
  double variance = 0;
  double freedom = 0;
};

RunNoise run_noise(std::span<const RunValues> references, const RunValues& latest) {
  double squares = squares_about_mean(latest.values);
  double freedom = static_cast<double>(latest.values.size()) - 1;
  double by_steps = 0;
  for (const auto& instance : references) {
    squares += squares_about_mean(instance.values);
    freedom += static_cast<double>(instance.values.size()) - 1;
    by_steps += instance.step_variance / static_cast<double>(references.size());
  }
  return {freedom > 0 ? squares / freedom : by_steps, freedom};
}

/// One bad night, or a level that was left long ago, would otherwise hide every later change in its scatter.
std::vector<size_t> without_outliers(const std::vector<double>& means, double least_variance) {
  constexpr double kOutlierDeviations = 6;
  const double median = median_of(means);
  std::vector<double> distances(means.size());
  std::ranges::transform(means, distances.begin(), [&](double mean) { return std::abs(mean - median); });
  const double deviation = std::max(kDeviationsPerMad * median_of(distances), std::sqrt(least_variance));
  std::vector<size_t> kept;
  for (size_t index = 0; index < means.size(); ++index) {
    if (means.size() < kFewestForScatter || distances[index] <= kOutlierDeviations * deviation) kept.push_back(index);
  }
  return kept;
}

}  // namespace

double Shift::chance_limit(double level) const {
  const double error = std::sqrt(variance * (1 + 1 / static_cast<double>(used.size())) + extra_variance);
  return t_upper_quantile(freedom, level) * error;
}

Shift estimate_shift(std::span<const RunValues> references, const RunValues& latest, double assumed_deviation) {
  const auto noise = run_noise(references, latest);
  std::vector<double> means;
  double by_runs = 0;  // what the runs' noise alone gives an instance's mean
  for (const auto& instance : references) {
    means.push_back(mean_of(instance.values));
    by_runs += noise.variance / static_cast<double>(instance.values.size() * references.size());
  }
  const double assumed = by_runs + assumed_deviation * assumed_deviation;

  Shift shift{.latest = mean_of(latest.values), .used = without_outliers(means, assumed)};
  std::vector<double> kept(shift.used.size());
  std::ranges::transform(shift.used, kept.begin(), [&](size_t index) { return means[index]; });
  const double between = static_cast<double>(kept.size()) - 1;
  shift.reference = mean_of(kept);
  shift.from_history = kept.size() >= kFewestForScatter;
  shift.variance =
      std::max(between > 0 ? squares_about_mean(kept) / between : 0, shift.from_history ? by_runs : assumed);
  shift.freedom = between + (shift.from_history ? 0 : std::max(noise.freedom, kAssumedFreedom));
  shift.extra_variance = std::max(0.0, noise.variance / static_cast<double>(latest.values.size()) - by_runs);
  return shift;
}

void widen_by_history(Shift& shift, std::span<const RunValues> history) {
  if (history.size() < kFewestForScatter) return;
  std::vector<double> jumps;
  for (size_t index = 1; index < history.size(); ++index) {
    jumps.push_back(mean_of(history[index].values) - mean_of(history[index - 1].values));
  }
  const double drift = median_of(jumps);
  for (double& jump : jumps) jump = std::abs(jump - drift);
  const double deviation = kDeviationsPerMad * median_of(jumps);
  shift.variance = std::max(shift.variance, deviation * deviation / 2);
}

void share_variance(std::span<Shift* const> shifts) {
  constexpr double kAlikeFactor = 3;
  std::vector<double> variances;
  for (const auto* shift : shifts) {
    if (shift->from_history) variances.push_back(shift->variance);
  }
  if (variances.size() < kFewestForScatter) return;
  const double typical = median_of(variances);
  for (auto* shift : shifts) {
    const bool alike = shift->variance <= kAlikeFactor * typical && typical <= kAlikeFactor * shift->variance;
    if (!shift->from_history || !alike) continue;
    // The others count for no more than the figure's own history, because they share each instance's node.
    shift->variance = (shift->variance + typical) / 2;
    shift->freedom *= 2;
  }
}

}  // namespace rlbits::results

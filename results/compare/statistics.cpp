#include "results/compare/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace rlbits::results {
namespace {

/// Leaves about 2% of noise in the interval's width.
constexpr size_t kResamples = 1000;

double deviation_of(std::span<const double> values) {
  return std::sqrt(squares_about_mean(values) / static_cast<double>(values.size() - 1));
}

/// The means of resampled copies of `steps`. Equal seeds and lengths pick the same blocks.
std::vector<double> resampled_means(std::span<const double> steps, size_t block, uint64_t seed) {
  const size_t count = steps.size();
  std::vector<double> sums(count + block + 1);
  for (size_t i = 0; i < count + block; ++i) sums[i + 1] = sums[i] + steps[i % count];

  std::mt19937_64 random(seed);
  std::vector<double> means(kResamples);
  for (double& mean : means) {
    for (size_t taken = 0; taken < count; taken += block) {
      const size_t start = random() % count;
      mean += (sums[start + std::min(block, count - taken)] - sums[start]) / static_cast<double>(count);
    }
  }
  return means;
}

}  // namespace

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double squares_about_mean(std::span<const double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares;
}

double t_upper_quantile(double degrees_of_freedom, double level) {
  return boost::math::quantile(boost::math::complement(boost::math::students_t(degrees_of_freedom), level));
}

double t_critical(double degrees_of_freedom) {
  constexpr double kUpperTail = 0.025;
  return t_upper_quantile(degrees_of_freedom, kUpperTail);
}

LogEstimate paired_t(std::span<const double> log_ratios) {
  const auto pairs = static_cast<double>(log_ratios.size());
  const double deviation = deviation_of(log_ratios);
  return {mean_of(log_ratios), t_critical(pairs - 1) * deviation / std::sqrt(pairs), deviation};
}

LogEstimate block_bootstrap(std::span<const double> baseline, std::span<const double> arm) {
  const auto steps = static_cast<double>(std::min(baseline.size(), arm.size()));
  const double block = std::ceil(std::sqrt(steps));
  const auto baseline_means = resampled_means(baseline, static_cast<size_t>(block), baseline.size());
  const auto arm_means = resampled_means(arm, static_cast<size_t>(block), arm.size());
  std::vector<double> log_ratios(kResamples);
  std::ranges::transform(baseline_means, arm_means, log_ratios.begin(),
                         [](double above, double below) { return std::log(above / below); });

  // Percentiles of so few blocks are too narrow. Blocks count as the sample: Bessel's correction, and t for their
  // number.
  const double blocks = steps / block;
  const double error = deviation_of(log_ratios) * std::sqrt(blocks / (blocks - 1));
  return {std::log(mean_of(baseline) / mean_of(arm)), t_critical(blocks - 1) * error, error};
}

std::optional<int64_t> repeats_to_decide(const LogEstimate& estimate, int64_t pairs) {
  const double room_in_band = std::min(std::log1p(kSameBand) - estimate.mean, estimate.mean - std::log1p(-kSameBand));
  const double allowed = std::max(std::abs(estimate.mean), room_in_band);
  const auto enough = [&](int64_t repeats) {
    const auto count = static_cast<double>(repeats);
    return t_critical(count - 1) * estimate.deviation / std::sqrt(count) < allowed;
  };
  int64_t too_few = std::max<int64_t>(pairs, 1);
  int64_t sufficient = kMaxRepeatsNeeded;
  if (too_few >= sufficient || !enough(sufficient)) return std::nullopt;
  while (sufficient - too_few > 1) {
    const int64_t middle = std::midpoint(too_few, sufficient);
    (enough(middle) ? sufficient : too_few) = middle;
  }
  return sufficient;
}

}  // namespace rlbits::results

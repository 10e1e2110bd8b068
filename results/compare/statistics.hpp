// 95% intervals for a ratio of times.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rlbits::results {

/// An interval that lies this close to 1 means "the same".
inline constexpr double kSameBand = 0.02;

/// Fewer steps make too few blocks to resample.
inline constexpr size_t kMinBootstrapSteps = 30;

/// An estimate that would take more repeats than this isn't worth giving.
inline constexpr int64_t kMaxRepeatsNeeded = 1000;

/// The logarithm of a ratio.
struct LogEstimate {
  double mean = 0;
  double half_width = 0;  ///< of its 95% interval
  double deviation = 0;   ///< the standard deviation of one pair's log ratio
};

/// Student's t for a two-sided 95% interval.
double t_critical(double degrees_of_freedom);

/// The value that Student's t exceeds with the probability `level`.
double t_upper_quantile(double degrees_of_freedom, double level);

/// These take at least one value.
double mean_of(std::span<const double> values);
double median_of(std::vector<double> values);
double squares_about_mean(std::span<const double> values);

/// Takes at least two pairs' log ratios.
LogEstimate paired_t(std::span<const double> log_ratios);

/// The log of `baseline`'s mean over `arm`'s, from the positive step times of one run each. Circular blocks of √n steps
/// keep what neighbouring steps share. Runs of equal length are resampled at the same steps, because those did the same
/// work. The seed is fixed, so the same data give the same interval.
LogEstimate block_bootstrap(std::span<const double> baseline, std::span<const double> arm);

/// The fewest pairs, more than `pairs`, whose interval would exclude 1 or fit the band, if mean and scatter stay.
std::optional<int64_t> repeats_to_decide(const LogEstimate& estimate, int64_t pairs);

}  // namespace rlbits::results

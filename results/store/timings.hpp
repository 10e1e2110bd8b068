// GPU runs as their mean times by phase and subphase, for calibrating predictions.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "results/store/database.hpp"

namespace rlbits::results {

/// A completed run, without its warm-up.
struct RunTimings {
  std::string sweep;
  std::string instance;
  std::string gpu;
  std::string settings;                   ///< JSON
  std::map<std::string, double> figures;  ///< the ceilings, and `compute_capability`
  std::optional<double> tokens;           ///< a step
  /// By phase and subphase. The whole phase has an empty subphase.
  std::map<std::pair<std::string, std::string>, double> seconds;
  std::set<std::string> emulated_phases;
  double experts_touched = 0;  ///< the metric; 0 for a dense model
};

/// The cards on which runs were measured here, the latest first.
std::vector<std::string> measured_cards(const Database& database);

/// The latest `most` of the runs that were measured here on that card.
std::vector<RunTimings> measured_timings(const Database& database, const std::string& gpu, int64_t most);

/// From the text of spec.json and events.jsonl. Absent unless the run completed, on a GPU.
std::optional<RunTimings> timings_from_text(std::string_view spec, std::string_view events);

}  // namespace rlbits::results

// How long the rest of a sweep will take.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace rlbits::orchestrator {

/// A run is expected to take as long as the finished runs of its point and arm. Before there is one, it is priced by
/// its work, at the pace of all runs so far.
class TimeLeft {
 public:
  struct Run {
    size_t group = 0;  ///< equal for runs of one point and arm
    double work = 1;   ///< in any one unit
  };

  explicit TimeLeft(const std::vector<Run>& runs);

  /// `step_seconds` is the latest step's, or 0 before the first.
  void running(size_t run, double elapsed, double step_seconds, size_t steps_left);

  /// A run that failed says nothing of the pace.
  void ended(size_t run, double elapsed, bool completed);

  /// A run that had ended is to be done again.
  void reopened(size_t run) { states_.at(run) = {.run = states_.at(run).run}; }

  /// If the runs follow one another. Empty until there is something to go by.
  [[nodiscard]] std::optional<double> seconds() const;

 private:
  struct State {
    Run run;
    double elapsed = 0;
    double whole = 0;  ///< measured or projected; 0 where unknown
    bool ended = false;
  };

  std::vector<State> states_;
  size_t groups_ = 0;
};

}  // namespace rlbits::orchestrator

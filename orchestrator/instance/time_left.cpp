#include "orchestrator/instance/time_left.hpp"

#include <algorithm>

namespace rlbits::orchestrator {
namespace {

struct Pace {
  double seconds = 0;
  double work = 0;
};

}  // namespace

TimeLeft::TimeLeft(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    states_.push_back({.run = run});
    groups_ = std::max(groups_, run.group + 1);
  }
}

void TimeLeft::running(size_t run, double elapsed, double step_seconds, size_t steps_left) {
  State& state = states_.at(run);
  state.elapsed = elapsed;
  state.whole = step_seconds > 0 ? elapsed + step_seconds * static_cast<double>(steps_left) : 0;
}

void TimeLeft::ended(size_t run, double elapsed, bool completed) {
  State& state = states_.at(run);
  state.whole = completed ? elapsed : 0;
  state.ended = true;
}

std::optional<double> TimeLeft::seconds() const {
  Pace overall;
  std::vector<Pace> paces(groups_);
  for (const State& state : states_) {
    if (state.whole <= 0) continue;
    for (Pace* pace : {&overall, &paces[state.run.group]}) {
      pace->seconds += state.whole;
      pace->work += state.run.work;
    }
  }
  if (overall.work <= 0) return std::nullopt;

  double left = 0;
  for (const State& state : states_) {
    if (state.ended) continue;
    const Pace& pace = paces[state.run.group].work > 0 ? paces[state.run.group] : overall;
    const double whole = state.whole > 0 ? state.whole : state.run.work * pace.seconds / pace.work;
    left += std::max(whole - state.elapsed, 0.0);
  }
  return left;
}

}  // namespace rlbits::orchestrator

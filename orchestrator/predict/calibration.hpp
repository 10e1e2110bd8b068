// From measured runs to the factors for one card.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "orchestrator/predict/cards.hpp"
#include "orchestrator/predict/factors.hpp"

namespace rlbits::orchestrator {

/// What says most about the card.
enum class Basis : uint8_t { Measured, Reference, Datasheet };
std::string_view to_string(Basis basis);

struct LeftOut {
  int64_t runs = 0;
  std::set<std::string> sweeps;
};

struct Calibration {
  Card card;
  Factors factors;
  Basis basis = Basis::Datasheet;
  std::string runs_card;             ///< where those runs ran; for `Datasheet`, the card that lends its factors
  int64_t runs = 0;                  ///< that were fitted last
  std::set<std::string> precisions;  ///< that any fitted run timed
  bool experts = false;              ///< whether any of them had routed experts
  double misfit = 0;                 ///< how far the fit misses those runs, as a standard deviation of logarithms
  std::map<std::string, LeftOut> left_out;  ///< the user's runs that weren't fitted, by the reason

  void leave_out(const results::RunTimings& run, const std::string& reason);
};

/// Of each sweep, the latest instance.
std::vector<results::RunTimings> reference_timings();

/// Fits the reference runs of each other card, ending with the one most like this, then any on this card, and then
/// `measured`, which are the user's on this card. Each fit is the next one's prior. Runs that the model doesn't
/// describe are left out, and so are another card's runs of a recipe that is native only on this one.
Calibration calibrate(const Card& card, std::span<const results::RunTimings> reference,
                      std::span<const results::RunTimings> measured);

}  // namespace rlbits::orchestrator

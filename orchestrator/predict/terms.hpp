// A time as a sum of terms. Each is an amount that follows from the job and the card's peak rates, times a factor that
// measured runs set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/formats/recipe.hpp"

namespace rlbits::orchestrator {

enum class Term : uint8_t {
  GraphLaunch,
  EagerLaunch,
  PassLaunch,
  HostWait,
  Drain,
  DecodeWeights,
  DecodeMatmul,
  DecodeRows,
  Sampling,
  Cache,
  SharedPrompt,
  Matmul,
  MatmulBytes,
  SoftwareMatmul,
  ExpertWeights,
  ExpertMatmul,
  ExpertMatmulBytes,
  Attention,
  AttentionBackward,
  ShortAttention,
  ShortAttentionBackward,
  AttentionBytes,
  Elementwise,
  Optimizer,
  Reshard,
  NaiveReshard,
  Reward,
  Bookkeeping,
  LinkBytes,
  LinkLatency,
  Given,
};
inline constexpr size_t kTermCount = static_cast<size_t>(Term::Given) + 1;

struct TermInfo {
  std::string_view bound;           ///< what holds up a phase in which this term is the largest
  double guess = 1;                 ///< of the factor, before any run is seen
  double doubt = 0;                 ///< the standard deviation of that guess's logarithm
  std::optional<Term> relative_to;  ///< a term whose factor this one's multiplies
};

const TermInfo& term_info(Term term);

/// The first recipe that launches the same kernels. How a scale is rounded changes no time.
const kernels::Recipe& timed_as(const kernels::Recipe& recipe);

/// A term has a place for each recipe, and all the places of one term lie together.
size_t place_count();
size_t place_of(Term term, const kernels::Recipe& recipe);
Term term_at(size_t place);
const kernels::Recipe& recipe_at(size_t place);

/// Seconds before calibration, by place.
struct Cost {
  std::vector<double> amounts = std::vector<double>(place_count());

  void add(Term term, const kernels::Recipe& recipe, double seconds) { amounts[place_of(term, recipe)] += seconds; }
  /// For a term that no recipe changes.
  void add(Term term, double seconds);
  void add(const Cost& other, double times = 1);
};

}  // namespace rlbits::orchestrator

// A verdict in words. A reason is a few short clauses, joined by semicolons.
#pragma once

#include <string>

#include "results/compare/comparison.hpp"
#include "results/compare/pairing.hpp"

namespace rlbits::results {

/// Why an arm has no run that counts, with `subject` first; empty where it has one.
std::string why_no_runs(const ArmData& arm, const std::string& subject);

/// Why the side's times say nothing; empty where none of its matmuls is emulated.
std::string why_emulated(const RunList& runs, bool of_baseline);

/// Why no run of `arm` has a partner.
std::string why_unpaired(const ArmData& baseline, const ArmData& arm, const Pairing& pairing);

/// The reason for a comparison that has its verdict and its figures.
std::string explain(const Comparison& comparison, const Pairing& pairing);

}  // namespace rlbits::results

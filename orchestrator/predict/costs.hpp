// The roofline: what each part of a step costs on a card, before calibration.
#pragma once

#include <string>
#include <vector>

#include "orchestrator/predict/cards.hpp"
#include "orchestrator/predict/shares.hpp"
#include "orchestrator/predict/terms.hpp"

namespace rlbits::orchestrator {

/// Named as the worker names what it times.
struct PartCost {
  std::string phase;
  std::string subphase;  ///< empty for a phase that is one part
  Cost cost;
};

/// On the busiest rank, in the order of a step. For the kernels workload, each kernel is a part. `decoded_experts` is
/// how many experts a run's decode steps touched, or 0 for as many as independent tokens would.
std::vector<PartCost> step_costs(const workloads::Job& job, const Card& card, double decoded_experts = 0);

/// The precision in which the card can only emulate this phase's matmuls, so that no time is true. Empty for none.
std::string emulated_precision(const workloads::Settings& settings, std::string_view phase, const Card& card);

}  // namespace rlbits::orchestrator

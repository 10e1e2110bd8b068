// PPO, taken apart for tests.
#pragma once

#include "workloads/control/learner.hpp"

namespace rlbits::tests {

/// A learner with one round of experience.
struct PpoRig {
  PpoRig(kernels::Backend& backend, const workloads::Settings& settings,
         workloads::Ranks& ranks = workloads::Ranks::alone(), uint64_t episodes = 1, uint64_t actions = 2)
      : context(backend, settings, ranks),
        agent(context),
        environments(context, context.shape.environments, settings.rollout_steps, context.physics, episodes),
        actor(context, agent, environments, true),
        learner(context, agent, environments, actor) {
    workloads::MatmulLog log;
    environments.carry_over();
    for (int64_t step = 0; step <= environments.steps(); ++step) {
      actor.act(step, actions, log);
      if (step < environments.steps()) environments.advance(step);
    }
    learner.estimate_advantages();
  }

  /// Moves the weights off those that acted, so that the heads matter and some ratios are clipped.
  std::vector<float> disturb() {
    std::vector<float> weights = download(context.backend, agent.master());
    for (size_t i = 0; i < weights.size(); ++i) weights[i] += 0.015F * kernels::random_bell(3, i);
    set_weights(weights);
    return weights;
  }

  void set_weights(const std::vector<float>& weights) {
    upload(context.backend, agent.master(), weights);
    upload(context.backend, agent.working(), weights);
  }

  workloads::ControlContext context;
  workloads::Agent agent;
  workloads::Environments environments;
  workloads::Actor actor;
  workloads::Learner learner;
};

}  // namespace rlbits::tests

#include "workloads/control/phases.hpp"

#include "kernels/ceilings.hpp"
#include "kernels/probe.hpp"

namespace rlbits::workloads {

ControlPhases::ControlPhases(const ControlContext& context) {
  kernels::Backend& backend = context.backend;
  const Settings& settings = context.settings;
  kernels::probe_recipe(backend, context.recipe);
  ceilings["bytes_per_second"] = kernels::measure_bandwidth(backend);
  const kernels::Recipe& fp32 = policy_recipe("fp32");
  for (const kernels::Recipe* recipe : {&context.recipe, &context.recipe.wide(), &fp32}) {
    const auto [known, is_new] = ceilings.try_emplace(rate_name(*recipe));
    if (is_new) known->second = kernels::measure_matmul_rate(backend, *recipe);
  }
  const Ceilings policy = ceilings_of(ceilings, context.recipe);
  // Matrices this small leave most of a tensor core's tile empty, so FP32's rate stands for every precision.
  const Ceilings simulator = ceilings_of(ceilings, fp32);

  const ControlWork work = count_control_work(settings);
  const int64_t samples = context.shape.samples * settings.ranks;
  reshard = {.name = "reshard", .floor_seconds = floor_seconds(work.reshard, policy)};
  generation = {"generation", settings.policy, samples,
                floor_seconds(work.acting, policy) + floor_seconds(work.physics, simulator)};
  reward = {"reward", "", samples, floor_seconds(work.advantages, policy)};
  train_step = {"train_step", settings.policy, samples, floor_seconds(work.training, policy)};
  if (context.ranks.several()) {  // each update's all-reduce scatters and gathers both networks' gradients
    const double link = ceilings["link_bytes_per_second"] = context.ranks.measure_rate(*context.ranks.world());
    const int64_t bytes = settings.epochs * context.shape.updates_per_epoch * 16 * context.shape.network_weights;
    *train_step.floor_seconds += (1 - 1 / static_cast<double>(settings.ranks)) * static_cast<double>(bytes) / link;
  }
  const kernels::Execution execution = backend.execution(policy_recipe(settings.physics).weight, false);
  physics = {"generation",
             "physics",
             settings.physics,
             settings.physics,
             std::string(name_of(execution)),
             work.physics.linear_flops};
}

}  // namespace rlbits::workloads

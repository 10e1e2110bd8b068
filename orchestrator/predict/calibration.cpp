#include "orchestrator/predict/calibration.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "orchestrator/predict/costs.hpp"
#include "orchestrator/predict/reference_runs.hpp"
#include "results/compare/statistics.hpp"
#include "workloads/spec/cost/batches.hpp"
#include "workloads/spec/error.hpp"

namespace rlbits::orchestrator {
namespace {

using results::RunTimings;

/// How closely a part of a step should follow the model; a kernel alone runs at other clocks and with other neighbours.
constexpr double kPartDoubt = 0.04;
constexpr double kKernelDoubt = 0.25;
/// Draining the device at a part's ends blurs its time by about this much.
constexpr double kTimerSeconds = 1e-4;
/// How far factors may differ on another machine with the same card, and on another card.
constexpr double kOtherMachineDoubt = 0.08;
constexpr double kOtherCardDoubt = 0.2;

/// Repeats of one job, which together make one observation of each part.
struct Repeats {
  workloads::Job job;
  std::vector<const RunTimings*> runs;
};

bool did_planned_work(const RunTimings& run, const workloads::Settings& settings) {
  if (!run.tokens) return true;
  const workloads::BatchPlan plan = workloads::plan_batches(settings);
  const int64_t planned =
      workloads::generates(settings) && !workloads::trains(settings) ? plan.response_tokens() : plan.tokens();
  return std::abs(*run.tokens - static_cast<double>(planned)) < 0.5;
}

/// Adds the run to its repeats. Where it can't calibrate, returns the reason.
std::string add_repeat(std::map<std::string, Repeats>& groups, const RunTimings& run) {
  try {
    workloads::Settings settings = workloads::settings_from_json(nlohmann::json::parse(run.settings, nullptr, false));
    if (!workloads::workload_info(settings).is_native()) return "a command's kernels aren't rlbits's";
    if (!workloads::workload_info(settings).has_model) return "only language models are predicted";
    if (settings.ranks > 1) return "on several ranks, the card's time can't be told from the links'";
    settings.seed = settings.steps = settings.warmup = 1;
    const std::string key = workloads::settings_to_json(settings).dump();
    const workloads::Job job = groups.contains(key) ? groups[key].job : workloads::load_job(settings);
    if (!did_planned_work(run, settings)) return "prompts or responses were shorter than their limits";
    groups.try_emplace(key, Repeats{job}).first->second.runs.push_back(&run);
    return {};
  } catch (const workloads::SpecError&) {
    return "the settings are another version's, or name files that aren't here";
  }
}

/// A card that lacks a recipe's instructions runs other kernels, whose times say nothing of a card that has them.
bool carries_over(const workloads::Settings& settings, const Card& from, const Card& to) {
  const auto only_native_there = [&](const std::string& precision, bool generation) {
    const kernels::Recipe& recipe = *kernels::find_recipe(precision);
    return to.execution(recipe, generation) == kernels::Execution::Native &&
           from.execution(recipe, generation) != kernels::Execution::Native;
  };
  return !only_native_there(settings.rollout, true) && !only_native_there(settings.train, false);
}

/// How unlike two cards are in bandwidth and BF16 rate. A faster card reaches less of its floor with the same kernels.
double distance(const Card& one, const Card& other) {
  return std::hypot(std::log(one.bytes_per_second / other.bytes_per_second), std::log(one.bf16_rate / other.bf16_rate));
}

std::optional<double> median_seconds(const Repeats& repeats, const std::string& phase, const std::string& subphase) {
  std::vector<double> found;
  for (const RunTimings* run : repeats.runs) {
    const auto time = run->seconds.find({phase, subphase});
    if (time != run->seconds.end() && time->second > 0 && !run->emulated_phases.contains(phase)) {
      found.push_back(time->second);
    }
  }
  return found.empty() ? std::nullopt : std::optional(results::median_of(std::move(found)));
}

void observe(const Repeats& repeats, const Card& card, std::vector<Observation>& observations) {
  const workloads::Settings& settings = repeats.job.settings;
  double experts = 0;
  for (const RunTimings* run : repeats.runs) experts += run->experts_touched / static_cast<double>(repeats.runs.size());
  std::map<std::pair<std::string, std::string>, Cost> timed;
  for (const PartCost& part : step_costs(repeats.job, card, experts)) {
    if (!emulated_precision(settings, part.phase, card).empty()) continue;
    timed[{part.phase, settings.time_subphases ? part.subphase : ""}].add(part.cost);
  }
  for (const auto& [name, cost] : timed) {
    const auto seconds = median_seconds(repeats, name.first, name.second);
    if (!seconds || std::ranges::max(cost.amounts) == 0) continue;
    const double doubt = workloads::workload_info(settings).is_kernels_alone() ? kKernelDoubt : kPartDoubt;
    observations.push_back({cost, *seconds, std::hypot(doubt, kTimerSeconds / *seconds)});
  }
}

/// Returns whether any run could be used.
bool fit_runs(Calibration& calibration, const Card& card, std::span<const RunTimings> runs, double loosening) {
  std::vector<Observation> observations;
  int64_t used = 0;
  std::map<std::string, Repeats> groups;
  for (const RunTimings& run : runs) {
    if (run.gpu != card.driver_name) continue;
    if (const std::string reason = add_repeat(groups, run); !reason.empty()) calibration.leave_out(run, reason);
  }
  for (const auto& [key, repeats] : groups) {
    if (!carries_over(repeats.job.settings, card, calibration.card)) continue;
    const size_t before = observations.size();
    observe(repeats, card, observations);
    if (observations.size() > before) {
      used += std::ssize(repeats.runs);
      calibration.experts |= repeats.job.model.shape.moe.has_value();
    } else {
      for (const RunTimings* run : repeats.runs) calibration.leave_out(*run, "every timed phase was emulated");
    }
  }
  if (used == 0) return false;
  calibration.factors = calibration.factors.loosened(loosening).fitted(observations);
  calibration.runs = used;
  calibration.runs_card = card.name;
  double squares = 0;
  double weights = 0;
  for (const Observation& seen : observations) {
    const double weight = std::pow(seen.doubt, -2);
    squares += weight * std::pow(std::log(seen.seconds / calibration.factors.seconds(seen.cost)), 2);
    weights += weight;
    for (size_t place = 0; place < place_count(); ++place) {
      if (seen.cost.amounts[place] > 0) calibration.precisions.emplace(recipe_at(place).name);
    }
  }
  calibration.misfit = std::sqrt(squares / weights);
  return true;
}

}  // namespace

std::string_view to_string(Basis basis) {
  constexpr std::array<std::string_view, 3> kNames{"measured", "reference", "datasheet"};
  return kNames.at(static_cast<size_t>(basis));
}

void Calibration::leave_out(const RunTimings& run, const std::string& reason) {
  ++left_out[reason].runs;
  left_out[reason].sweeps.insert(run.sweep);
}

std::vector<RunTimings> reference_timings() {
  std::vector<RunTimings> runs;
  std::map<std::pair<std::string, std::string>, std::string> latest;
  for (const ReferenceRun& files : reference_runs()) {
    const auto run = results::timings_from_text(files.spec, files.events);
    if (!run) continue;
    std::string& instance = latest[{run->sweep, run->gpu}];
    instance = std::max(instance, run->instance);
    runs.push_back(*run);
  }
  std::erase_if(runs, [&](const RunTimings& run) { return run.instance != latest[{run.sweep, run.gpu}]; });
  return runs;
}

Calibration calibrate(const Card& card, std::span<const RunTimings> reference, std::span<const RunTimings> measured) {
  Calibration calibration{.card = card};
  const auto fit_reference = [&](const Card& on) {
    const double misfit = calibration.misfit;
    const bool fitted = fit_runs(calibration, on, reference, calibration.runs > 0 ? kOtherCardDoubt : 0);
    calibration.misfit = std::max(calibration.misfit, misfit);  // a few runs fit closely, whatever the model's faults
    return fitted;
  };
  std::vector<Card> lenders(datasheet_cards().begin(), datasheet_cards().end());
  std::ranges::stable_sort(lenders, std::greater(), [&](const Card& lender) { return distance(lender, card); });
  for (const Card& lender : lenders) {
    if (lender.name != card.name) fit_reference(lender);
  }
  if (fit_reference(card)) {
    calibration.basis = Basis::Reference;
  } else {
    calibration.factors = calibration.factors.loosened(kOtherCardDoubt);
  }
  calibration.left_out.clear();
  if (fit_runs(calibration, card, measured, kOtherMachineDoubt)) calibration.basis = Basis::Measured;
  return calibration;
}

}  // namespace rlbits::orchestrator

#include "results/store/timings.hpp"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "results/events/codec.hpp"
#include "results/events/run_folder.hpp"
#include "results/logs/scan.hpp"
#include "results/store/sqlite.hpp"

namespace rlbits::results {
namespace {

void add_figures(RunTimings& run, const nlohmann::json& environment) {
  if (!environment.is_object()) return;
  for (const auto& [name, value] : environment.items()) {
    if (value.is_number()) run.figures[name] = value.get<double>();
    if (name == "compute_capability" && value.is_string()) {
      run.figures[name] = std::strtod(value.get_ref<const std::string&>().c_str(), nullptr);
    }
  }
}

void add_mean_times(RunTimings& run, const std::vector<StepEvent>& steps) {
  const auto count = static_cast<double>(steps.size());
  for (const auto& step : steps) {
    if (step.tokens) run.tokens = run.tokens.value_or(0) + static_cast<double>(*step.tokens) / count;
    if (step.metrics.contains("experts_touched")) run.experts_touched += step.metrics.at("experts_touched") / count;
    for (const auto& phase : step.phases) {
      run.seconds[{phase.name, ""}] += phase.seconds / count;
      for (const auto& part : phase.subphases) run.seconds[{phase.name, part.name}] += part.seconds / count;
    }
  }
}

}  // namespace

std::vector<std::string> measured_cards(const Database& database) {
  Statement row(database.connection(),
                "SELECT gpu FROM runs WHERE source = 'measured' AND status = 'completed' AND gpu NOT NULL "
                "GROUP BY gpu ORDER BY max(started_at) DESC");
  std::vector<std::string> cards;
  while (row.next()) cards.push_back(row.text(0));
  return cards;
}

std::vector<RunTimings> measured_timings(const Database& database, const std::string& gpu, int64_t most) {
  const auto& connection = database.connection();
  const Transaction one_state(connection, Transaction::Kind::Read);
  Statement row(connection,
                "SELECT run_id, sweep, instance, settings, environment FROM runs WHERE source = 'measured' AND "
                "status = 'completed' AND gpu = ? ORDER BY started_at DESC, run_id LIMIT ?");
  Statement tokens(connection, "SELECT avg(tokens) FROM steps WHERE run_id = ? AND NOT warmup");
  Statement times(connection,
                  "SELECT phase, '', avg(seconds) FROM phases WHERE run_id = ?1 AND NOT warmup GROUP BY phase "
                  "UNION ALL SELECT phase, subphase, avg(subphases.seconds) FROM steps CROSS JOIN subphases "
                  "USING (run_id, step) WHERE steps.run_id = ?1 AND NOT warmup GROUP BY phase, subphase");
  Statement emulated(connection, "SELECT phase FROM matmuls WHERE run_id = ? AND execution = 'emulated'");
  Statement experts(connection,
                    "SELECT avg(value) FROM steps CROSS JOIN metrics USING (run_id, step) "
                    "WHERE steps.run_id = ? AND NOT warmup AND name = 'experts_touched'");
  std::vector<RunTimings> runs;
  for (row.bind(gpu, most); row.next();) {
    const auto id = row.text(0);
    auto& run = runs.emplace_back(RunTimings{row.text(1), row.text(2), gpu, row.text(3)});
    add_figures(run, nlohmann::json::parse(row.text(4), nullptr, false));
    if (tokens.bind(id).next()) run.tokens = tokens.optional_real(0);
    if (experts.bind(id).next()) run.experts_touched = experts.optional_real(0).value_or(0);
    for (times.bind(id); times.next();) run.seconds[{times.text(0), times.text(1)}] = times.real(2);
    for (emulated.bind(id); emulated.next();) run.emulated_phases.insert(emulated.text(0));
  }
  return runs;
}

std::optional<RunTimings> timings_from_text(std::string_view spec, std::string_view events) {
  RunRecord record;
  while (!events.empty()) {
    const auto line = take_field(events, "\n");
    if (auto event = is_whole_line(line) ? decode_event(line) : std::nullopt) fold_event(record, *std::move(event));
  }
  const auto place = record.environment.value_or(EnvironmentEvent());
  if (record.status != RunStatus::Completed || place.gpu.empty()) return std::nullopt;
  const auto planned = nlohmann::json::parse(spec);
  RunTimings run{planned.at("sweep"), planned.at("instance"), place.gpu, planned.at("settings").dump()};
  add_figures(run, place.facts);
  add_figures(run, place.figures);
  for (const auto& use : record.matmuls) {
    if (use.execution == "emulated") run.emulated_phases.insert(use.phase);
  }
  std::erase_if(record.steps, [](const StepEvent& step) { return step.warmup; });
  add_mean_times(run, record.steps);
  return run;
}

}  // namespace rlbits::results

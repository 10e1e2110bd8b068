#include "orchestrator/slurm/script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "orchestrator/error.hpp"
#include "orchestrator/output/text.hpp"
#include "results/events/status.hpp"

namespace rlbits::orchestrator {
namespace {

/// A job gets only the variables that are sent, and these alone are, so that no secret goes with them.
std::map<std::string, std::string> inherited_environment() {
  std::map<std::string, std::string> variables{{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "LANG"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != 0) variables[name] = value;
  }
  return variables;
}

/// Claims the job, prepares the environment and defines `rlbits_worker`.
std::string script_opening(const JobSetup& setup, const JobRecord& job) {
  const SlurmOptions& options = setup.options;
  // `module` is defined by the login scripts.
  std::string script =
      fmt::format(R"(#!/bin/bash{}
rlbits_folder={}
rlbits_job={}
# rlbits takes this claim itself when it gives the job up, and then the job does nothing.
(set -o noclobber && echo "$SLURM_JOB_ID" >"$rlbits_job{}") || exit 1
)",
                  options.setup.empty() ? "" : " -l", shell_word(setup.ledger.instance_folder().string()),
                  "$rlbits_folder/slurm/" + shell_word(job.name), kClaimEnding);
  for (const auto& [name, value] : options.environment)
    script += fmt::format("export {}={}\n", name, shell_word(value));
  if (!options.setup.empty()) {
    script += fmt::format(R"(trap 'echo "slurm.setup failed with status $? at: $BASH_COMMAND" >&2' ERR
set -e
{}
set +e
trap - ERR
)",
                          options.setup);
  }
  // Each node has one task, which starts that node's ranks.
  const int64_t nodes = setup.nodes_for(job.batch.ranks, job.batch.device);
  script += nodes == 1
                ? R"(rlbits_worker=(srun --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" --export=ALL)"
                : fmt::format("rlbits_worker=(srun --nodes={0} --ntasks={0} --kill-on-bad-exit=1 --export=ALL", nodes);
  if (options.cpus_per_task > 0) script += fmt::format(" --cpus-per-task={}", options.cpus_per_task);
  if (!options.prefix.empty()) script += "\n  " + options.prefix;
  return script + fmt::format("\n  {}{})\n", shell_word(setup.worker().string()), nodes == 1 ? "" : " --across-nodes");
}

JobRequest request_with(const JobSetup& setup, const JobRecord& job, const std::string& work) {
  const int64_t gpus = setup.options.gpus_per_node;
  const int64_t ranks = job.batch.ranks / setup.nodes_for(job.batch.ranks, job.batch.device);
  return {.name = job.name,
          .folder = setup.ledger.folder(),
          .script = script_opening(setup, job) + work,
          .environment = inherited_environment(),
          .gpus = gpus >= 0                    ? gpus
                  : job.batch.device == "cuda" ? ranks
                                               : 0};
}

}  // namespace

JobSetup::JobSetup(const ExecutorSetup& setup)
    : options(parse_slurm_options(setup.options)), ledger(setup.instance_folder), chosen_worker(setup.worker) {}

std::filesystem::path JobSetup::worker() const {
  if (!chosen_worker.empty()) return std::filesystem::absolute(chosen_worker);
  return options.worker.empty() ? find_worker({}) : std::filesystem::path(options.worker);
}

Device JobSetup::resolve(const std::string& device) const {
  const bool gpus = options.gpus_per_node > 0 || (options.gpus_per_node < 0 && !options.gpu_type.empty());
  return {.kind = device != "auto" ? device
                  : gpus           ? "cuda"
                                   : "cpu",
          .name = "on a Slurm node",
          .why = gpus ? "The jobs ask for GPUs." : "The jobs ask for no GPU; slurm.gpus_per_node does that."};
}

int64_t JobSetup::nodes_for(int64_t ranks, const std::string& device) const {
  const int64_t nodes = std::min(ranks, options.nodes);
  if (ranks % nodes != 0) {
    throw InputError(fmt::format("{} ranks can't spread equally over slurm.nodes = {}", ranks, options.nodes));
  }
  if (device == "cuda" && options.gpus_per_node > 0 && ranks / nodes > options.gpus_per_node) {
    throw InputError(fmt::format("{} ranks need a GPU each, and slurm.nodes = {} with slurm.gpus_per_node = {} has {}",
                                 ranks, nodes, options.gpus_per_node, nodes * options.gpus_per_node));
  }
  return nodes;
}

JobRequest batch_request(const JobSetup& setup, const JobRecord& job) {
  std::string work = "rlbits_runs=(\n";
  for (const std::filesystem::path& run : job.batch.runs) work += "  " + shell_word(run.filename().string()) + '\n';
  work += fmt::format(R"()
failed=0
for run in "${{rlbits_runs[@]}}"; do
  [[ -e $rlbits_job{} ]] || exit 1  # Slurm lost this node, and the runs have gone to another job
  "${{rlbits_worker[@]}}" "$rlbits_folder/$run" >>"$rlbits_folder/$run/{}" 2>&1
  status=$?
  echo $status >>"$rlbits_job{}"
  ((status == 0)) || failed=1
done
exit $failed
)",
                      kRecordEnding, results::kWorkerLogFile, kExitsEnding);
  return request_with(setup, job, work);
}

JobRequest probe_request(const JobSetup& setup, const JobRecord& job) {
  return request_with(setup, job,
                      fmt::format(R"("${{rlbits_worker[@]}}" --describe {} --probe >"$rlbits_folder/{}"{})",
                                  shell_word(job.batch.device), kProbeAnswerFile, '\n'));
}

}  // namespace rlbits::orchestrator

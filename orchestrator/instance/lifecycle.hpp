// An instance as any later process finds it: where it lies, whether it is active, and what a killed rlbits left open.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "orchestrator/error.hpp"
#include "orchestrator/executors/executor.hpp"
#include "orchestrator/instance/layout.hpp"
#include "orchestrator/instance/lock.hpp"
#include "results/store/listing.hpp"

namespace rlbits::orchestrator {

/// Opens the database for reading. Where it is missing, throws an InputError that says how to get one.
results::Database open_results(const Workspace& workspace);

/// Empty where there is no plan to go on from: the folders are gone, or the runs weren't measured here.
std::optional<InstanceFolder> locate_instance(const Workspace& workspace, const results::Database& database,
                                              const results::Instance& instance);

/// The instance that `selector` names. Throws an InputError where it has no plan.
InstanceFolder require_instance(const Workspace& workspace, std::string_view selector);

/// The executor that the instance was planned for.
std::unique_ptr<Executor> executor_of(const InstanceFolder& instance, const std::filesystem::path& worker = {});

/// Whether an rlbits process is running it.
bool is_supervised(const InstanceFolder& instance);

class StillActive : public InputError {
 public:
  using InputError::InputError;
};

/// Takes the sweep's lock. Throws a StillActive where an instance is, unless only the jobs of `resumed` are.
SweepLock claim_sweep(const std::filesystem::path& sweep_folder, const std::string& sweep,
                      const std::string& resumed = {});

/// Where an rlbits in the background follows the instance's jobs, has it leave them to this one.
void relieve_detached(const InstanceFolder& instance);

/// Gives final states to the runs of jobs that ended while no rlbits followed them. `folder` may be any folder.
void settle_left_jobs(const std::filesystem::path& folder);

/// Marks as cancelled each run that hasn't ended. Nothing may be running it.
void cancel_open_runs(const InstanceFolder& instance, std::string_view cause);

/// Brings the database up to date with the instance's folders, and closes a run that was left "running" by a killed
/// rlbits. Returns whether the instance is active.
bool refresh_instance(const Workspace& workspace, const InstanceFolder& instance);

/// Collects the runs below `folder`, and warns of each that can't be read.
void collect_with_warnings(results::Database& database, const std::filesystem::path& folder);

}  // namespace rlbits::orchestrator

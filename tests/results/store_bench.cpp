// Times the real rlbits on many run folders: collect, collect again, and status and compare on one sweep.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "results/events/run_folder.hpp"
#include "results/events/writer.hpp"
#include "results/text.hpp"
#include "tests/support/files.hpp"

namespace rlbits::results {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kPoints = 20;
constexpr int64_t kArms = 5;
constexpr int64_t kRepeats = 5;
constexpr int64_t kRunsASweep = kPoints * kArms * kRepeats;

/// A GRPO run that was measured on a GPU, with all its settings, metrics and matmuls, at the default number of steps.
RunSpec write_sample_events(const fs::path& folder) {
  constexpr int64_t kSteps = 5;
  const RunRecord run = read_run(find_run_folders(tests::source_path("results/reference/measuring-cost")).front());
  EventWriter events(folder);
  events.write(run.start.value());
  events.write(run.environment.value());
  StepEvent step = run.steps.back();
  for (step.step = 0; step.step < kSteps; ++step.step) {
    step.warmup = step.step == 0;
    events.write(step);
  }
  events.write(MatmulsEvent{run.matmuls});
  events.write(EndEvent{.completed = true});
  return run.spec;
}

void write_runs(const fs::path& root, int64_t runs) {
  const tests::TempFolder sample;
  RunSpec spec = write_sample_events(sample.path());
  spec.baseline = std::to_string(0);
  spec.repeats = kRepeats;
  for (int64_t index = 0; index < runs; ++index) {
    const int64_t sweep = index / kRunsASweep;
    spec.sweep = fmt::format("sweep-{}", sweep);
    spec.point_index = index / (kArms * kRepeats) % kPoints;
    spec.point = {{"seed", spec.point_index}};
    spec.repeat = index / kArms % kRepeats;
    spec.arm_index = index % kArms;
    spec.arm = std::to_string(spec.arm_index);
    spec.settings.update({{"seed", spec.point_index}, {"decode_batch", spec.arm_index}});
    // Real ids start with their instance's random one, so a sweep's rows go anywhere in the tables.
    spec.run_id = fmt::format("{:016x}-{}.{}.{}.1", std::hash<std::string>()(spec.sweep), spec.point_index, spec.repeat,
                              spec.arm);
    const fs::path folder =
        root / spec.sweep / spec.instance / fmt::format("p{}-r{}-a1-{}", spec.point_index, spec.repeat, spec.arm);
    write_run_spec(folder, spec);
    fs::copy_file(sample / kEventsFile, folder / kEventsFile);
  }
}

struct Usage {
  double wall_seconds = 0;
  double processor_seconds = 0;
  int64_t kibibytes = 0;
};

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

Usage run_rlbits(std::vector<std::string> words) {
  words.insert(words.begin(), RLBITS_PROGRAM);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    execv(pointers.front(), pointers.data());
    _exit(1);
  }
  int status = 1;
  rusage used{};
  if (child < 0 || wait4(child, &status, 0, &used) < 0 || status != 0) throw std::runtime_error("rlbits failed");
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          seconds_of(used.ru_utime) + seconds_of(used.ru_stime), used.ru_maxrss};
}

/// Prints the try with the median wall time.
void report(std::string_view name, size_t tries, const std::vector<std::string>& words) {
  std::vector<Usage> usages(tries);
  for (Usage& usage : usages) usage = run_rlbits(words);
  std::ranges::sort(usages, {}, &Usage::wall_seconds);
  const Usage& median = usages[tries / 2];
  fmt::print("{:<16}{:>10}{:>10}{:>6} MiB\n", name, format_seconds(median.wall_seconds),
             format_seconds(median.processor_seconds), median.kibibytes >> 10);
}

void time_commands(const fs::path& folder, int64_t runs) {
  const std::string database = folder / "results.db";
  write_runs(folder / "runs", runs);
  fmt::print("{:<16}{:>10}{:>10}{:>10}\n", with_commas(static_cast<double>(runs)) + " runs", "wall", "CPU", "memory");
  report("collect", 1, {"collect", "--db", database});
  report("collect again", 1, {"collect", "--db", database});
  report("status", 9, {"status", "sweep-0", "--db", database});
  report("status --all", 9, {"status", "--all", "--db", database});
  report("compare", 9, {"compare", "sweep-0", "--db", database});
  fmt::print("the database takes {} MiB\n", fs::file_size(database) >> 20);
}

}  // namespace
}  // namespace rlbits::results

int main(int count, char** arguments) {
  const int64_t runs = count == 2 ? std::strtoll(arguments[1], nullptr, 10) : 0;
  if (runs < 1) {
    fmt::print(stderr, "usage: results_bench RUNS    (100000 take about 5 GB of the temporary folder while it runs)\n");
    return 2;
  }
  try {
    rlbits::results::time_commands(rlbits::tests::TempFolder().path(), runs);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

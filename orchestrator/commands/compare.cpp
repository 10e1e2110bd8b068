#include "results/compare/compare.hpp"

#include <cstdlib>

#include "orchestrator/cli/command.hpp"
#include "orchestrator/error.hpp"
#include "orchestrator/instance/lifecycle.hpp"
#include "orchestrator/output/comparison_view.hpp"
#include "orchestrator/output/text.hpp"

namespace rlbits::orchestrator {
namespace {

std::optional<double> quality_margin(const Arguments& arguments) {
  const std::string text(arguments.value("--margin"));
  if (text.empty()) return std::nullopt;
  char* end = nullptr;
  const double margin = std::strtod(text.c_str(), &end);
  if (*end == '\0' && margin > 0 && margin < 1) return margin;
  throw InputError("--margin must be a share between 0 and 1, such as 0.05, not " + one_line(text));
}

int show_comparison(const Arguments& arguments) {
  const std::optional<double> margin = quality_margin(arguments);
  const results::Database database = open_results(arguments.workspace());
  const results::Instance instance = results::resolve_instance(database, arguments.value("SWEEP"));
  const auto comparisons = results::compare_instance(database, instance, arguments.value("--baseline"), margin);
  if (comparisons.empty()) print_note(one_line(instance.sweep) + " has one arm, so there is nothing to compare.");
  print_result(render_comparisons(comparisons, arguments.format()));
  return kExitDone;
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Give each arm's verdict against the baseline, and its reason",
          .options = {kInstanceOperand,
                      {.name = "--baseline", .value_name = "ARM", .help = "Compare with this arm instead"},
                      {.name = "--margin",
                       .value_name = "SHARE",
                       .help = "The share of the baseline's learning that an arm may lose (default: quality_margin)"}},
          .examples = {"rlbits compare", "rlbits compare five-precisions --baseline fp32",
                       "rlbits compare fp8-rollout@20260105-100000 --format json"},
          .run = show_comparison};
}

}  // namespace rlbits::orchestrator

#include "orchestrator/predict/terms.hpp"

#include <algorithm>
#include <array>

namespace rlbits::orchestrator {
namespace {

/// In the order of `Term`. The guesses are round on purpose: kernels reach about three quarters of a peak rate, and a
/// launch costs a few microseconds.
constexpr std::array<TermInfo, kTermCount> kTerms{{
    {"kernel launches", 3, 0.5},  // microseconds each, as the next two
    {"kernel launches", 8, 0.4},
    {"kernel launches", 3, 0.5},
    {"kernel launches", 1, 0.7},
    {"kernel launches", 50, 0.3},  // microseconds for which the device idles after a timed subphase
    {"reading weights", 1.3, 0.2},
    {"matmuls", 1.5, 0.4},
    {"moving activations", 2, 0.7},
    {"sampling", 2, 0.7},
    {"reading the KV cache", 1.3, 0.3},
    {"reading the KV cache", 0.5, 0.7},  // a prompt's further samples find it in the L2 cache, at best
    {"matmuls", 1.3, 0.3},
    {"matmuls", 1.3, 0.4},
    {"matmuls", 3, 1},                                    // in a format that the tensor cores lack, at BF16's rate
    {"reading weights", 1.1, 0.25, Term::DecodeWeights},  // a grouped matmul against a dense one, as the next two
    {"matmuls", 1.2, 0.3, Term::Matmul},
    {"matmuls", 1.1, 0.3, Term::MatmulBytes},
    {"attention", 2, 0.3},
    {"attention", 2.5, 0.3},
    {"attention", 3, 0.4},  // a query's first keys, as the next
    {"attention", 5, 0.4},
    {"attention", 2, 0.5},
    {"moving activations", 1.3, 0.3},
    {"moving optimizer state", 1.3, 0.3},
    {"copying weights", 1.3, 0.3},
    {"copying weights", 1.5, 0.4},
    {"the host", 10, 1},  // nanoseconds a token, as the next
    {"the host", 10, 1},
    {"communication", 1.4, 0.35},
    {"communication", 10, 0.5},  // microseconds a collective
    {"your own figure", 1, 0.001},
}};

}  // namespace

const TermInfo& term_info(Term term) { return kTerms.at(static_cast<size_t>(term)); }

const kernels::Recipe& timed_as(const kernels::Recipe& recipe) {
  static const auto kFirstAlike = [] {
    const auto operands = [](const kernels::Recipe& of) {
      std::array all{of.weight, of.rollout_input, of.train_input, of.gradient};
      for (kernels::Encoding& operand : all) operand.rule = {};
      return all;
    };
    std::vector<const kernels::Recipe*> first;
    for (const kernels::Recipe& one : kernels::recipes())
      first.push_back(&*std::ranges::find(kernels::recipes(), operands(one), operands));
    return first;
  }();
  return *kFirstAlike[&recipe - kernels::recipes().data()];
}

size_t place_count() { return kTermCount * kernels::recipes().size(); }

size_t place_of(Term term, const kernels::Recipe& recipe) {
  const auto all = kernels::recipes();
  return static_cast<size_t>(term) * all.size() + static_cast<size_t>(&timed_as(recipe) - all.data());
}

Term term_at(size_t place) { return static_cast<Term>(place / kernels::recipes().size()); }

const kernels::Recipe& recipe_at(size_t place) { return kernels::recipes()[place % kernels::recipes().size()]; }

void Cost::add(Term term, double seconds) { add(term, *kernels::find_recipe("bf16"), seconds); }

void Cost::add(const Cost& other, double times) {
  for (size_t place = 0; place < amounts.size(); ++place) amounts[place] += times * other.amounts[place];
}

}  // namespace rlbits::orchestrator

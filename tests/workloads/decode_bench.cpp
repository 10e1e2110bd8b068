// rlbits-decode-bench MODEL PRECISION[,PRECISION]... BATCH:CONTEXT...: times the generator's decode step on the GPU,
// and prints a JSON object for each precision and point. The cache is filled with random values, so no prefill is
// waited for.
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "kernels/ceilings.hpp"
#include "kernels/devices.hpp"
#include "workloads/llm/model/decoder.hpp"
#include "workloads/llm/reshard/rollout_weights.hpp"
#include "workloads/llm/rollout/paged_cache.hpp"

namespace rlbits::tests {
namespace {

using namespace workloads;

constexpr int64_t kTimedSteps = 15;
constexpr int64_t kStepsBefore = 6;

double median_ms(kernels::Backend& backend, const kernels::Launch& work) {
  work();  // tunes it
  const kernels::Launch graph = backend.capture(work);
  for (int64_t i = 1; i < kStepsBefore; ++i) graph();
  std::vector<double> seconds = backend.time_each(std::vector(kTimedSteps, graph));
  std::ranges::sort(seconds);
  return 1e3 * seconds[kTimedSteps / 2];
}

/// Each sequence has a prompt of its own, and holds `context` tokens at the middle step.
nlohmann::json time_point(kernels::Backend& backend, const Weights& weights, Settings settings, int64_t batch,
                          int64_t context) {
  const ModelShape& shape = weights.layout->shape;
  settings.prompts = batch;
  settings.samples_per_prompt = 1;
  settings.prompt_tokens = context - kStepsBefore - kTimedSteps / 2;
  settings.response_tokens = kStepsBefore + kTimedSteps;
  const BatchPlan plan = plan_batches(settings);
  PagedCache cache(backend, shape, weights.recipe->storage, plan);
  for (const kernels::KvCache& layer : cache.layers()) {
    backend.fill_random(layer.keys, 1, 0, 1);
    backend.fill_random(layer.values, 2, 0, 1);
  }
  std::vector<int32_t> sequences(batch);
  std::iota(sequences.begin(), sequences.end(), 0);
  const auto restart = [&] {
    cache.assign_rows(0, sequences, std::vector(batch, static_cast<int32_t>(plan.prefix_tokens())));
  };

  kernels::Arena arena(backend);
  const Decoder decoder(backend, weights, context + settings.response_tokens);
  const Activations activations = transient_activations(arena, weights, batch);
  const kernels::Array<int32_t> tokens(backend, sequences);
  const kernels::Array<uint64_t> keys(backend, std::vector<uint64_t>(sequences.begin(), sequences.end()));
  const kernels::Array<int32_t> responses(backend, batch * settings.response_tokens);
  const kernels::Array<float> logprobs(backend, batch * settings.response_tokens);
  const kernels::SampleArgs draw{.logits = arena.tensor(weights.recipe->storage, batch, padded_vocabulary(shape)),
                                 .vocabulary = static_cast<int>(shape.vocabulary),
                                 .rows = cache.rows(),
                                 .keys = keys.data(),
                                 .next_tokens = tokens.data(),
                                 .responses = responses.data(),
                                 .logprobs = logprobs.data(),
                                 .response_stride = static_cast<int>(settings.response_tokens)};
  MatmulLog log;
  restart();
  decoder.autotune_decode(tokens.data(), batch, cache.rows(), activations, cache.layers());
  RoutingCounter counter(backend, weights);
  const double step = median_ms(backend, [&] {
    decoder.logits(
        decoder.decode(tokens.data(), batch, cache.rows(), activations, cache.layers(), log, counter.counting({})),
        draw.logits, log);
    backend.sample(draw);
  });
  counter.add_passes(kStepsBefore + kTimedSteps);
  restart();
  const double attention = median_ms(backend, [&] {
    for (int layer = 0; layer < shape.layers; ++layer) {
      const LayerActivations& a = activations.layers[layer];
      backend.decode_attention({{a.qkv}, decoder.rotary(layer), cache.layers()[layer], cache.rows(), a.attended.wide});
    }
  });
  nlohmann::json line{{"batch", batch}, {"context", context}, {"ms", step}, {"attention_ms", attention}};
  if (shape.moe) line["experts_touched"] = counter.read().mean_touched();
  return line;
}

void time_curve(const std::vector<std::string>& words) {
  const auto backend = kernels::open_cuda();
  Settings settings;
  settings.workload = "generate";
  settings.model = words.at(0);
  const double bandwidth = kernels::measure_bandwidth(*backend);
  std::istringstream precisions(words.at(1));
  for (std::string precision; std::getline(precisions, precision, ',');) {
    const kernels::Recipe* recipe = kernels::find_recipe(precision);
    if (recipe == nullptr) throw std::runtime_error("no precision is called " + precision);
    const nlohmann::json common{{"model", settings.model},
                                {"precision", precision},
                                {"gpu", backend->info().name},
                                {"bytes_per_second", bandwidth},
                                {"flops", kernels::measure_matmul_rate(*backend, *recipe)}};
    settings.rollout = precision;
    const Job job = load_job(settings);
    const RolloutWeights rollout(*backend, job);
    for (const std::string& point : std::span(words).subspan(2)) {
      nlohmann::json line = time_point(*backend, rollout.weights(), job.settings, std::stoll(point),
                                       std::stoll(point.substr(point.find(':') + 1)));
      line.update(common);
      std::cout << line << std::endl;
    }
  }
}

}  // namespace
}  // namespace rlbits::tests

int main(int argc, char** argv) {
  try {
    if (argc < 4)
      throw std::runtime_error("usage: rlbits-decode-bench MODEL PRECISION[,PRECISION]... BATCH:CONTEXT...");
    rlbits::tests::time_curve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

// The experts' operations on each back end, against FP64, with NaN wherever nothing should be read.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/experts/kernels.hpp"
#include "kernels/experts/weights.hpp"
#include "tests/kernels/rig.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

class Experts : public OnEachBackend {
 protected:
  static ExpertKernels& experts() { return backend().experts(); }
};
RLBITS_ON_EACH_BACKEND(Experts);

template <typename T>
T* filled(Rig& rig, int64_t count, T value) {
  return rig.put(std::vector<T>(count, value));
}

Routing routing_room(Rig& rig, int64_t tokens, int active) {
  return {tokens, active, filled(rig, tokens * active, -7), filled<float>(rig, tokens * active, NAN)};
}

/// `active` distinct experts for each token, among the first `used`. Every seventh token goes nowhere.
std::vector<int32_t> some_choices(int64_t tokens, int active, int used) {
  std::vector<int32_t> choices;
  for (int64_t t = 0; t < tokens; ++t) {
    const uint64_t start = std::min(random_bits(1, t) % used, random_bits(2, t) % used);  // uneven
    for (int j = 0; j < active; ++j) choices.push_back(t % 7 == 6 ? -1 : static_cast<int32_t>((start + j) % used));
  }
  return choices;
}

ExpertGroups sorted_groups(Rig& rig, const std::vector<int32_t>& choices, int active, int count, int alignment,
                           int64_t spare = 0, SortArgs args = {}) {
  const int64_t capacity = sorted_capacity(std::ssize(choices), count, alignment) + spare;
  args.experts = rig.put(choices);
  args.out = {.tokens = std::ssize(choices) / active,
              .active = active,
              .experts = count,
              .alignment = alignment,
              .capacity = capacity,
              .offsets = filled(rig, count + 1, -7),
              .counts = filled(rig, count, -7),
              .pair_rows = filled(rig, std::ssize(choices), -7),
              .row_pairs = filled(rig, capacity, -7)};
  rig.backend.experts().sort(args);
  return args.out;
}

std::vector<double> exact_weights(std::span<const double> scores, std::span<const int32_t> chosen, bool normalize) {
  double sum = 0;
  for (const int32_t e : chosen) sum += normalize ? std::exp(scores[e]) : 0;
  for (size_t e = 0; !normalize && e < scores.size(); ++e) sum += std::exp(scores[e]);
  std::vector<double> weights;
  for (const int32_t e : chosen) weights.push_back(std::exp(scores[e]) / sum);
  return weights;
}

/// Its slope by central differences.
double exact_logit_gradient(std::vector<double> scores, int64_t expert, std::span<const int32_t> chosen, bool normalize,
                            const float* weight_gradients) {
  const auto loss = [&](double step) {
    scores[expert] += step;
    const std::vector<double> weights = exact_weights(scores, chosen, normalize);
    return std::inner_product(weights.begin(), weights.end(), weight_gradients, 0.0);
  };
  const double above = loss(1e-5);
  return (above - loss(-2e-5)) / 2e-5;
}

// All logits are negative, and in BF16 many tie.
TEST_P(Experts, RoutingAndItsGradientMatchFp64) {
  for (const auto& [count, active, format, normalize, biased] :
       {std::tuple{128, 8, Format::Bf16, true, false},
        {60, 4, Format::F32, false, true},
        {8, 2, Format::F16, true, true},
        {3, 1, Format::Bf16, false, false},
        {kMostExperts, kMostActive, Format::F32, true, false}}) {
    SCOPED_TRACE(count);
    const int64_t rows = 6 + 300 / count;
    Rig rig(backend());
    const Tensor bias = rig.random(Format::F32, 1, count, biased ? 1 : 0);
    const Router router{rig.random(format, rows, count, 1, -20), biased ? bias.as<float>() : nullptr, normalize,
                        format};
    std::vector<int32_t> tokens(rows, 1);
    tokens[5] = -1;
    const Routing routing = routing_room(rig, rows, active);
    const Tensor weight_gradients = rig.random(Format::F32, rows, active);
    const Tensor gradient = rig.poisoned(format, rows, count);
    experts().route({.router = router, .out = routing, .tokens = rig.put(tokens)});
    experts().route_backward({router, routing, weight_gradients.as<float>(), gradient});

    const std::vector<float> logits = download(backend(), router.logits);
    const std::vector<float> biases = download(backend(), bias);
    const std::vector<float> slopes = download(backend(), weight_gradients);
    std::vector<int32_t> choices;
    std::vector<float> weights;
    std::vector<float> gradients;
    for (int64_t t = 0; t < rows; ++t) {
      std::vector<double> scores(count);
      for (int e = 0; e < count; ++e) scores[e] = logits[t * count + e] + biases[e];
      std::vector<int32_t> chosen(count);
      std::iota(chosen.begin(), chosen.end(), 0);
      std::ranges::stable_sort(chosen, std::greater{}, [&](int32_t e) { return scores[e]; });
      chosen.resize(active);
      for (const int32_t e : chosen) choices.push_back(t == 5 ? -1 : e);
      for (const double w : exact_weights(scores, chosen, normalize))
        weights.push_back(t == 5 ? 0 : static_cast<float>(w));
      for (int e = 0; e < count; ++e) {
        gradients.push_back(
            t == 5 ? 0 : static_cast<float>(exact_logit_gradient(scores, e, chosen, normalize, &slopes[t * active])));
      }
    }
    EXPECT_EQ(rig.get(routing.experts, rows * active), choices);
    const std::vector<float> found = rig.get(routing.weights, rows * active);
    EXPECT_LE(relative_error(found, weights), tolerance_of(format));
    EXPECT_LE(relative_error(download(backend(), gradient), gradients), tolerance_of(format));
    const Tensor rounded = rig.poisoned(format, rows, active);
    upload(backend(), rounded, found);
    EXPECT_EQ(download(backend(), rounded), found);
  }
}

TEST_P(Experts, RoutesAreRecordedComparedAndReplayed) {
  Rig rig(backend());
  const Router router{.logits = rig.poisoned(Format::F32, 3, 4), .normalize = true};
  upload(backend(), router.logits, std::vector<float>{0, 3, 1, 2, NAN, NAN, 1, NAN, 5, 4, 0, 0});
  const Routing routing = routing_room(rig, 3, 2);
  uint8_t* record = filled<uint8_t>(rig, 18, 9);
  const DecodeRows rows{.limits = rig.put(std::vector{2, 2, 1}), .generated = rig.put(std::vector{1, 0, 1})};
  experts().route(
      {.router = router, .out = routing, .rows = rows, .record = record, .route_stride = 3, .response_stride = 2});
  EXPECT_THAT(rig.get(routing.experts, 6), testing::ElementsAre(1, 3, 2, 0, -1, -1));
  EXPECT_THAT(rig.get(record, 18), testing::ElementsAre(9, 9, 9, 1, 3, 9, 2, 0, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9));

  RouteArgs args{.router = router,
                 .out = routing,
                 .tokens = rig.put(std::vector{0, -1, 0}),
                 .route_stride = 3,
                 .recorded = rig.put(std::vector<uint8_t>{3, 1, 9, 3, 1, 9, 2, 0, 9}),
                 .mismatches = filled<int64_t>(rig, 1, 10)};
  experts().route(args);
  EXPECT_THAT(rig.get(routing.experts, 6), testing::ElementsAre(1, 3, -1, -1, 0, 1));
  args.replay = true;
  experts().route(args);
  EXPECT_THAT(rig.get(routing.experts, 6), testing::ElementsAre(3, 1, -1, -1, 2, 0));
  EXPECT_NEAR(rig.get(routing.weights, 6)[4], 1 / (1 + std::exp(5.0)), 1e-7);
  EXPECT_EQ(rig.get(args.mismatches, 1)[0], 12);
}

TEST_P(Experts, SortIsStableAndPadsEachGroup) {
  for (const auto& [tokens, active, used, first, count, alignment] : {std::array{1, 8, 128, 0, 128, 16},
                                                                      {67, 4, 60, 0, 60, 16},
                                                                      {300, 2, 2, 0, 8, 128},
                                                                      {5003, 8, 256, 64, 128, 128}}) {
    SCOPED_TRACE(tokens);
    Rig rig(backend());
    const std::vector<int32_t> choices = some_choices(tokens, active, used);
    const SortArgs totals{
        .first_expert = first, .loads = filled<int64_t>(rig, count, 1), .touched = filled<int64_t>(rig, 1, 1)};
    const ExpertGroups groups = sorted_groups(rig, choices, active, count, alignment, 0, totals);
    std::vector<int32_t> offsets{0};
    std::vector<int32_t> counts(count);
    std::vector<int32_t> pair_rows(choices.size(), -1);
    std::vector<int32_t> row_pairs(groups.capacity, -1);
    std::vector<int64_t> loads;
    for (int e = 0; e < count; ++e) {
      for (int32_t pair = 0; pair < std::ssize(choices); ++pair) {
        if (choices[pair] == first + e) row_pairs.at(pair_rows[pair] = offsets[e] + counts[e]++) = pair;
      }
      offsets.push_back(offsets[e] + static_cast<int32_t>(round_up(counts[e], alignment)));
      loads.push_back(1 + counts[e]);
    }
    EXPECT_LE(offsets.back(), groups.capacity);
    EXPECT_EQ(rig.get(groups.offsets, count + 1), offsets);
    EXPECT_EQ(rig.get(groups.counts, count), counts);
    EXPECT_EQ(rig.get(groups.pair_rows, groups.pairs()), pair_rows);
    EXPECT_EQ(rig.get(groups.row_pairs, groups.capacity), row_pairs);
    EXPECT_EQ(rig.get(totals.loads, count), loads);
    EXPECT_EQ(rig.get(totals.touched, 1)[0], 1 + count - std::ranges::count(counts, 0));
  }
}

TEST_P(Experts, CombineAndItsGradientsMatchFp64) {
  constexpr int64_t kTokens = 23;
  constexpr int64_t kCols = 136;
  constexpr int kActive = 3;

  for (const Format format : kStorageFormats) {
    Rig rig(backend());
    const ExpertGroups groups = sorted_groups(rig, some_choices(kTokens, kActive, 6), kActive, 5, 16);
    const Tensor weights = rig.random(Format::F32, kTokens, kActive);
    const CombineArgs forward{.rows = rig.random(format, groups.capacity, kCols),
                              .groups = groups,
                              .weights = weights.as<float>(),
                              .shared = {rig.random(format, kTokens, kCols)},
                              .gate = rig.random(format, kTokens, 1),

                              .out = rig.poisoned(format, kTokens, kCols)};
    const CombineArgs plain{.rows = forward.rows, .groups = groups, .out = rig.poisoned(format, kTokens, kCols)};
    const CombineBackwardArgs backward{.forward = forward,
                                       .gradient = rig.random(format, kTokens, kCols),
                                       .rows_gradient = {rig.poisoned(format, groups.capacity, kCols)},
                                       .weight_gradients = filled<float>(rig, groups.pairs(), NAN),
                                       .shared_gradient = {rig.poisoned(format, kTokens, kCols)},
                                       .gate_gradient = rig.poisoned(format, kTokens, 1)};
    experts().combine(forward);
    experts().combine(plain);
    experts().combine_backward(backward);

    const auto of = [&](const Tensor& t) { return download(backend(), t); };
    const std::vector<float> rows = of(forward.rows);
    const std::vector<float> w = of(weights);
    const std::vector<float> shared = of(forward.shared.values);
    const std::vector<float> gates = of(forward.gate);
    const std::vector<float> dy = of(backward.gradient);
    const std::vector<int32_t> pair_rows = rig.get(groups.pair_rows, groups.pairs());
    const int64_t used = rig.get(groups.offsets, 6).back();
    std::map<std::string, std::vector<double>> exact;
    const auto add = [&](const std::string& name, int64_t size, int64_t i, double value) {
      exact[name].resize(size);
      exact[name][i] += value;
    };
    for (int64_t i = 0; i < kTokens * kCols; ++i) {
      const int64_t t = i / kCols;
      const double gate = 1 / (1 + std::exp(-static_cast<double>(gates[t])));
      add("out", kTokens * kCols, i, gate * shared[i]);
      add("shared", kTokens * kCols, i, gate * dy[i]);
      add("gate", kTokens, t, gate * (1 - gate) * dy[i] * shared[i]);
      for (int64_t pair = t * kActive; pair < (t + 1) * kActive; ++pair) {
        if (pair_rows[pair] < 0) continue;
        const int64_t at = pair_rows[pair] * kCols + i % kCols;
        add("out", kTokens * kCols, i, w[pair] * rows[at]);
        add("plain", kTokens * kCols, i, rows[at]);
        add("rows", used * kCols, at, w[pair] * dy[i]);
        add("weights", groups.pairs(), pair, dy[i] * rows[at]);
      }
    }
    rig.keep("out", forward.out);
    rig.keep("plain", plain.out);
    rig.keep("rows", backward.rows_gradient.wide.first(used));
    rig.keep("weights", backward.weight_gradients, groups.pairs());
    rig.keep("shared", backward.shared_gradient.wide);
    rig.keep("gate", backward.gate_gradient);
    for (const auto& [name, values] : exact) {
      EXPECT_LE(relative_error(rig.results[name], std::vector<float>(values.begin(), values.end())),
                tolerance_of(format))
          << name;
    }
  }
}

/// Experts of different sizes, so that another's scale shows. Expert 1 is all zeros.
ExpertWeights random_experts(Rig& rig, const Recipe& recipe, int count, int64_t rows, int64_t cols) {
  const int64_t padded = round_up(rows * cols, kParameterChunk);
  const Tensor all = rig.arena.tensor(recipe.storage, count, padded);
  float* amax = rig.zeros(count);
  for (int e = 0; e < count; ++e) {
    const float size = e == 1 ? 0 : static_cast<float>((1 + e % 3) / std::sqrt(cols));
    const Tensor own{all.slice(e, 1).data, all.format, rows, cols};
    rig.backend.fill_random(own, 100 * rows + e, 0, size);
    rig.backend.find_amax(own, amax + e);
  }
  ExpertWeights weights = expert_weights(rig.arena, {all.data, all.format, rows, cols}, count, recipe.weight, true);
  weights.first.amax = amax;
  rig.backend.experts().quantize(weights);
  return weights;
}

struct LayerCase {
  int64_t tokens;
  int active;
  int used;  ///< the experts that get tokens
  int count;
  int64_t hidden;
  int64_t width;
  bool trains;
  int64_t spare = 0;
};

/// Keeps the layer's output and its gradients in the rig, and its inputs in `inputs`.
void expert_layer(Rig& rig, const Recipe& recipe, const LayerCase& c,
                  std::map<std::string, std::vector<float>>* inputs = nullptr) {
  ExpertKernels& experts = rig.backend.experts();
  const ExpertGroups groups = sorted_groups(rig, some_choices(c.tokens, c.active, c.used), c.active, c.count,
                                            c.trains ? kTrainingAlignment : kGenerationAlignment, c.spare);
  const auto sorted = [&](int64_t cols) { return rig.poisoned(recipe.storage, groups.capacity, cols); };
  const auto operand = [&](const Encoding& encoding, int64_t cols) {
    const QuantizedOutput output = rig.arena.quantized_output(sorted(cols), encoding, c.trains);
    for (const Operand& o : {output.rowwise, output.columnwise}) {
      const std::vector<uint8_t> nans(o.bytes() + scale_bytes(o.encoding.scaling, o.rows, o.cols), 0xFF);
      if (o.quantized()) rig.backend.upload(o.data, nans.data(), o.bytes());
      if (o.quantized()) rig.backend.upload(o.scales, nans.data(), std::ssize(nans) - o.bytes());
    }
    return output;
  };
  const auto ran = [&](const MatmulResult& result) { EXPECT_EQ(result.precision, recipe.name); };
  const Tensor x = rig.random(recipe.storage, c.tokens, c.hidden);
  const Tensor dy = rig.random(recipe.storage, c.tokens, c.hidden);
  const Tensor weights = rig.random(Format::F32, c.tokens, c.active, 0.1F, 0.5F);
  const ExpertWeights gate_up = random_experts(rig, recipe, c.count, 2 * c.width, c.hidden);
  const ExpertWeights down = random_experts(rig, recipe, c.count, c.hidden, c.width);
  if (inputs != nullptr) {
    const auto of = [&](const Tensor& t) { return download(rig.backend, t); };
    *inputs = {{"x", of(x)}, {"dy", of(dy)}, {"weights", of(weights)}};
    for (int e = 0; e < c.count; ++e) {
      std::ranges::copy(of(gate_up[e].wide), std::back_inserter((*inputs)["gate_up"]));
      std::ranges::copy(of(down[e].wide), std::back_inserter((*inputs)["down"]));
    }
  }

  const Encoding& input = c.trains ? recipe.train_input : recipe.rollout_input;
  const QuantizedOutput permuted = operand(input, c.hidden);
  const GroupedMatmulArgs first{.a = permuted.rowwise,
                                .b = gate_up.rowwise(),
                                .groups = groups,
                                .out = sorted(2 * c.width),
                                .fast_accumulation = true,
                                .generation = !c.trains,
                                .activated = operand(input, c.width),
                                .keeps_out = c.trains};
  const CombineArgs sum{.rows = sorted(c.hidden),
                        .groups = groups,
                        .weights = weights.as<float>(),
                        .out = rig.poisoned(recipe.storage, c.tokens, c.hidden)};
  rig.backend.synchronize();
  experts.permute({x, groups, permuted});
  ran(experts.grouped_matmul(first));
  ran(experts.grouped_matmul({first.activated.rowwise, down.rowwise(), groups, sum.rows, true, !c.trains}));
  experts.combine(sum);
  rig.keep("out", sum.out);
  if (!c.trains) return;

  const auto weight_gradient = [&](const std::string& name, const QuantizedOutput& a, const QuantizedOutput& b) {
    const int64_t size = a.wide.cols * b.wide.cols;
    const Tensor out{rig.zeros(c.count * size), Format::F32, a.wide.cols, b.wide.cols};
    for (int i = 0; i < 2; ++i) ran(experts.grouped_weight_gradient({a.columnwise, b.columnwise, groups, out, size}));
    rig.keep(name, out.as<float>(), c.count * size);
    for (float& value : rig.results[name]) value /= 2;
    EXPECT_THAT(std::span(rig.results[name]).subspan(c.used * size), testing::Each(0.0F)) << name;
  };
  const QuantizedOutput d_rows = operand(recipe.gradient, c.hidden);
  const QuantizedOutput d_gate_up = operand(recipe.gradient, 2 * c.width);
  const CombineArgs back{
      .rows = sorted(c.hidden), .groups = groups, .out = rig.poisoned(recipe.storage, c.tokens, c.hidden)};
  experts.combine_backward({sum, dy, d_rows, rig.zeros(groups.pairs())});
  ran(experts.grouped_matmul({.a = d_rows.rowwise,
                              .b = down.columnwise(),
                              .groups = groups,
                              .out = sorted(c.width),
                              .gate_up = first.out,
                              .gate_up_gradient = d_gate_up}));
  ran(experts.grouped_matmul({d_gate_up.rowwise, gate_up.columnwise(), groups, back.rows}));
  experts.combine(back);
  rig.keep("dx", back.out);
  weight_gradient("d_down", d_rows, first.activated);
  weight_gradient("d_gate_up", d_gate_up, permuted);
}

std::map<std::string, std::vector<double>> exact_layer(const LayerCase& c,
                                                       std::map<std::string, std::vector<float>> in) {
  const int64_t size = c.hidden * c.width;
  std::vector<double> out(c.tokens * c.hidden);
  std::vector<double> dx(out.size());
  std::vector<double> d_gate_up(size * 2 * c.count);
  std::vector<double> d_down(size * c.count);
  const std::vector<int32_t> choices = some_choices(c.tokens, c.active, c.used);
  for (int64_t pair = 0; pair < std::ssize(choices); ++pair) {
    const int64_t e = choices[pair];
    const int64_t t = pair / c.active * c.hidden;
    const double w = in["weights"][pair];
    const float* x = &in["x"][t];
    const float* dy = &in["dy"][t];
    const float* gate_up = in["gate_up"].data();
    const float* down = in["down"].data();
    for (int64_t i = 0; e >= 0 && i < c.width; ++i) {
      const int64_t gate_row = 2 * e * size + i * c.hidden;
      double gate = 0;
      double up = 0;
      double slope = 0;
      for (int64_t h = 0; h < c.hidden; ++h) {
        gate += static_cast<double>(x[h]) * gate_up[gate_row + h];
        up += static_cast<double>(x[h]) * gate_up[gate_row + size + h];
        slope += w * dy[h] * down[e * size + h * c.width + i];
      }
      const double s = 1 / (1 + std::exp(-gate));
      const double d_gate = slope * up * s * (1 + gate * (1 - s));
      const double d_up = slope * gate * s;
      for (int64_t h = 0; h < c.hidden; ++h) {
        out[t + h] += w * gate * s * up * down[e * size + h * c.width + i];
        d_down[e * size + h * c.width + i] += w * dy[h] * gate * s * up;
        d_gate_up[gate_row + h] += d_gate * x[h];
        d_gate_up[gate_row + size + h] += d_up * x[h];
        dx[t + h] += d_gate * gate_up[gate_row + h] + d_up * gate_up[gate_row + size + h];
      }
    }
  }
  return {{"out", out}, {"dx", dx}, {"d_gate_up", d_gate_up}, {"d_down", d_down}};
}

/// Of a whole layer, by the bits of the recipe's narrowest format.
double layer_tolerance(const Recipe& recipe) {
  const int bits = format_info(recipe.weight.format).bits;
  if (recipe.weight.format == Format::F32) return 1e-5;
  return bits >= 16 ? 1e-2 : (bits == 8 ? 0.13 : 0.45);
}

// A width of 192 cuts a tile, and the last two experts get no token.
TEST_P(Experts, ALayerMatchesFp64InEveryRecipe) {
  for (const Recipe& recipe : recipes()) {
    std::map<std::string, std::vector<double>> exact;
    for (const bool trains : {false, true}) {
      if (trains && !recipe.trains) continue;
      SCOPED_TRACE(std::string(recipe.name) + (trains ? " in training" : " in generation"));
      const LayerCase c{13, 2, 3, 5, 64, 192, trains};
      Rig rig(backend());
      std::map<std::string, std::vector<float>> inputs;
      expert_layer(rig, recipe, c, &inputs);
      if (exact.empty()) exact = exact_layer(c, inputs);
      for (const auto& [name, values] : rig.results) {
        const std::vector<float> expected(exact.at(name).begin(), exact.at(name).end());
        EXPECT_LE(relative_error(values, expected), layer_tolerance(recipe)) << name;
      }
    }
  }
}

TEST_P(Experts, ResultsDoNotDependOnSpareCapacity) {
  for (const Recipe& recipe : recipes()) {
    for (const int count : {1, 3}) {
      Rig tight(backend());
      Rig roomy(backend());
      expert_layer(tight, recipe, {21, 1, count, count, 64, 32, recipe.trains});
      expert_layer(roomy, recipe, {21, 1, count, count, 64, 32, recipe.trains, 384});
      EXPECT_TRUE(tight.results == roomy.results) << recipe.name << " with " << count;
    }
  }
}

// Where a rounding flips, the next matmul sees another input, so two right layers differ by a share of the recipe's
// error.
TEST(ExpertsOnGpu, LargeLayersMatchTheReference) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    for (const LayerCase& c : {LayerCase{1, 8, 32, 32, 512, 256, false},
                               {67, 4, 50, 60, 384, 192, false},
                               {700, 2, 7, 8, 256, 384, false},
                               {700, 2, 7, 8, 384, 192, true}}) {
      if (c.trains && !recipe.trains) continue;
      SCOPED_TRACE(std::string(recipe.name) + ", " + std::to_string(c.tokens) + " tokens");
      const double tolerance = recipe.quantized() ? layer_tolerance(recipe) / 4 : layer_tolerance(recipe);
      expect_matches_reference(*gpu(), tolerance, [&](Rig& rig) { expert_layer(rig, recipe, c); });
    }
  }
}

// With a width of whole blocks, SwiGLU is inside the matmuls in all of these. Experts have an odd number of tiles, the
// last of them less than half full, and there are more tiles than a card has multiprocessors.
TEST(ExpertsOnGpu, LayersWithSwigluInsideMatchTheReference) {
  RLBITS_NEEDS_GPU();
  for (const char* name : {"bf16", "fp16", "fp8", "fp8-row", "fp8-block"}) {
    const Recipe& recipe = *find_recipe(name);
    for (const LayerCase& c : {LayerCase{1100, 2, 7, 8, 144, 384, true},
                               {1100, 2, 7, 8, 144, 128, false},
                               {100, 4, 70, 72, 16, 384, true}}) {
      SCOPED_TRACE(testing::Message() << name << ' ' << c.tokens << ' ' << c.width);
      const double tolerance = recipe.quantized() ? layer_tolerance(recipe) / 4 : layer_tolerance(recipe);
      expect_matches_reference(*gpu(), tolerance, [&](Rig& rig) { expert_layer(rig, recipe, c); });
    }
  }
}

}  // namespace
}  // namespace rlbits::tests

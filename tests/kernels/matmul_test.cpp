#include <gmock/gmock.h>

#include <fstream>

#include "kernels/probe.hpp"
#include "tests/kernels/rig.hpp"
#include "tests/support/files.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

QuantizedOutput random_operand(Rig& rig, const Recipe& recipe, const Encoding& encoding, int64_t rows, int64_t cols,
                               bool with_columnwise) {
  const float size = recipe.storage == Format::F16 ? 0.125F : 1;  // or SwiGLU of the products would overflow
  const QuantizedOutput output =
      rig.arena.quantized_output(rig.random(recipe.storage, rows, cols, size), encoding, with_columnwise);
  // Some rows are larger, so that a scale from the wrong row shows.
  for (int64_t row = 1; row < rows; row += 1 + rows / 23)
    rig.backend.fill_random(output.wide.slice(row, 1), 1000 * rows + row, 0, 5 * size);
  rig.backend.quantize(output);
  return output;
}

/// The three matmuls of a linear layer in training.
void linear_layer(Rig& rig, const Recipe& recipe, int64_t tokens, int64_t outputs, int64_t inputs) {
  const QuantizedOutput x = random_operand(rig, recipe, recipe.train_input, tokens, inputs, true);
  const QuantizedOutput w = random_operand(rig, recipe, recipe.weight, outputs, inputs, true);
  const QuantizedOutput dy = random_operand(rig, recipe, recipe.gradient, tokens, outputs, true);
  const auto run = [&](const std::string& name, const MatmulArgs& args) {
    const MatmulResult result = rig.backend.matmul(args);
    EXPECT_EQ(result.precision, recipe.name) << name;
    EXPECT_EQ(result.execution, rig.backend.execution(recipe.weight, false)) << name;
    rig.keep(name, result.product);
  };
  run("forward", {x.rowwise, w.rowwise, rig.poisoned(recipe.storage, tokens, outputs), false, true});
  run("input_grad", {dy.rowwise, w.columnwise, rig.poisoned(recipe.storage, tokens, inputs)});
  run("weight_grad", {dy.columnwise, x.columnwise, rig.random(Format::F32, outputs, inputs), true});
}

/// The two matmuls that take SwiGLU with them. A quantised result is held against what `quantize` makes of the wide
/// one.
void gated_layer(Rig& rig, const Recipe& recipe, int64_t tokens, int64_t hidden, int64_t width) {
  const auto result = [&](const Encoding& encoding, int64_t cols) {
    return rig.arena.quantized_output(rig.poisoned(recipe.storage, tokens, cols), encoding, true);
  };
  const auto keep = [&](const std::string& name, const QuantizedOutput& output) {
    rig.keep(name, output.wide);
    if (!output.rowwise.quantized()) return;
    const QuantizedOutput again = rig.arena.quantized_output(output.wide, output.rowwise.encoding, true);
    rig.backend.quantize(again);
    EXPECT_TRUE(stored_bytes(rig.backend, output.rowwise) == stored_bytes(rig.backend, again.rowwise)) << name;
    EXPECT_TRUE(stored_bytes(rig.backend, output.columnwise) == stored_bytes(rig.backend, again.columnwise)) << name;
  };
  const QuantizedOutput gate_up = random_operand(rig, recipe, recipe.weight, 2 * width, hidden, false);
  for (const bool trains : {true, false}) {
    const Encoding& input = trains ? recipe.train_input : recipe.rollout_input;
    const MatmulArgs forward{.a = random_operand(rig, recipe, input, tokens, hidden, false).rowwise,
                             .b = gate_up.rowwise,
                             .out = rig.poisoned(recipe.storage, tokens, 2 * width),
                             .fast_accumulation = true,
                             .generation = !trains,
                             .activated = result(recipe.train_input, width),
                             .keeps_out = trains};
    rig.backend.synchronize();
    const MatmulResult ran = rig.backend.matmul(forward);
    EXPECT_EQ(ran.precision, recipe.name);
    if (trains) rig.keep("gate_up", ran.product);
    keep(trains ? "activated" : "activated in a prefill", forward.activated);
  }
  const MatmulArgs backward{.a = random_operand(rig, recipe, recipe.gradient, tokens, hidden, false).rowwise,
                            .b = random_operand(rig, recipe, recipe.weight, hidden, width, true).columnwise,
                            .out = rig.poisoned(recipe.storage, tokens, width),
                            .gate_up = rig.random(recipe.storage, tokens, 2 * width),
                            .gate_up_gradient = result(recipe.gradient, 2 * width)};
  EXPECT_EQ(rig.backend.matmul(backward).precision, recipe.name);
  keep("gradient", backward.gate_up_gradient);
}

/// Returns the precision that ran.
std::string_view decode_matmul(Rig& rig, const Recipe& recipe, int64_t tokens, int64_t outputs, int64_t inputs,
                               bool activates = false) {
  // Our own kernel takes rows of whole 16 bytes.
  if (recipe.weight.weight_only() && inputs > 16) inputs = round_up(inputs, 32);
  const QuantizedOutput x = random_operand(rig, recipe, recipe.rollout_input, tokens, inputs, false);
  const QuantizedOutput w = random_operand(rig, recipe, recipe.weight, outputs, inputs, false);
  MatmulArgs args{x.rowwise, w.rowwise, rig.poisoned(recipe.storage, tokens, outputs), false, true, true};
  if (activates) args.activated.wide = rig.poisoned(recipe.storage, tokens, outputs / 2);
  rig.backend.synchronize();
  const MatmulResult result = rig.backend.matmul(args);
  EXPECT_EQ(result.execution, rig.backend.execution(recipe.weight, true));
  rig.keep("out", activates ? Product{args.activated.wide} : result.product);
  return result.precision;
}

TEST(Matmul, EachRecipeLiesItsOwnDistanceFromFp64) {
  // About the format's precision, from two rounded operands: never much less, which would mean that nothing was
  // rounded.
  const std::map<std::string_view, std::pair<double, double>> bounds{
      {"fp32", {0, 1e-6}},           {"tf32", {2e-4, 4e-4}},    {"bf16", {1e-3, 3e-3}},
      {"fp16", {1e-4, 4e-4}},        {"fp8", {3e-2, 5e-2}},     {"mxfp8", {3e-2, 5e-2}},
      {"mxfp8-floor", {3e-2, 6e-2}}, {"fp8-row", {3e-2, 5e-2}}, {"fp8-block", {3e-2, 5e-2}},
      {"int8", {5e-3, 2e-2}},        {"nvfp4", {0.12, 0.15}},   {"mxfp4", {0.14, 0.18}},
      {"nvfp4a16", {0.08, 0.11}},    {"mxfp4a16", {0.1, 0.13}}, {"int4a16", {0.08, 0.11}},
      {"int4a16-g128", {0.1, 0.13}}};
  for (const Recipe& recipe : recipes()) {
    Rig rig(cpu());
    const QuantizedOutput x = random_operand(rig, recipe, recipe.rollout_input, 24, 576, false);
    const QuantizedOutput w = random_operand(rig, recipe, recipe.weight, 40, 576, false);
    rig.keep("out", cpu().matmul({x.rowwise, w.rowwise, rig.poisoned(recipe.storage, 24, 40)}).product);
    const std::vector<float> a = download(cpu(), x.wide);
    const std::vector<float> b = download(cpu(), w.wide);
    std::vector<float> exact;
    for (int i = 0; i < 24 * 40; ++i) {
      double sum = 0;
      for (int k = 0; k < 576; ++k) sum += static_cast<double>(a[i / 40 * 576 + k]) * b[i % 40 * 576 + k];
      exact.push_back(static_cast<float>(sum));
    }
    const auto [low, high] = bounds.at(recipe.name);
    EXPECT_THAT(relative_error(rig.results["out"], exact), testing::AllOf(testing::Ge(low), testing::Le(high)))
        << recipe.name;
  }
}

TEST(Matmul, GpuMatchesTheReferenceInAllThreeMatmuls) {
  RLBITS_NEEDS_GPU();
  const std::unique_ptr<Backend> without_fp8 = open_cuda({.tune = false, .emulate_fp8 = true});
  EXPECT_EQ(without_fp8->execution(find_recipe("fp8")->weight, true), Execution::Emulated);
  for (const Recipe& recipe : recipes()) {
    if (recipe.weight.weight_only()) continue;
    for (const auto& [tokens, outputs, inputs] : {std::array{32, 48, 16}, {224, 592, 576}, {96, 144, 1040}}) {
      SCOPED_TRACE(testing::Message() << recipe.name << ' ' << tokens << ' ' << outputs << ' ' << inputs);
      const auto run = [&, t = tokens, o = outputs, i = inputs](Rig& rig) { linear_layer(rig, recipe, t, o, i); };
      expect_matches_reference(*gpu(), tolerance_of(recipe.storage), run);
      if (recipe.quantized()) expect_matches_reference(*without_fp8, tolerance_of(recipe.storage), run);
    }
  }
}

// On Hopper one of the first two candidates is our persistent kernel, and the other is cuBLASLt's.
TEST(Matmul, BothLeadingCandidatesOfTrainingAgree) {
  RLBITS_NEEDS_GPU();
  const std::unique_ptr<Backend> second = open_cuda({.tune = false, .untuned_choice = 1, .use_cudnn = false});
  for (const char* name : {"bf16", "fp16", "fp8", "fp8-row", "fp8-block"}) {
    const Recipe& recipe = *find_recipe(name);
    // Tiles end early along every axis. The last has odd numbers of them, several waves, and split sums.
    for (const auto& [tokens, outputs, inputs] : {std::array{32, 48, 16}, {224, 592, 576}, {2096, 3088, 1584}}) {
      Rig one(*gpu());
      Rig other(*second);
      linear_layer(one, recipe, tokens, outputs, inputs);
      linear_layer(other, recipe, tokens, outputs, inputs);
      for (const auto& [pass, values] : one.results) {
        EXPECT_LE(relative_error(values, other.results[pass]), recipe.quantized() ? 6e-3 : tolerance_of(recipe.storage))
            << name << ' ' << tokens << ' ' << pass;
      }
    }
  }
}

TEST(Matmul, SwigluInsideABlockScaledMatmulGivesWhatItGivesAfterOne) {
  RLBITS_NEEDS_GPU();
  const Recipe& recipe = *find_recipe("fp8-block");
  // These fill a Hopper card. The last tile of tokens is partly empty, and in the second so is the last of columns.
  for (const auto& [tokens, hidden, width] : {std::array{1504, 16, 2816}, {2576, 1168, 2944}}) {
    Rig rig(*gpu());
    const auto expect_same = [&, t = tokens](MatmulArgs args, QuantizedOutput MatmulArgs::*member, int64_t cols,
                                             bool both) {
      const auto result = [&] {
        return rig.arena.quantized_output(rig.poisoned(recipe.storage, t, cols), recipe.gradient, both);
      };
      const QuantizedOutput apart = result();
      const Product product = gpu()->matmul({args.a, args.b, rig.poisoned(recipe.storage, t, args.b.rows)}).product;
      if (args.gate_up) {
        gpu()->swiglu_backward({product.values, args.gate_up, apart});
      } else {
        gpu()->swiglu({product, apart});
      }
      const QuantizedOutput inside = args.*member = result();
      args.out = rig.poisoned(recipe.storage, t, args.b.rows);
      gpu()->matmul(args);
      EXPECT_TRUE(!args.keeps_out || download(*gpu(), args.out) == download(*gpu(), product.values));
      EXPECT_TRUE(stored_bytes(*gpu(), inside.rowwise) == stored_bytes(*gpu(), apart.rowwise)) << t << ' ' << cols;
      EXPECT_TRUE(!both || stored_bytes(*gpu(), inside.columnwise) == stored_bytes(*gpu(), apart.columnwise))
          << t << ' ' << cols;
    };
    const Operand input = random_operand(rig, recipe, recipe.train_input, tokens, hidden, false).rowwise;
    const Operand gate_up = random_operand(rig, recipe, recipe.weight, 2 * width, hidden, false).rowwise;
    for (const bool trains : {true, false})
      expect_same({.a = input, .b = gate_up, .keeps_out = trains}, &MatmulArgs::activated, width, trains);
    expect_same({.a = input,
                 .b = random_operand(rig, recipe, recipe.weight, hidden, width, true).columnwise,
                 .gate_up = rig.random(recipe.storage, tokens, 2 * width)},
                &MatmulArgs::gate_up_gradient, 2 * width, true);
  }
}

TEST(Matmul, GpuMatchesTheReferenceAtDecodeSizes) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    // On Hopper these take our own kernel through one to three warpgroups and several tiles of tokens, with and without
    // a cluster.
    for (const auto& [tokens, outputs, inputs] : {std::array{1, 16, 16},
                                                  {64, 1536, 8960},
                                                  {13, 16912, 592},
                                                  {100, 4112, 1040},
                                                  {128, 5648, 400},
                                                  {33, 24080, 272},
                                                  {129, 208, 576},
                                                  {333, 1040, 400},
                                                  {601, 272, 400}}) {
      SCOPED_TRACE(testing::Message() << recipe.name << ' ' << tokens << ' ' << outputs << ' ' << inputs);
      // Fast accumulation keeps about 13 bits, and its error grows with the length of the sum.
      const double tolerance = recipe.name == "fp8" || recipe.name == "fp8-row"
                                   ? 6e-3
                                   : (recipe.name == "tf32" ? 3e-5 : tolerance_of(recipe.storage));
      if (recipe.name == "tf32" && tokens == 1) continue;  // see the next test
      expect_matches_reference(*gpu(), tolerance, [&, t = tokens, o = outputs, i = inputs](Rig& rig) {
        decode_matmul(rig, recipe, t, o, i);
      });
      // SwiGLU multiplies two such results, and rounds once more.
      expect_matches_reference(*gpu(), 2 * tolerance, [&, t = tokens, o = outputs, i = inputs](Rig& rig) {
        decode_matmul(rig, recipe, t, o, i, true);
      });
    }
  }
}

/// The nth takes the nth candidate of every matmul.
std::vector<std::unique_ptr<Backend>> open_choosers(size_t count) {
  std::vector<std::unique_ptr<Backend>> choosers(count);
  for (size_t i = 0; i < count; ++i) choosers[i] = open_cuda({.tune = false, .untuned_choice = i, .use_cudnn = false});
  return choosers;
}

TEST(Matmul, EveryDecodeCandidateMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  const auto choosers = open_choosers(32);
  for (const char* name : {"bf16", "fp16", "fp8", "fp8-row", "fp8-block", "mxfp8", "int8", "nvfp4a16", "mxfp4a16",
                           "int4a16", "int4a16-g128"}) {
    const Recipe& recipe = *find_recipe(name);
    const double tolerance = recipe.name == "fp8" || recipe.name == "fp8-row" ? 6e-3 : tolerance_of(recipe.storage);
    // Each width of tile, with a last one that is partly empty, and sums of more steps than any ring has stages.
    for (const auto& [tokens, outputs, inputs, activates] : {std::array{3, 1296, 2448, 1},
                                                             {22, 2064, 1168, 0},
                                                             {47, 1296, 2448, 0},
                                                             {90, 1296, 1168, 1},
                                                             {300, 784, 1168, 0},
                                                             {500, 400, 592, 0},
                                                             {268, 2064, 592, 1}}) {
      const auto run = [&, t = tokens, o = outputs, i = inputs, a = activates](Backend& backend) {
        Rig rig(backend);
        decode_matmul(rig, recipe, t, o, i, a != 0);
        return rig.results["out"];
      };
      const std::vector<float> expected = run(cpu());
      for (size_t i = 0; i < choosers.size(); ++i) {
        EXPECT_LE(relative_error(run(*choosers[i]), expected), (1 + activates) * tolerance)
            << name << ' ' << tokens << ' ' << outputs << ' ' << inputs << ", candidate " << i;
      }
    }
  }
}

using WideDecode = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(In, WideDecode, testing::Values("bf16", "fp16", "fp8", "fp8-row", "fp8-block", "int8"));

TEST_P(WideDecode, CandidatesMatchTheReference) {
  RLBITS_NEEDS_GPU();
  const auto choosers = open_choosers(12);
  const Recipe& recipe = *find_recipe(GetParam());
  const double tolerance = recipe.name == "fp8" || recipe.name == "fp8-row" ? 6e-3 : tolerance_of(recipe.storage);
  // Long sums that clusters split, and then matrices so tall that blocks take the widest tiles, and several each.
  for (const auto& [tokens, outputs, inputs, activates] : {std::array{250, 1296, 4240, 0},
                                                           {67, 1040, 4240, 1},
                                                           {161, 17904, 272, 1},
                                                           {255, 17904, 656, 0},
                                                           {375, 28656, 144, 1},
                                                           {500, 28656, 272, 1}}) {
    const auto run = [&, t = tokens, o = outputs, i = inputs, a = activates](Backend& backend) {
      Rig rig(backend);
      decode_matmul(rig, recipe, t, o, i, a != 0);
      return rig.results["out"];
    };
    const std::vector<float> expected = run(cpu());
    for (size_t i = 0; i < (outputs > 2000 ? 4 : choosers.size()); ++i) {
      EXPECT_LE(relative_error(run(*choosers[i]), expected), (1 + activates) * tolerance)
          << tokens << ' ' << outputs << ' ' << inputs << ", candidate " << i;
    }
  }
}

using SwigluInside = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(In, SwigluInside, testing::Values("bf16", "fp16", "fp8", "fp8-row"));

TEST_P(SwigluInside, GpuMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  const Recipe& recipe = *find_recipe(GetParam());
  // On Hopper all but the first fill the card, and so take our own kernel. Tiles end early along every axis, and sums
  // take from one step to several turns of the ring. The third has two bands of tokens, and an empty tile.
  // FP8's backward pass takes our kernel only at widths that are multiples of 64.
  for (const auto& [tokens, hidden, width] :
       {std::array{48, 80, 112}, {1504, 16, 2768}, {2592, 208, 2880}, {1504, 1168, 2752}}) {
    SCOPED_TRACE(testing::Message() << tokens << ' ' << hidden << ' ' << width);
    expect_matches_reference(*gpu(), tolerance_of(recipe.storage) * (recipe.quantized() ? 2 : 1),
                             [&, t = tokens, h = hidden, w = width](Rig& rig) { gated_layer(rig, recipe, t, h, w); });
  }
}

TEST(Matmul, ReportsFp32WhereTheLibraryPassesOverTf32) {
  RLBITS_NEEDS_GPU();
  for (const int64_t tokens : {1, 2, 64}) {
    Rig actual(*gpu());
    Rig reference(cpu());
    decode_matmul(reference, *find_recipe(decode_matmul(actual, *find_recipe("tf32"), tokens, 16, 16)), tokens, 16, 16);
    EXPECT_LE(relative_error(actual.results["out"], reference.results["out"]), 1e-5) << tokens;
  }
}

TEST(Matmul, TunedChoicesAreSharedThroughTheCache) {
  RLBITS_NEEDS_GPU();
  const TempFolder folder;
  const auto run = [&] {
    expect_matches_reference(*open_cuda({.tuning_cache = folder.path()}), 4e-3, [](Rig& rig) {
      linear_layer(rig, *find_recipe("bf16"), 64, 208, 576);
      decode_matmul(rig, *find_recipe("fp8"), 16, 208, 576);
    });
    return std::filesystem::directory_iterator(folder.path())->path();
  };
  const std::filesystem::path file = run();
  EXPECT_EQ(std::ranges::count(read_file(file), '\n'), 4);
  std::ofstream(file, std::ios::app) << "64,208,torn 12z\n";
  const std::string before = read_file(file);
  run();
  EXPECT_EQ(read_file(file), before);
}

using Probe = OnEachBackend;

TEST_P(Probe, PassesEveryRecipe) {
  for (const Recipe& recipe : recipes()) EXPECT_NO_THROW(probe_recipe(backend(), recipe)) << recipe.name;
}

TEST_P(Probe, PassesAttention) {
  for (const Format format : kStorageFormats) EXPECT_NO_THROW(probe_attention(backend(), format));
}

RLBITS_ON_EACH_BACKEND(Probe);

}  // namespace
}  // namespace rlbits::tests

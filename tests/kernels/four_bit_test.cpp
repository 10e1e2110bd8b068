// The 4-bit formats against public test vectors, and faults that other libraries' 4-bit kernels had.
#include "kernels/formats/four_bit.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "kernels/probe.hpp"
#include "tests/kernels/rig.hpp"
#include "tests/support/files.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

std::vector<Recipe> four_bit_recipes() {
  std::vector<Recipe> found;
  std::ranges::copy_if(recipes(), std::back_inserter(found), [](const Recipe& r) { return four_bit(r.weight.format); });
  return found;
}

/// A 4-bit operand's contents in row order, whatever its layout.
struct Unpacked {
  std::vector<uint32_t> codes;
  std::vector<uint32_t> block_scales;
  float tensor_scale = 1;
  bool operator==(const Unpacked&) const = default;
};

Unpacked unpack(Rig& rig, const Operand& of) {
  const ScaleSpec spec = of.encoding.scales();
  const auto bytes = rig.get(static_cast<uint8_t*>(of.data), of.bytes());
  const auto scales = rig.get(static_cast<uint8_t*>(of.scales), scale_bytes(of.encoding.scaling, of.rows, of.cols));
  Unpacked found{.tensor_scale = spec.second_level ? rig.get(tensor_scale_of(of), 1)[0] : 1};
  for (int64_t row = 0; row < of.rows; ++row) {
    for (int64_t col = 0; col < of.cols; ++col) {
      found.codes.push_back(nibble_at(&bytes[row * row_bytes(of.encoding.format, of.cols)],
                                      nibble_index(interleaved(of.encoding, of.cols), col)));
      if (col % spec.block_cols != 0) continue;
      std::memcpy(&found.block_scales.emplace_back(),
                  &scales[spec.scale_size() * scale_index(spec, row, col, of.rows, of.cols)], spec.scale_size());
    }
  }
  return found;
}

Tensor bf16_matrix(Rig& rig, const std::vector<float>& values, int64_t rows) {
  const Tensor wide = rig.arena.tensor(Format::Bf16, rows, std::ssize(values) / rows);
  upload(rig.backend, wide, values);
  return wide;
}

Operand quantized_rows(Rig& rig, const Tensor& wide, const Encoding& encoding) {
  const QuantizedOutput output = rig.arena.quantized_output(wide, encoding, false);
  rig.backend.quantize(output);
  return output.rowwise;
}

std::vector<float> widened_values(Rig& rig, const Operand& operand) {
  const Tensor wide = rig.poisoned(Format::F32, operand.rows, operand.cols);
  rig.backend.widen(operand, wide);
  return download(rig.backend, wide);
}

std::vector<float> generation_product(Rig& rig, const Operand& input, const Operand& weight) {
  rig.backend.synchronize();
  const Tensor out = rig.poisoned(Format::Bf16, input.rows, weight.rows);
  rig.keep("out", rig.backend.matmul({.a = input, .b = weight, .out = out, .generation = true}).product);
  return rig.results["out"];
}

std::vector<uint32_t> hex_words(const std::string& text) {
  std::vector<uint32_t> words;
  std::istringstream stream(text);
  for (uint32_t word = 0; stream >> std::hex >> word;) words.push_back(word);
  return words;
}

/// Each word's nibbles, from the lowest.
std::vector<uint32_t> nibbles_of(const std::vector<uint32_t>& words, int each) {
  std::vector<uint32_t> nibbles;
  for (const uint32_t word : words) {
    for (int i = 0; i < each; ++i) nibbles.push_back(word >> (4 * i) & 15U);
  }
  return nibbles;
}

class FourBitVectors : public OnEachBackend {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(outside_data("formats"))) GTEST_SKIP() << "the outside test data is absent";
    OnEachBackend::SetUp();
  }

  static nlohmann::json cases(const std::string& name) {
    nlohmann::json all = nlohmann::json::parse(read_file(outside_data("formats/" + name)));
    EXPECT_FALSE(all.empty());
    return all;
  }

  /// By each route: along rows, in a reshard, and for a training format down columns.
  static void expect_stored(const nlohmann::json& vector, const Encoding& encoding, const Unpacked& expected) {
    SCOPED_TRACE(vector.at("name").get<std::string>());
    Rig rig(backend());
    std::vector<float> values;
    for (const uint32_t bits : hex_words(vector.at("input_bf16_hex"))) values.push_back(float_of(bits << 16));
    const Tensor wide = bf16_matrix(rig, values, vector.value("rows", 1));
    const Operand rowwise = quantized_rows(rig, wide, encoding);
    const Unpacked found = unpack(rig, rowwise);
    EXPECT_EQ(found.codes, expected.codes);
    EXPECT_EQ(found.block_scales, expected.block_scales);
    EXPECT_EQ(found.tensor_scale, expected.tensor_scale);

    float* amax = rig.zeros(1);
    backend().find_amax(wide, amax);
    const Conversion job{wide, amax, rig.arena.operand(encoding, wide.rows, wide.cols)};
    backend().plan_conversion({&job, 1})();
    EXPECT_TRUE(unpack(rig, job.target) == expected) << "in a reshard";
    if (encoding.weight_only()) return;

    EXPECT_EQ(rig.get(static_cast<uint8_t*>(rowwise.data), rowwise.bytes()),
              vector.at("packed").get<std::vector<uint8_t>>());
    constexpr int64_t kLines = 16;  // the rest are zeros
    std::vector<float> turned(wide.cols * kLines);
    for (int64_t i = 0; i < wide.elements(); ++i) turned[i % wide.cols * kLines + i / wide.cols] = values[i];
    const QuantizedOutput both = rig.arena.quantized_output(bf16_matrix(rig, turned, wide.cols), encoding, true);
    backend().quantize(both);
    Unpacked down = unpack(rig, both.columnwise);
    down.codes.resize(expected.codes.size());
    down.block_scales.resize(expected.block_scales.size());
    EXPECT_TRUE(down == expected) << "down columns";
  }
};

TEST_P(FourBitVectors, E2m1RoundsAsMlDtypesDoes) {
  std::istringstream lines(read_file(outside_data("formats/ml_dtypes_e2m1_round.csv")));
  int rows = 0;
  std::string line;
  for (std::getline(lines, line); std::getline(lines, line); ++rows) {
    const float value = float_of(std::stoul(line, nullptr, 16));
    const auto code = static_cast<uint8_t>(std::stoi(line.substr(line.find(',') + 1)));
    EXPECT_EQ(encode_e2m1(value), code) << line;
    EXPECT_EQ(bits_of(decode_e2m1(code)), bits_of(std::stof(line.substr(line.rfind(',') + 1)))) << line;
    if (std::abs(value) > 6) continue;
    Rig rig(backend());
    std::vector<float> block(kMxBlock, 6);  // which makes the scale 1
    block[0] = value;
    EXPECT_EQ(unpack(rig, quantized_rows(rig, {rig.put(block), Format::F32, 1, kMxBlock}, kMxfp4)).codes[0], code)
        << line;
  }
  EXPECT_GT(rows, 70);
}

// Model-Optimizer issue 2243: codes weren't made with the rounded scale that was stored.
TEST_P(FourBitVectors, Nvfp4IsModelOpts) {
  for (const nlohmann::json& vector : cases("modelopt_nvfp4.json")) {
    for (const Encoding& encoding : {kNvfp4, kNvfp4Weights}) {
      expect_stored(vector, encoding,
                    {nibbles_of(vector.at("packed"), 2), vector.at("block_scales"),
                     float_of(hex_words(vector.at("tensor_scale_f32_hex")).at(0))});
    }
  }
}

TEST_P(FourBitVectors, Mxfp4IsGfloatsUnderBothRules) {
  for (const nlohmann::json& vector : cases("gfloat_mxfp4.json")) {
    for (Encoding encoding : {kMxfp4, kMxfp4Weights}) {
      encoding.rule = vector.at("rule") == "floor" ? MxRule::RoundDown : MxRule::RoundUp;
      expect_stored(vector, encoding, {nibbles_of(vector.at("packed"), 2), {vector.at("scale").get<uint32_t>()}});
    }
  }
}

TEST_P(FourBitVectors, Int4IsThatOfQwensAndKimisCheckpoints) {
  for (const nlohmann::json& vector : cases("skyrl_int4.json")) {
    Encoding encoding = kInt4Weights;
    encoding.full_range = vector.at("q_min") == -8;
    expect_stored(vector, encoding,
                  {nibbles_of(hex_words(vector.at("packed_u32_hex")), 8), hex_words(vector.at("scales_bf16_hex"))});
  }
}

RLBITS_ON_EACH_BACKEND(FourBitVectors);

TEST(FourBitLayout, EveryCodeAndScaleHasAPlaceOfItsOwn) {
  for (const Recipe& recipe : four_bit_recipes()) {
    const ScaleSpec spec = recipe.weight.scales();
    for (const auto& [rows, cols] : {std::pair<int64_t, int64_t>{1, 16}, {131, 576}, {9, 1040}}) {
      std::set<int64_t> scales;
      std::set<int64_t> nibbles;
      for (int64_t col = 0; col < cols; ++col) nibbles.insert(nibble_index(interleaved(recipe.weight, cols), col));
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < cols; col += spec.block_cols)
          scales.insert(scale_index(spec, row, col, rows, cols));
      }
      EXPECT_EQ(std::ssize(nibbles), cols);
      EXPECT_EQ(*nibbles.rbegin(), cols - 1);
      EXPECT_EQ(std::ssize(scales), rows * spec.across(cols)) << recipe.name;
      EXPECT_LT(*scales.rbegin() * spec.scale_size(), block_scale_bytes(recipe.weight.scaling, rows, cols));
      EXPECT_EQ(scale_bytes(recipe.weight.scaling, rows, cols) % 16, 0);
    }
  }
  EXPECT_EQ(element_bytes(kNvfp4Weights), 4.5 / 8);
  EXPECT_EQ(element_bytes(kInt4Group128Weights), 4.125 / 8);
}

using FourBit = OnEachBackend;

// vLLM issue 47515: gate and up had scales of their own, and the merged matrix kept one.
TEST_P(FourBit, MergedPartsOfVeryDifferentSizesEachComeBack) {
  for (const Recipe& recipe : four_bit_recipes()) {
    Rig rig(backend());
    const Tensor wide = rig.random(Format::Bf16, 48, 576, 0.02F);
    backend().fill_random(wide.slice(16, 16), 7, 0, 0.2F);
    backend().fill_random(wide.slice(32, 16), 8, 0, 2);
    const std::vector<float> before = download(backend(), wide);
    const std::vector<float> after = widened_values(rig, quantized_rows(rig, wide, recipe.weight));
    for (size_t part = 0, size = before.size() / 3; part < 3; ++part) {
      const double error =
          relative_error(std::span(after).subspan(part * size, size), std::span(before).subspan(part * size, size));
      EXPECT_NEAR(-20 * std::log10(error), 19.5, 1.5) << recipe.name << ", part " << part;
    }
  }
}

// Model-Optimizer issues 1397 and 1633: a zero block's scale overflowed E4M3.
TEST_P(FourBit, AZeroBlockAmongSmallValuesGivesZeros) {
  for (const Recipe& recipe : four_bit_recipes()) {
    Rig rig(backend());
    const Tensor wide = rig.random(Format::Bf16, 16, 256, 1e-9F);
    backend().zero(wide.data, wide.first(1).bytes() / 2);
    const std::vector<float> values = widened_values(rig, quantized_rows(rig, wide, recipe.weight));
    EXPECT_EQ(std::ranges::count(std::span(values).first(128), 0.0F), 128) << recipe.name;
    EXPECT_LT(relative_error(values, download(backend(), wide)), 0.13) << recipe.name;
  }
}

TEST_P(FourBit, ANanOrAnInfinityIsNeverHidden) {
  for (const Recipe& recipe : four_bit_recipes()) {
    for (const float bad : {NAN, INFINITY}) {
      Rig rig(backend());
      std::vector<float> values(size_t{16} * 256, 1);
      values[37] = bad;
      const Operand weight = quantized_rows(rig, bf16_matrix(rig, values, 16), recipe.weight);
      EXPECT_FALSE(std::isfinite(widened_values(rig, weight)[37])) << recipe.name << ' ' << bad;
      const Operand input = quantized_rows(rig, rig.random(Format::Bf16, 1, 256), recipe.rollout_input);
      EXPECT_FALSE(std::isfinite(generation_product(rig, input, weight)[0])) << recipe.name << ' ' << bad;
    }
  }
}

// GemLite issue 39: with no tensor scale, small block scales rounded to zero.
TEST_P(FourBit, TinyWeightsGiveTheSameNvfp4CodesAndBlockScales) {
  for (const Encoding& encoding : {kNvfp4, kNvfp4Weights}) {
    Rig rig(backend());
    std::vector<float> values = download(backend(), rig.random(Format::Bf16, 16, 576));
    Unpacked expected = unpack(rig, quantized_rows(rig, bf16_matrix(rig, values, 16), encoding));
    for (float& value : values) value *= 0x1p-20F;
    expected.tensor_scale *= 0x1p-20F;
    EXPECT_TRUE(unpack(rig, quantized_rows(rig, bf16_matrix(rig, values, 16), encoding)) == expected);
  }
}

/// Positive scales, with a row for each: all of E4M3's, each UE8M0 at which no code's value leaves BF16's normal range,
/// and BF16 from 2^-94 to under 2^27, over which the decode GEMM widens INT4 exactly.
std::vector<uint16_t> scales_to_try(ScaleFormat format) {
  std::vector<uint16_t> scales;
  for (uint16_t i = 0; i < 256; ++i) {
    const int exponent = std::clamp<int>(i, 2, 251);
    if (format == ScaleFormat::E4m3) scales.push_back(i % 127);
    if (format == ScaleFormat::Ue8m0) scales.push_back(exponent);
    if (format == ScaleFormat::Bf16) scales.push_back(std::clamp(exponent, 127 - 94, 127 + 26) << 7 | i % 128);
  }
  return scales;
}

// vLLM issue 34577: a fast widening to BF16 flushed small block scales.
TEST_P(FourBit, EveryCodeUnderEveryScaleIsMultipliedExactly) {
  constexpr std::array<float, 8> kE2m1{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  constexpr int64_t kCols = 256;
  for (const Recipe& recipe : four_bit_recipes()) {
    if (!recipe.weight.weight_only()) continue;
    const ScaleSpec spec = recipe.weight.scales();
    const std::vector<uint16_t> tried = scales_to_try(spec.format);
    const int64_t rows = std::ssize(tried);
    std::vector<uint8_t> codes(rows * kCols / 2);
    std::vector<uint8_t> scales(scale_bytes(recipe.weight.scaling, rows, kCols));
    std::vector<float> identity(16 * kCols);
    std::vector<float> expected(16 * rows);
    for (int64_t i = 0; i < rows * kCols; ++i) {
      const int64_t row = i / kCols;
      const int64_t col = i % kCols;
      const int64_t code = col % 16;
      const int64_t nibble = row * kCols + nibble_index(true, col);
      codes[nibble / 2] |= code << (nibble % 2 * 4);
      std::memcpy(&scales[spec.scale_size() * scale_index(spec, row, col, rows, kCols)], &tried[row],
                  spec.scale_size());
      const float value = recipe.weight.format == Format::I4 ? static_cast<float>(code - 8)
                                                             : (code < 8 ? 1.0F : -1.0F) * kE2m1.at(code % 8);
      expected[code * rows + row] = decode_bf16(encode_bf16(value * decode_block_scale(spec.format, tried[row])));
      identity[code * kCols + code * 17] = 1;
    }
    Rig rig(backend());
    const Operand weight{rig.put(codes), rig.put(scales), recipe.weight, rows, kCols};
    const float one = 1;
    if (spec.second_level) backend().upload(tensor_scale_of(weight), &one, sizeof one);
    EXPECT_TRUE(generation_product(rig, by_rows(bf16_matrix(rig, identity, 16), {Format::Bf16}), weight) == expected)
        << recipe.name;
  }
}

// vLLM issue 37564: padding scales that nothing had written reached real rows.
TEST_P(FourBit, ABatchOfThreeIsRightInBuffersThatHeldNan) {
  for (const Recipe& recipe : four_bit_recipes()) {
    const auto run = [&](Backend& on, bool poisons) {
      Rig rig(on);
      const auto operand = [&](const Encoding& encoding, int64_t capacity, int64_t rows) {
        const QuantizedOutput all =
            rig.arena.quantized_output(rig.random(Format::Bf16, capacity, 336), encoding, false);
        const std::vector<uint8_t> nan(all.wide.bytes() + scale_bytes(encoding.scaling, capacity, 336), 0xff);
        if (poisons) on.upload(all.wide.slice(rows, 0).data, nan.data(), all.wide.first(capacity - rows).bytes());
        if (poisons && encoding.scaled()) {
          on.upload(all.rowwise.data, nan.data(), all.rowwise.bytes());
          on.upload(all.rowwise.scales, nan.data(), scale_bytes(encoding.scaling, capacity, 336));
        }
        on.quantize(first_rows(all, rows));
        return first_rows(all, rows).rowwise;
      };
      const Operand input = operand(recipe.rollout_input, 200, 3);
      return generation_product(rig, input, operand(recipe.weight, 48, 48));
    };
    EXPECT_LE(relative_error(run(backend(), true), run(cpu(), false)), 1e-3) << recipe.name;
  }
}

/// One token's outputs in FP64, and the sums of their products' magnitudes.
struct ExactOutputs {
  std::vector<float> input;
  std::vector<double> sums;
  std::vector<double> sizes;

  /// Does nothing where the token is as it was.
  void update(std::span<const float> token, const std::vector<float>& weights) {
    if (std::ranges::equal(token, input)) return;
    input.assign(token.begin(), token.end());
    sums.assign(weights.size() / token.size(), 0);
    sizes = sums;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double product = static_cast<double>(token[i % token.size()]) * weights[i];
      sums[i / token.size()] += product;
      sizes[i / token.size()] += std::abs(product);
    }
  }

  /// The largest error beyond one rounding to BF16, as a share of its output's size.
  [[nodiscard]] double excess(const float* found) const {
    double worst = 0;
    for (size_t i = 0; i < sums.size(); ++i) {
      const double error = (std::abs(found[i] - sums[i]) - 0x1p-8 * std::abs(sums[i])) / sizes[i];
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  }
};

// Optimum Quanto issue 333: outputs past column 128 were wrong at larger batches. The CPU has one path for all batches,
// so it tries only a few.
TEST_P(FourBit, BatchesUpTo300AreRightInEveryColumn) {
  constexpr int64_t kOutputs = 272;
  constexpr int64_t kInputs = 160;
  for (const Recipe& recipe : four_bit_recipes()) {
    Rig rig(backend());
    const Operand weight = quantized_rows(rig, rig.random(Format::Bf16, kOutputs, kInputs), recipe.weight);
    const std::vector<float> weights = widened_values(rig, weight);
    const Tensor tokens = rig.random(Format::Bf16, 300, kInputs);
    std::vector<ExactOutputs> exact(tokens.rows);
    for (int64_t batch = 1; batch <= tokens.rows; batch += GetParam() == "cpu" ? 299 : 1) {
      const Operand input = quantized_rows(rig, tokens.first(batch), recipe.rollout_input);
      const std::vector<float> inputs =
          input.quantized() ? widened_values(rig, input) : download(backend(), tokens.first(batch));
      const std::vector<float> found = generation_product(rig, input, weight);
      for (int64_t token = 0; token < batch; ++token) {
        exact[token].update(std::span(inputs).subspan(token * kInputs, kInputs), weights);
        ASSERT_LE(exact[token].excess(&found[token * kOutputs]), 0x1p-24)
            << recipe.name << ' ' << batch << ' ' << token;
      }
    }
  }
}

TEST_P(FourBit, WideningMatchesTheReferenceInEveryQuantisedRecipe) {
  for (const Recipe& recipe : recipes()) {
    if (!recipe.quantized()) continue;
    SCOPED_TRACE(recipe.name);
    for (const Format format : kStorageFormats) {
      expect_matches_reference(backend(), 0, [&](Rig& rig) {
        const Tensor wide = rig.random(format, 136, 336);
        const Tensor out = rig.poisoned(format, 136, 336);
        rig.backend.widen(quantized_rows(rig, wide, recipe.weight), out);
        rig.keep("out", out);
        EXPECT_LT(relative_error(rig.results["out"], download(rig.backend, wide)),
                  four_bit(recipe.weight.format) ? 0.13 : 0.04);
      });
    }
    EXPECT_NO_THROW(probe_fake_quantization(backend(), recipe, Format::Bf16));
  }
}

RLBITS_ON_EACH_BACKEND(FourBit);

}  // namespace
}  // namespace rlbits::tests

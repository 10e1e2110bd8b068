// The kernels that write MXFP8 tokens widened, against quantising and dequantising on the CPU.
#include "kernels/formats/widened_mx.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/formats/random.hpp"
#include "tests/kernels/rig.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

class WidenedMx : public testing::Test {
 protected:
  void SetUp() override {
    RLBITS_NEEDS_GPU();
    if (gpu()->execution(find_recipe("mxfp8")->weight, true) != Execution::Software)
      GTEST_SKIP() << "this GPU doesn't multiply MXFP8 in software";
  }

  static QuantizedOutput in_place(const Tensor& wide, const Recipe& recipe) {
    return {wide, by_rows(wide, widened_mx(recipe.rollout_input))};
  }

  static Operand narrow(Rig& rig, const Tensor& wide, const Recipe& recipe) {
    const QuantizedOutput output = rig.arena.quantized_output(wide, recipe.rollout_input, false);
    rig.backend.quantize(output);
    return output.rowwise;
  }

  /// The CPU's rounding of the GPU's tensor, in the order of widened tokens.
  static std::vector<float> expected_of(const Tensor& unrounded, const Recipe& recipe) {
    Rig rig(cpu());
    const Tensor wide = rig.arena.tensor(Format::Bf16, unrounded.rows, unrounded.cols);
    upload(cpu(), wide, download(*gpu(), unrounded));
    cpu().widen(narrow(rig, wide, recipe), wide);
    const std::vector<float> values = download(cpu(), wide);
    std::vector<float> permuted(values.size());
    constexpr std::array<size_t, 8> kPlaceOfPair{0, 4, 1, 5, 2, 6, 3, 7};
    for (size_t i = 0; i < values.size(); ++i)
      permuted[i / 16 * 16 + 2 * kPlaceOfPair.at(i % 16 / 2) + i % 2] = values[i];
    return permuted;
  }
};

TEST_F(WidenedMx, QuantisingAndTheNormRoundAsTheCpuDoes) {
  for (const char* name : {"mxfp8", "mxfp8-floor"}) {
    const Recipe& recipe = *find_recipe(name);
    for (const auto& [rows, cols] : {std::pair{1, 16}, {7, 592}, {5, 8976}}) {
      SCOPED_TRACE(testing::Message() << name << ' ' << rows << ' ' << cols);
      Rig rig(*gpu());
      std::vector<float> values(int64_t{rows} * cols);
      for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] =
            i / cols == 2 ? 0 : std::ldexp(random_bell(rows, i), -static_cast<int>(random_bits(cols, i / 5) % 20));
      const Tensor input = rig.arena.tensor(Format::Bf16, rows, cols);
      upload(*gpu(), input, values);

      AddNormArgs norm{.residual = input, .weight = rig.random(Format::Bf16, 1, cols), .epsilon = 1e-6F};
      const Tensor normalized = norm.out.wide = rig.poisoned(Format::Bf16, rows, cols);
      gpu()->synchronize();
      gpu()->add_norm(norm);
      norm.out = in_place(rig.poisoned(Format::Bf16, rows, cols), recipe);
      gpu()->add_norm(norm);
      EXPECT_TRUE(download(*gpu(), norm.out.wide) == expected_of(normalized, recipe));

      const std::vector<float> expected = expected_of(input, recipe);
      gpu()->quantize(in_place(input, recipe));
      EXPECT_TRUE(download(*gpu(), input) == expected);
    }
  }
}

TEST_F(WidenedMx, AMatmulTakesThemAndItsSwigluWritesThem) {
  const Recipe& recipe = *find_recipe("mxfp8-floor");
  // The GEMM rounds all but the last, whose rows end in half a block. It has too few steps to be split.
  for (const auto& [tokens, outputs] : {std::pair{3, 1216}, {47, 17856}, {150, 9152}, {601, 2112}, {21, 1184}}) {
    SCOPED_TRACE(testing::Message() << tokens << ' ' << outputs);
    constexpr int64_t kInputs = 112;
    Rig rig(*gpu());
    const Tensor input = rig.random(Format::Bf16, tokens, kInputs);
    MatmulArgs args{.a = narrow(rig, input, recipe),
                    .b = narrow(rig, rig.random(Format::Bf16, outputs, kInputs), recipe),
                    .out = rig.poisoned(Format::Bf16, tokens, outputs),
                    .generation = true,
                    .activated = {rig.poisoned(Format::Bf16, tokens, outputs / 2)}};
    gpu()->synchronize();
    gpu()->matmul(args);
    const std::vector<float> expected = expected_of(args.activated.wide, recipe);

    gpu()->quantize(in_place(input, recipe));
    args.a = in_place(input, recipe).rowwise;
    args.activated = in_place(rig.poisoned(Format::Bf16, tokens, outputs / 2), recipe);
    EXPECT_EQ(gpu()->matmul(args).precision, recipe.name);
    EXPECT_TRUE(download(*gpu(), args.activated.wide) == expected);
  }
}

}  // namespace
}  // namespace rlbits::tests

// Each of the experts' GPU kernels by itself, and the reshard of many experts, against the CPU reference.
#include <vector>

#include "kernels/experts/kernels.hpp"
#include "kernels/experts/probe.hpp"
#include "kernels/experts/weights.hpp"
#include "tests/kernels/rig.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

/// On Hopper no recipe with a speed verdict for dense layers may fall to the emulation.
void expect_probe_passes(const Recipe& recipe, const ExpertProbeShape& shape) {
  SCOPED_TRACE(testing::Message() << recipe.name << ' ' << shape.tokens << ' ' << shape.inputs << ' ' << shape.outputs);
  const bool tuned = gpu()->info().facts.at("compute_capability") == "9.0" && recipe.storage != Format::F32;
  EXPECT_EQ(probe_experts(*gpu(), recipe, shape),
            tuned ? gpu()->execution(recipe.weight, !shape.trains) : Execution::Emulated);
}

TEST(GroupedGemm, GenerationMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    // Each width of the decode GEMM's tile, with experts that outgrow it and others that get nothing; sums of more
    // steps than a ring has stages; short and tall tiles of weights, whose last is partly empty; and then a prefill.
    for (const ExpertProbeShape& shape : {ExpertProbeShape{1, 3, 70, 32, 64},
                                          {57, 2, 11, 1568, 192},
                                          {130, 3, 9, 416, 320},
                                          {90, 8, 200, 128, 272},
                                          {400, 2, 5, 416, 320}})
      expect_probe_passes(recipe, shape);
  }
}

TEST(GroupedGemm, TrainingMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    if (!recipe.trains) continue;
    // Tiles end early along every axis, and sums take from one step to more than a turn of the ring. The last has more
    // tiles than a card has multiprocessors, and experts that get nothing.
    for (const ExpertProbeShape& shape :
         {ExpertProbeShape{5, 1, 2, 16, 48, true}, {900, 2, 2, 848, 144, true}, {24, 8, 120, 272, 144, true}})
      expect_probe_passes(recipe, shape);
  }
}

TEST(GroupedGemm, AReshardOfManyExpertsGivesTheReferencesBytes) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    for (const int64_t rows : {192, 136}) {  // only the first leaves no gap between experts
      const auto reshard = [&](Backend& backend) {
        constexpr int kCount = 5;
        Rig rig(backend);
        const Tensor all = rig.random(recipe.storage, kCount, round_up(rows * 160, kParameterChunk));
        const ExpertOperands targets = expert_operands(rig.arena, recipe.weight, rows, 160, kCount);
        float* amax = rig.zeros(kCount);
        std::vector<Conversion> table;
        for (int e = 0; e < kCount; ++e) {
          table.push_back({{all.slice(e, 1).data, all.format, rows, 160}, amax + e, targets[e]});
          backend.find_amax(table.back().source, amax + e);
        }
        const Launch convert = backend.plan_conversion(table);
        convert();
        std::vector<std::vector<uint8_t>> bytes(kCount);
        for (int e = 0; e < kCount; ++e) bytes[e] = stored_bytes(backend, targets[e]);
        return bytes;
      };
      EXPECT_TRUE(reshard(*gpu()) == reshard(cpu())) << recipe.name << ' ' << rows;
    }
  }
}

TEST(GroupedGemm, TheStartUpProbePassesEveryRecipe) {
  RLBITS_NEEDS_GPU();
  for (const Recipe& recipe : recipes()) {
    EXPECT_NO_THROW(probe_experts(*gpu(), recipe, false)) << recipe.name;
    EXPECT_NO_THROW(probe_experts(*gpu(), recipe, recipe.trains)) << recipe.name;
  }
}

}  // namespace
}  // namespace rlbits::tests

// RoPE, attention over packed sequences, and attention over the paged cache.
#include <numeric>

#include "kernels/formats/widened_mx.hpp"
#include "tests/kernels/rig.hpp"

namespace rlbits::tests {
using namespace kernels;
namespace {

constexpr std::array kHeadShapes{HeadShape{6, 1, 128}, HeadShape{9, 3, 64}, HeadShape{2, 2, 24}, HeadShape{20, 2, 80}};

/// Shapes with an even number of heads get a bias, and those with a long head get norms.
Rotary random_rotary(Rig& rig, Format format, const HeadShape& shape, int positions) {
  Rotary rotary{shape, rig.random(Format::F32, positions, shape.dim, 0.7F), {}, {}, {}, 1e-6F};
  if (shape.heads % 2 == 0) rotary.bias = rig.random(format, 1, shape.qkv_width());
  if (shape.dim >= 64) {
    rotary.query_norm = rig.random(format, 1, shape.dim, 0.2F, 1);
    rotary.key_norm = rig.random(format, 1, shape.dim, 0.2F, 1);
  }
  return rotary;
}

KvCache random_cache(Rig& rig, Format format, const HeadShape& shape, int64_t slots) {
  const auto half = [&] {
    if (format != Format::E4m3) return rig.random(format, slots, shape.kv_heads * shape.dim);
    const Tensor tensor = rig.arena.tensor(format, slots, shape.kv_heads * shape.dim);
    upload(rig.backend, tensor, download(rig.backend, rig.random(Format::F32, tensor.rows, tensor.cols)));
    return tensor;
  };
  return {half(), half()};
}

/// Calls `check(activations' format, cache's format, shape)` for each combination that the GPU has.
template <typename Check>
void for_each_cache(const Check& check) {
  for (const Format cached : {Format::F32, Format::Bf16, Format::F16, Format::E4m3}) {
    for (const HeadShape& shape : kHeadShapes) {
      if (cached == Format::E4m3 && shape.dim % 16 != 0) continue;
      SCOPED_TRACE(testing::Message() << "dim " << shape.dim << ", bytes " << bytes_of(cached));
      check(cached == Format::E4m3 ? Format::Bf16 : cached, cached, shape);
    }
  }
}

void rope_case(Rig& rig, Format format, Format cached, const HeadShape& shape) {
  constexpr int kRows = 811;
  std::vector<int32_t> positions(kRows);
  std::vector<int32_t> slots(kRows);
  for (int i = 0; i < kRows; ++i) {
    positions[i] = i * 7 % 50;
    slots[i] = i % 9 == 0 ? -1 : kRows - i;
  }
  const Rotary rotary = random_rotary(rig, format, shape, 50);
  const Tensor qkv = rig.random(format, kRows, shape.qkv_width());
  const Tensor out = rig.poisoned(format, kRows, shape.qkv_width());
  const KvCache cache = random_cache(rig, cached, shape, 13 * kPageTokens);
  rig.backend.rope({{qkv, rig.random(Format::F32, 1, kRows, 0.1F, 1).as<float>()},
                    rotary,
                    rig.put(positions),
                    out,
                    cache,
                    rig.put(slots)});
  rig.keep("out", out);
  rig.keep("keys", cache.keys);
  rig.keep("values", cache.values);

  const RopeBackwardArgs backward{
      qkv,
      rotary,
      rig.put(positions),
      rig.arena.quantized_output(rig.random(format, kRows, shape.qkv_width()), {Format::E5m2, Scaling::Tensor}, false),
      rig.zeros(shape.qkv_width()),
      rig.zeros(shape.dim),
      rig.zeros(shape.dim)};
  rig.backend.rope_backward(backward);
  rig.keep("gradient", backward.gradient.wide);
  rig.keep("gradient_scale", static_cast<float*>(backward.gradient.rowwise.scales), 1);
  rig.keep("bias_gradient", backward.bias_gradient, shape.qkv_width());
  rig.keep("query_norm_gradient", backward.query_norm_gradient, shape.dim);
  rig.keep("key_norm_gradient", backward.key_norm_gradient, shape.dim);
}

TEST(Rope, GpuMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  for_each_cache([](Format format, Format cached, const HeadShape& shape) {
    expect_matches_reference(*gpu(), tolerance_of(format), [&](Rig& rig) { rope_case(rig, format, cached, shape); });
  });
}

void attention_case(Rig& rig, Format format, bool tf32, const HeadShape& shape, const std::vector<int32_t>& lengths) {
  std::vector<int32_t> starts(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  const int64_t rows = starts.back() + 5;
  const AttentionArgs forward{rig.random(format, rows, shape.qkv_width()),
                              shape,
                              {starts, rig.put(starts)},
                              rig.poisoned(format, rows, shape.heads * shape.dim),
                              rig.zeros(rows * shape.heads),
                              tf32,
                              true};
  const AttentionBackwardArgs backward{forward, rig.random(format, rows, shape.heads * shape.dim),
                                       rig.poisoned(format, rows, shape.qkv_width())};
  rig.backend.attention(forward);
  rig.backend.attention_backward(backward);
  rig.keep("out", forward.out);
  rig.keep("gradient", backward.qkv_gradient);
}

const std::array<std::vector<int32_t>, 2> kPackings{{{1, 300, 64, 17, 65}, {75, 75, 75}}};

TEST(Attention, OurKernelsMatchTheReference) {
  RLBITS_NEEDS_GPU();
  const std::unique_ptr<Backend> backend = open_cuda({.use_cudnn = false});
  for (const HeadShape& shape : kHeadShapes) {
    SCOPED_TRACE(shape.dim);
    expect_matches_reference(*backend, 1e-5,
                             [&](Rig& rig) { attention_case(rig, Format::F32, false, shape, kPackings[0]); });
    expect_matches_reference(*backend, 5e-4,
                             [&](Rig& rig) { attention_case(rig, Format::F32, true, shape, kPackings[0]); });
    expect_matches_reference(*backend, 4e-3,
                             [&](Rig& rig) { attention_case(rig, Format::Bf16, false, shape, kPackings[1]); });
    expect_matches_reference(*backend, 1e-3,
                             [&](Rig& rig) { attention_case(rig, Format::F16, false, shape, kPackings[1]); });
  }
}

TEST(Attention, CudnnMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  if (!gpu()->info().facts.contains("cudnn")) GTEST_SKIP() << "built without cuDNN";
  for (const HeadShape& shape : std::span(kHeadShapes).first(3)) {
    for (const std::vector<int32_t>& lengths : kPackings) {
      SCOPED_TRACE(testing::Message() << shape.dim << ' ' << lengths.size());
      // It also rounds the softmax's weights and their gradient to BF16.
      expect_matches_reference(*gpu(), 6e-3,
                               [&](Rig& rig) { attention_case(rig, Format::Bf16, false, shape, lengths); });
    }
  }
  expect_matches_reference(*gpu(), 1e-3,
                           [](Rig& rig) { attention_case(rig, Format::F16, false, kHeadShapes[0], kPackings[1]); });
  EXPECT_EQ(gpu()->info().facts.at("bf16_attention"), "cuDNN");
}

/// Rows cycle through edges of tiles and pages, and every fifth is finished.
DecodeAttentionArgs decode_case(Rig& rig, Format format, Format cached, const HeadShape& shape, int rows,
                                int longest_prefix) {
  constexpr int kOwnPages = 3;
  const int prefix_pages = static_cast<int>(ceil_div(longest_prefix, kPageTokens));
  std::vector<int32_t> prefixes;
  std::vector<int32_t> generated;
  std::vector<int32_t> limits;
  std::vector<int32_t> pages(static_cast<size_t>(rows) * (prefix_pages + kOwnPages));
  for (int row = 0; row < rows; ++row) {
    prefixes.push_back(std::array{longest_prefix, 0, 64, 17}[row % 4]);
    generated.push_back(std::array{130, 0, 63, 64, 15, 16, 1}[row % 7]);
    limits.push_back(generated.back() + (row % 5 == 4 ? 0 : 1));
    const auto table = pages.begin() + static_cast<int64_t>(row) * (prefix_pages + kOwnPages);
    const int64_t used = ceil_div(prefixes.back(), kPageTokens);
    std::iota(table, table + used, 0);
    std::iota(table + used, table + used + kOwnPages, prefix_pages + (rows - 1 - row) * kOwnPages);
  }
  const int64_t slots = static_cast<int64_t>(prefix_pages + rows * kOwnPages) * kPageTokens;
  const DecodeAttentionArgs args{
      {rig.random(format, rows, shape.qkv_width()), rig.random(Format::F32, 1, rows, 0.1F, 1).as<float>()},
      random_rotary(rig, format, shape, longest_prefix + 200),
      random_cache(rig, cached, shape, slots),
      {rig.put(prefixes), rig.put(limits), rig.put(generated), rig.put(pages), prefix_pages + kOwnPages},
      rig.poisoned(format, rows, shape.heads * shape.dim)};
  rig.backend.synchronize();
  rig.backend.decode_attention(args);
  rig.keep("out", args.out);
  rig.keep("keys", args.cache.keys);
  rig.keep("values", args.cache.values);
  return args;
}

TEST(DecodeAttention, QuantisesAsAPassOfItsOwnWould) {
  RLBITS_NEEDS_GPU();
  for (const char* name : {"fp8-block", "fp8", "mxfp8"}) {
    for (const auto& [dim, rows] : {std::pair{128, 7}, {128, 101}, {64, 7}}) {
      Rig rig(*gpu());
      DecodeAttentionArgs args = decode_case(rig, Format::Bf16, Format::Bf16, {6, 2, dim}, rows, 700);
      const QuantizedOutput apart = rig.arena.quantized_output(args.out, find_recipe(name)->rollout_input, false);
      gpu()->quantize(apart);
      args.out = rig.poisoned(Format::Bf16, rows, args.out.cols);
      args.rowwise = rig.arena.operand(apart.rowwise.encoding, rows, args.out.cols);
      gpu()->synchronize();
      gpu()->decode_attention(args);
      EXPECT_TRUE(stored_bytes(*gpu(), args.rowwise) == stored_bytes(*gpu(), apart.rowwise)) << name << dim << rows;
    }
  }
}

TEST(DecodeAttention, WritesWidenedMxTokensAsAPassOfItsOwnWould) {
  RLBITS_NEEDS_GPU();
  const Encoding widened = widened_mx(find_recipe("mxfp8")->rollout_input);
  for (const auto& [dim, rows] : {std::pair{128, 7}, {128, 101}, {64, 7}}) {
    Rig rig(*gpu());
    DecodeAttentionArgs args = decode_case(rig, Format::Bf16, Format::Bf16, {6, 2, dim}, rows, 700);
    gpu()->quantize({args.out, by_rows(args.out, widened)});
    const std::vector<float> expected = download(*gpu(), args.out);
    args.out = rig.poisoned(Format::Bf16, rows, args.out.cols);
    args.rowwise = by_rows(args.out, widened);
    gpu()->synchronize();
    gpu()->decode_attention(args);
    EXPECT_TRUE(download(*gpu(), args.out) == expected) << dim << ' ' << rows;
  }
}

TEST(DecodeAttention, GpuMatchesTheReference) {
  RLBITS_NEEDS_GPU();
  for_each_cache([](Format format, Format cached, const HeadShape& shape) {
    // One row's parts are merged in two stages, and a few rows share out the blocks. Of many, most shapes' tasks get
    // one each.
    for (const auto& [rows, prefix] : {std::pair{1, 5003}, {7, 1201}, {51, 700}, {101, 150}}) {
      SCOPED_TRACE(rows);
      expect_matches_reference(*gpu(), tolerance_of(format),
                               [&, r = rows, p = prefix](Rig& rig) { decode_case(rig, format, cached, shape, r, p); });
    }
  });
}

TEST(DecodeAttention, GpuMatchesTheReferenceForManyRows) {
  RLBITS_NEEDS_GPU();
  // Blocks are dealt out to nearly as many rows, and then not. The last case has the heads of Qwen3-30B-A3B.
  for (const auto& [shape, rows, prefix] :
       {std::tuple{kHeadShapes[0], 130, 500}, {kHeadShapes[0], 140, 500}, {{32, 4, 128}, 61, 1000}}) {
    SCOPED_TRACE(rows);
    expect_matches_reference(*gpu(), tolerance_of(Format::Bf16), [&, s = shape, r = rows, p = prefix](Rig& rig) {
      decode_case(rig, Format::Bf16, Format::Bf16, s, r, p);
    });
  }
}

}  // namespace
}  // namespace rlbits::tests

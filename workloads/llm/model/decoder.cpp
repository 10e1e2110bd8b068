#include "workloads/llm/model/decoder.hpp"

#include "kernels/experts/kernels.hpp"
#include "kernels/formats/widened_mx.hpp"
#include "workloads/llm/model/expert_dispatch.hpp"
#include "workloads/llm/model/rope_table.hpp"

namespace rlbits::workloads {

using kernels::Product;
using kernels::QuantizedOutput;
using kernels::Tensor;

Decoder::Decoder(kernels::Backend& backend, const Weights& weights, int64_t positions)
    : backend_(backend), weights_(weights), arena_(backend), experts_(backend, weights) {
  const ModelShape& shape = weights.layout->shape;
  heads_ = {static_cast<int>(shape.heads), static_cast<int>(shape.kv_heads), static_cast<int>(shape.head_dim)};
  rope_table_ = arena_.tensor(kernels::Format::F32, positions, shape.head_dim);
  kernels::upload(backend, rope_table_, rope_table(shape, positions));
}

Product Decoder::linear(const Pass& pass, std::string_view site, const QuantizedOutput& input, int weight,
                        const Tensor& out, const QuantizedOutput& activated, bool keeps_out) const {
  return pass.log.run(backend_, site, pass.name,
                      {.a = input.rowwise,
                       .b = weights_[weight].rowwise,
                       .out = out,
                       .fast_accumulation = true,
                       .generation = weights_.generates,
                       .activated = activated,
                       .keeps_out = keeps_out});
}

LayerActivations Decoder::fitted(const Pass& pass, const LayerActivations& buffers, int layer) const {
  const int64_t rows = pass.update.rows;
  const LayerIndex& w = weights_.layout->layers[layer];
  LayerActivations a = buffers.first(rows);
  const auto input_of = [&](int weight, const QuantizedOutput& buffer) {
    QuantizedOutput input = weights_.operands_for(weight, buffer);
    const kernels::Encoding encoding = input.rowwise.encoding;
    if (encoding.scales().microscaled() &&
        backend_.execution(encoding, weights_.generates) == kernels::Execution::Software) {
      input.rowwise = by_rows(input.wide, kernels::widened_mx(encoding));
    }
    return input;
  };
  a.attention_input = input_of(w.qkv, a.attention_input);
  a.attended = input_of(w.attention_out, a.attended);
  if (w.sparse()) {
    const ExpertDispatch* dispatch = pass.routes.dispatch;
    a.experts = a.experts.fitted(weights_, w.experts, rows, dispatch != nullptr ? dispatch->rows() : rows);
    a.mlp_input = {a.experts.input};
    return a;
  }
  a.mlp_input = input_of(w.gate_up, a.mlp_input);
  a.activated = input_of(w.down, a.activated);
  return a;
}

// Each addition to the residual stream is left to the norm that follows it.
Product Decoder::run_layer(const Pass& pass, int layer, const Tensor& residual, const Product& update,
                           const LayerActivations& a, bool only_fills) const {
  const LayerIndex& w = weights_.layout->layers[layer];
  backend_.add_norm({.residual = residual,
                     .update = update,
                     .sum = a.input,
                     .weight = weights_.wide(w.attention_norm),
                     .epsilon = epsilon(),
                     .out = a.attention_input});
  pass.attend(layer, linear(pass, "qkv", a.attention_input, w.qkv, a.qkv), a);
  const Product attended = all_reduced(linear(pass, "attention_out", a.attended, w.attention_out, pass.update));
  backend_.add_norm({.residual = a.input,
                     .update = attended,
                     .sum = a.mid_residual,
                     .weight = weights_.wide(w.mlp_norm),
                     .epsilon = epsilon(),
                     .out = a.mlp_input});
  if (w.sparse()) {
    experts_.forward(pass, w.experts, a.experts, a.saved, only_fills ? Tensor{} : pass.update);
    return only_fills ? Product{} : all_reduced({pass.update});
  }
  linear(pass, "gate_up", a.mlp_input, w.gate_up, a.gate_up, a.activated, a.saved);
  return only_fills ? Product{} : all_reduced(linear(pass, "down", a.activated, w.down, pass.update));
}

Tensor Decoder::run(const Pass& pass, const Activations& activations) const {
  const Layout& layout = *weights_.layout;
  const int64_t rows = pass.update.rows;
  Tensor residual = activations.layers[0].input.first(rows);
  Product update;
  backend_.gather_rows({weights_.wide(layout.embedding), pass.tokens, residual});
  scale_embedding(residual);
  for (int layer = 0; layer < std::ssize(activations.layers); ++layer) {
    if (weights_.fetch) weights_.fetch(layer, layer + 1);
    const LayerActivations a = fitted(pass, activations.layers[layer], layer);
    update = run_layer(pass, layer, residual, update, a);
    residual = a.mid_residual;
  }
  const Tensor output = activations.output.first(rows);
  backend_.add_norm({.residual = residual,
                     .update = update,
                     .sum = activations.final_input.first(rows),
                     .weight = weights_.wide(layout.final_norm),
                     .epsilon = epsilon(),
                     .out = {output}});
  return output;
}

Decoder::Attend Decoder::attend_packed(const PackedTokens& batch, std::span<const kernels::KvCache> cache) const {
  return [this, &batch, cache](int layer, const Product& qkv, const LayerActivations& a) {
    backend_.rope({.qkv = normalized(layer, qkv, a),
                   .rotary = rotary(layer),
                   .positions = batch.positions,
                   .out = a.rotated,
                   .cache = cache.empty() ? kernels::KvCache{} : cache[layer],
                   .slots = batch.slots});
    backend_.attention(attention(batch, a));
    backend_.quantize(a.attended);
  };
}

Tensor Decoder::forward(const PackedTokens& batch, const Activations& activations,
                        std::span<const kernels::KvCache> cache, MatmulLog& log) const {
  return run({{"forward", log, batch.tokens, {}, batch.routes},
              attend_packed(batch, cache),
              activations.update.first(batch.rows)},
             activations);
}

LayerActivations Decoder::saved_or_recomputed(const PackedTokens& batch, const Activations& saved, int layer,
                                              MatmulLog& log) const {
  if (weights_.fetch) weights_.fetch(layer, layer - 1);
  const Attend attend = attend_packed(batch, {});
  const Pass pass{
      {"recompute", log, batch.tokens, {}, batch.routes.uncounted()}, attend, saved.update.first(batch.rows)};
  if (!saved.recomputes || layer + 1 == std::ssize(saved.layers)) return fitted(pass, saved.layers[layer], layer);
  LayerActivations a = fitted(pass, saved.layers.back(), layer);
  a.input = saved.layers[layer].input.first(batch.rows);
  run_layer(pass, layer, a.input, {}, a, true);
  return a;
}

Tensor Decoder::decode(const int32_t* tokens, int64_t rows, const kernels::DecodeRows& state,
                       const Activations& activations, std::span<const kernels::KvCache> cache, MatmulLog& log,
                       const RouteOptions& routes) const {
  const Attend attend = [&](int layer, const Product& qkv, const LayerActivations& a) {
    backend_.decode_attention({.qkv = normalized(layer, qkv, a),
                               .rotary = rotary(layer),
                               .cache = cache[layer],
                               .rows = state,
                               .out = a.attended.wide,
                               .rowwise = a.attended.rowwise});
  };
  return run({{"forward", log, tokens, state, routes}, attend, activations.update.first(rows)}, activations);
}

void Decoder::autotune_decode(const int32_t* tokens, int64_t rows, const kernels::DecodeRows& state,
                              Activations activations, std::span<const kernels::KvCache> cache) const {
  constexpr size_t kLayers = 6;     // enough that their weights don't stay in L2
  if (weights_.all_reduce) return;  // ranks that tuned for longer would wait for the others for ever
  activations.layers.resize(std::min(kLayers, activations.layers.size()));
  MatmulLog ignored;
  backend_.autotune([&] { decode(tokens, rows, state, activations, cache, ignored); });
}

void Decoder::logits(const Tensor& hidden, const Tensor& out, MatmulLog& log) const {
  const kernels::Operand& head = weights_[weights_.layout->head].rowwise;
  log.run(backend_, "head", "forward",
          {.a = kernels::by_rows(hidden, head.encoding), .b = head, .out = out, .generation = weights_.generates});
}

float Decoder::epsilon() const {
  const ModelShape& shape = weights_.layout->shape;
  return static_cast<float>(shape.norm_epsilon / (shape.multipliers.residual * shape.multipliers.residual));
}

void Decoder::scale_embedding(const Tensor& rows) const {
  const Multipliers& by = weights_.layout->shape.multipliers;
  if (by.embedding != by.residual) backend_.experts().scale({rows, static_cast<float>(by.embedding / by.residual)});
}

std::optional<kernels::ProjectionNorm> Decoder::projection_norm(int layer) const {
  const ModelShape& shape = weights_.layout->shape;
  if (!shape.whole_qk_norm()) return std::nullopt;
  const LayerIndex& w = weights_.layout->layers[layer];
  return kernels::ProjectionNorm{weights_.wide(w.query_norm), weights_.wide(w.key_norm),
                                 static_cast<float>(shape.norm_epsilon), static_cast<float>(shape.clip_qkv)};
}

Product Decoder::normalized(int layer, const Product& qkv, const LayerActivations& a) const {
  const std::optional<kernels::ProjectionNorm> norm = projection_norm(layer);
  if (!norm) return qkv;
  backend_.experts().projection_norm({qkv, *norm, a.rotated});
  return {a.rotated};
}

kernels::Rotary Decoder::rotary(int layer) const {
  const LayerIndex& w = weights_.layout->layers[layer];
  const bool by_head = !weights_.layout->shape.whole_qk_norm();
  return {.shape = heads_,
          .table = rope_table_,
          .bias = weights_.wide(w.qkv_bias),
          .query_norm = weights_.wide(by_head ? w.query_norm : kAbsent),
          .key_norm = weights_.wide(by_head ? w.key_norm : kAbsent),
          .epsilon = static_cast<float>(weights_.layout->shape.norm_epsilon)};
}

kernels::AttentionArgs Decoder::attention(const PackedTokens& batch, const LayerActivations& a) const {
  const bool tf32 = weights_.recipe->weight.format == kernels::Format::Tf32;
  return {.qkv = a.rotated,
          .shape = heads_,
          .packing = batch.packing,
          .out = a.attended.wide,
          .softmax_stats = a.softmax_stats,
          .tf32 = tf32,
          .trains = !weights_.generates};
}

}  // namespace rlbits::workloads

#include "workloads/llm/model/policy.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/collectives/heartbeat.hpp"
#include "workloads/llm/seeds.hpp"

namespace rlbits::workloads {

using kernels::Format;
using kernels::Tensor;

namespace {

/// Random attention averages its context, and in a wide model that average soon outweighs the token itself. All the
/// samples of a prompt would then choose the same experts, and a decode step would read too few. So beside experts,
/// attention's output starts small: its gain grows with the width, and this takes that growth away and a little more.
float initial_deviation(const ModelShape& shape, const Parameter& parameter) {
  constexpr float kHarmlessWidth = 128;
  if (!shape.moe || parameter.site != "attention_out") return kInitialDeviation;
  return kInitialDeviation * std::min(1.0F, std::pow(kHarmlessWidth / static_cast<float>(shape.hidden), 1.5F));
}

}  // namespace

void load_part(kernels::Backend& backend, const Job& job, const Parameter& parameter, const Parameter::Part& part,
               int64_t offset, const Tensor& out) {
  kernels::note_progress();
  if (job.checkpoint.empty()) {
    const bool norm = parameter.kind == Parameter::Kind::Norm;
    backend.fill_random(out, seed_for(job.settings.seed, Stream::Weights, offset), norm ? 1 : 0,
                        norm ? 0 : initial_deviation(job.model.shape, parameter));
  } else {
    kernels::upload(backend, out, read_tensor(job.checkpoint.at(parameter.tensor_name(part, parameter.expert))));
  }
}

Policy::Policy(kernels::Backend& backend, const Job& job, Use use, Ranks& ranks)
    : backend_(backend),
      ranks_(ranks),
      arena_(backend),
      layout_(job.model.shape, job.settings),
      sharding_(layout_, ranks.layout().trainers(), ranks.layout().trainer_expert_parallel()),
      working_(arena_.tensor(kernels::find_recipe(job.settings.train)->storage, sharding_.shard_elements, 1)),
      master_(use == Use::Trained && working_.format != Format::F32
                  ? arena_.tensor(Format::F32, sharding_.shard_elements, 1)
                  : working_),
      amax_(backend, std::ssize(layout_.parameters)) {
  std::vector<kernels::Conversion> to_working;
  for (int i = 0; i < std::ssize(layout_.parameters); ++i) {
    load(job, i);
    if (held(i).count > 0)
      to_working.push_back({chunks(master_, i), nullptr, by_rows(chunks(working_, i), {working_.format})});
  }
  if (master_.data != working_.data && !to_working.empty()) backend.plan_conversion(to_working)();
  find_amax();
}

Policy::Policy(kernels::Backend& backend, const Policy& source)
    : backend_(backend),
      ranks_(source.ranks_),
      arena_(backend),
      layout_(source.layout_),
      sharding_(source.sharding_),
      working_(arena_.tensor(source.working_.format, sharding_.shard_elements, 1)),
      master_(working_),
      amax_(backend, source.amax_.to_vector()) {
  backend.copy(working_.data, source.working_.data, working_.bytes());
}

kernels::ProcessGroup& Policy::group(const Sharding::Unit& unit) const {
  return ranks_.comm().group(static_cast<int>(unit.holders.first), static_cast<int>(unit.holders.count));
}

IndexRange Policy::experts() const {
  const int64_t groups = ranks_.layout().trainer_expert_parallel();
  const int64_t experts = layout_.shape.moe ? layout_.shape.moe->experts : 0;
  return even_part(experts, groups, ranks_.rank() * groups / sharding_.ranks);
}

Tensor Policy::part(const Tensor& flat, int index) const {
  if (index == kAbsent) return {};
  const Parameter& parameter = layout_.parameters[index];
  const Sharding::Unit& own = unit(index);
  const int64_t offset = parameter.offset - own.offset + (own.gathered() ? own.in_window : own.in_shard);
  return {flat.slice(offset, 0).data, flat.format, parameter.rows, parameter.cols};
}

IndexRange Policy::held(int index) const {
  const Parameter& parameter = layout_.parameters[index];
  const int64_t padded = kernels::round_up(parameter.elements(), kernels::kParameterChunk);
  const Sharding::ShardRange own = sharding_.holding(index, {parameter.offset, padded}, ranks_.rank());
  return {own.in_shard, own.flat.count};
}

Tensor Policy::chunks(const Tensor& shard, int index) const {
  const IndexRange own = held(index);
  return {shard.slice(own.first, 0).data, shard.format, own.count / kernels::kParameterChunk, kernels::kParameterChunk};
}

void Policy::find_amax() {
  for (int i = 0; i < std::ssize(layout_.parameters); ++i) {
    if (layout_.parameters[i].kind != Parameter::Kind::Linear || held(i).count == 0) continue;
    backend_.find_amax(chunks(working_, i), amax_.data() + i);
  }
  agree_on_amax();
}

void Policy::agree_on_amax() {
  if (sharded()) ranks_.trainers()->all_reduce({amax_.data(), amax_.size()}, kernels::ReduceOp::Max);
}

void Policy::load(const Job& job, int index) {
  const Parameter& parameter = layout_.parameters[index];
  int64_t offset = parameter.offset;
  for (const Parameter::Part& piece : parameter.parts) {
    const IndexRange flat{offset, parameter.elements(piece)};
    offset = flat.end();
    const Sharding::ShardRange own = sharding_.holding(index, flat, ranks_.rank());
    if (own.flat.count == 0) continue;
    const Tensor kept = master_.slice(own.in_shard, own.flat.count);
    kernels::Arena passing(backend_);
    const Tensor out = own.flat.count == flat.count ? kept : passing.tensor(kept.format, flat.count, 1);
    load_part(backend_, job, parameter, piece, flat.first, out);
    if (out.data != kept.data) backend_.copy(kept.data, out.slice(own.flat.first - flat.first, 0).data, kept.bytes());
  }
}

}  // namespace rlbits::workloads

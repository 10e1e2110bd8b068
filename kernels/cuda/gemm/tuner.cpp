#include "kernels/cuda/gemm/tuner.hpp"

#include <fmt/format.h>

#include <limits>
#include <numeric>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/gemm/persistent/persistent_gemm.hpp"

namespace rlbits::kernels::cuda {
namespace {

/// Changes whenever a stored choice would mean something else.
constexpr int kTuningVersion = 5;
/// Follows the name of a stored choice that `retune` made.
constexpr const char* kInAStep = ",step";

double device_seconds(cudaStream_t stream, const Launch& work) {
  std::array<Handle<cudaEvent_t, cudaEventDestroy>, 2> events;
  for (auto& event : events) {
    cudaEvent_t created = nullptr;
    check(cudaEventCreate(&created), "making a timer");
    event.reset(created);
  }
  check(cudaEventRecord(events[0].get(), stream), "starting a timer");
  work();
  check(cudaEventRecord(events[1].get(), stream), "stopping a timer");
  check(cudaEventSynchronize(events[1].get()), "while tuning a matmul");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, events[0].get(), events[1].get()), "reading a timer");
  return milliseconds / 1e3;
}

/// Each graph's time over a few rounds, with its `handicap` in each. Graphs take turns, so that a drifting clock treats
/// them alike. One that falls `hopeless` times behind the best drops out, and its time is infinite.
std::vector<double> race(cudaStream_t stream, const std::vector<Launch>& graphs, const std::vector<double>& handicaps,
                         double hopeless) {
  constexpr int kRounds = 3;
  std::vector<double> seconds(graphs.size(), 0);
  for (int round = 0; round < kRounds; ++round) {
    const double best = *std::ranges::min_element(seconds);
    for (size_t i = 0; i < graphs.size(); ++i) {
      seconds[i] += seconds[i] > hopeless * best ? std::numeric_limits<double>::infinity()
                                                 : device_seconds(stream, graphs[i]) + handicaps[i];
    }
  }
  return seconds;
}

bool decodes(const MatmulArgs& args) { return args.generation && args.a.rows <= kDecodeRows; }

/// Scales by row beside one by tensor are left out, as there the caller applies the rows' after cuBLASLt.
bool persistent_competes(const Context& context, const MatmulArgs& args, bool factors) {
  const bool mixed = args.a.encoding.scaling == Scaling::Row && args.b.encoding.scaling == Scaling::Tensor;
  return !decodes(args) && !factors && !mixed && persistent_gemm_applies(context, as_one_group(args));
}

/// The matmul as it is timed: into a spare output, and for a few rows over enough copies of the weights that none is
/// still in the cache at its next turn, as in a real decode step.
std::vector<MatmulArgs> trial_matmuls(CudaBackend& backend, MatmulArgs args, std::vector<Buffer>& memory) {
  constexpr int64_t kMostCopies = 48;
  if (args.accumulate) args.out.data = memory.emplace_back(backend, args.out.bytes()).data();
  const int64_t copies =
      args.a.rows > kDecodeRows ? 1 : std::min(kMostCopies, ceil_div(3 * backend.context().l2_bytes, args.b.bytes()));
  std::vector<MatmulArgs> trials(copies, args);
  if (copies == 1) return trials;
  const int64_t apart = round_up(args.b.bytes(), 1024);
  auto* spare = static_cast<std::byte*>(memory.emplace_back(backend, copies * apart).data());
  for (int64_t i = 0; i < copies; ++i) {
    trials[i].b.data = spare + i * apart;
    backend.copy(trials[i].b.data, args.b.data, args.b.bytes());
  }
  return trials;
}

/// TF32 is only a permission, and an algorithm's own flags don't always say whether it takes it. So this multiplies a
/// value that TF32 rounds to 1, and drops the choices that didn't. Returns false, dropping none, where that is all.
bool keep_tf32_choices(Backend& backend, const CublasPlan& plan, MatmulArgs args, std::vector<MatmulChoice>& choices) {
  const int64_t count = std::max(args.a.rows, args.b.rows) * args.a.cols;
  const Array<float> inputs(backend, count);
  const Array<float> out(backend, args.out.elements());
  backend.fill_random({inputs.data(), Format::F32, count, 1}, 0, 1 + 0x7p-14F, 0);
  args.a.data = args.b.data = inputs.data();
  args.out.data = out.data();
  args.accumulate = false;
  std::vector<MatmulChoice> kept;
  for (const MatmulChoice& choice : choices) {
    plan.run(choice.algorithm, args, nullptr);
    float sum = 0;
    out.download({&sum, 1});
    if (sum == static_cast<float>(args.a.cols)) kept.push_back(choice);
  }
  if (!kept.empty()) choices = kept;
  return !kept.empty();
}

/// What a choice costs in a decode step beyond its time in a trial.
double hidden_seconds(const MatmulChoice& choice, const MatmulArgs& args) {
  constexpr double kKernelSeconds = 2e-6;
  constexpr double kSecondsARereadByte = 4e-14;
  // After the library's kernel the next can't start early, and SwiGLU is a kernel more.
  if (!choice.is_ours()) return (skinny_activates(args) ? 3 : 2) * kKernelSeconds;
  if (choice.wide.rows > 0) return choice.wide.shares != 0 ? 0 : kKernelSeconds / 2;
  // Nor can it beside a wide tile. Each tile of rows reads all the tokens again, which slows the kernels beside it.
  return (choice.skinny.tokens > kWidestShared ? kKernelSeconds / 2 : 0) +
         std::min(
             2 * kKernelSeconds,
             kSecondsARereadByte * static_cast<double>(args.a.bytes() * ceil_div(args.b.rows, choice.skinny.rows)));
}

}  // namespace

MatmulPlans::MatmulPlans(CudaBackend& backend, const std::string& device_name, const CudaOptions& options)
    : backend_(backend),
      tune_(options.tune),
      untuned_choice_(options.tune ? 0 : options.untuned_choice),
      cublas_(backend, backend.context().stream),
      cache_(options.tuning_cache,
             fmt::format("{} cublaslt {} v{}", device_name, cublasLtGetVersion(), kTuningVersion)) {}

MatmulPlans::Key MatmulPlans::key_of(const MatmulArgs& args, bool factors) {
  const auto code = [](auto value) { return static_cast<int64_t>(value); };
  return {args.a.rows,
          args.b.rows,
          args.a.cols,
          code(args.a.encoding.format),
          code(args.a.encoding.scaling),
          code(args.a.transposed),
          code(args.b.encoding.format),
          code(args.b.encoding.scaling),
          code(args.b.transposed),
          code(args.out.format),
          code(args.accumulate),
          code(args.fast_accumulation && args.b.encoding.scaled()),
          code(factors) + 2 * code(args.generation) + 4 * code(skinny_activates(args))};
}

bool MatmulPlans::supports(const MatmulArgs& args) {
  const auto [known, is_new] = supported_.try_emplace(key_of(args, false));
  if (is_new) known->second = !CublasPlan(cublas_, args, false).candidates(args).empty();
  return known->second;
}

const MatmulPlan& MatmulPlans::run(const MatmulArgs& args, const float* factors) {
  const Key key = key_of(args, factors != nullptr);
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, make_plan(key, args, factors)).first;
  MatmulPlan& plan = known->second;
  if (!plan.finalists.empty() && std::ranges::count(undecided_, &plan) == 0) undecided_.push_back(&plan);
  launch(plan.cublas, plan.choice, args, factors);
  return plan;
}

void MatmulPlans::retune(const Launch& step) {
  constexpr double kHopeless = 1.03;
  undecided_.clear();
  step();
  for (MatmulPlan* plan : std::vector(undecided_)) {
    std::vector<Launch> graphs;
    for (const MatmulChoice& choice : plan->finalists) {
      plan->choice = choice;
      step();  // loads the code that follows this choice, which a capture mustn't do
      graphs.push_back(backend_.capture(step));
      graphs.back()();  // a graph's first launch is slow
    }
    const std::vector<double> seconds =
        race(backend_.context().stream, graphs, std::vector<double>(graphs.size()), kHopeless);
    plan->choice = plan->finalists[std::ranges::min_element(seconds) - seconds.begin()];
    plan->finalists.clear();
    cache_.add(plan->name + kInAStep, std::as_bytes(std::span(&plan->choice, 1)));
  }
}

void MatmulPlans::launch(const CublasPlan& plan, const MatmulChoice& choice, const MatmulArgs& args,
                         const float* factors) const {
  if (choice.wide.rows > 0) return wide_matmul(backend_.context(), args, choice.wide);
  if (choice.is_ours()) return skinny_matmul(backend_.context(), args, choice.skinny);
  if (choice.persistent != 0) return persistent_gemm(backend_.context(), as_one_group(args));
  plan.run(choice.algorithm, args, factors);
}

std::vector<MatmulChoice> MatmulPlans::candidates(const CublasPlan& plan, const MatmulArgs& args, bool factors) const {
  std::vector<MatmulChoice> choices;
  for (const WideShape& shape : wide_shapes(backend_.context(), args)) choices.push_back({.wide = shape});
  for (const SkinnyShape& shape : skinny_shapes(backend_.context(), args)) choices.push_back({.skinny = shape});
  const bool ragged_blocks = args.a.encoding.scaling == Scaling::Block && args.a.rows % 4 != 0;  // for cuBLASLt
  if (!choices.empty() && (skinny_has_no_rival(args) || ragged_blocks)) return choices;
  for (const cublasLtMatmulAlgo_t& algorithm : plan.candidates(args)) choices.push_back({algorithm});
  if (persistent_competes(backend_.context(), args, factors)) {
    // Only with block scales is it the likeliest.
    const bool leads = choices.empty() || args.a.encoding.scaling == Scaling::Block;
    choices.insert(choices.begin() + (leads ? 0 : 1), {.persistent = 1});
  }
  if (!choices.empty()) return choices;
  throw CudaError(fmt::format("cuBLASLt has no {} matmul of {} by {} by {} on this card",
                              precision_of(args.a.encoding, args.b.encoding), args.a.rows, args.b.rows, args.a.cols));
}

MatmulPlan MatmulPlans::make_plan(const Key& key, const MatmulArgs& args, const float* factors) {
  MatmulPlan plan{CublasPlan(cublas_, args, factors != nullptr)};
  MatmulChoice& choice = plan.choice;
  plan.name = fmt::format("{}", fmt::join(key, ","));
  const auto usable = [&] {
    if (choice.persistent != 0) return persistent_competes(backend_.context(), args, factors != nullptr);
    if (!choice.is_ours()) return plan.cublas.accepts(choice.algorithm, args);
    if (choice.wide.rows > 0) return std::ranges::count(wide_shapes(backend_.context(), args), choice.wide) > 0;
    return std::ranges::count(skinny_shapes(backend_.context(), args), choice.skinny) > 0;
  };
  const std::span stored = std::as_writable_bytes(std::span(&choice, 1));
  const bool cached = (cache_.find(plan.name + kInAStep, stored) || cache_.find(plan.name, stored)) && usable();
  std::vector<MatmulChoice> choices = cached ? std::vector{choice} : candidates(plan.cublas, args, factors != nullptr);
  if (args.b.encoding.format == Format::Tf32)
    plan.fell_back_to_fp32 = !keep_tf32_choices(backend_, plan.cublas, args, choices);
  if (tune_ && choices.size() > 1) choices = fastest(plan.cublas, choices, args, factors);
  choice = choices[untuned_choice_ % choices.size()];
  if (tune_ && decodes(args) && choices.size() > 1) plan.finalists = choices;
  if (!cached) cache_.add(plan.name, stored);
  return plan;
}

std::vector<MatmulChoice> MatmulPlans::fastest(const CublasPlan& plan, const std::vector<MatmulChoice>& choices,
                                               const MatmulArgs& args, const float* factors) {
  constexpr double kTrialSeconds = 2e-3;
  constexpr int kFinalists = 8;
  constexpr int kWideFinalists = 3;  // counted apart, since they are alike and would crowd out the rest
  cudaStream_t stream = backend_.context().stream;
  std::vector<Buffer> memory;
  const std::vector<MatmulArgs> trials = trial_matmuls(backend_, args, memory);

  launch(plan, choices.front(), trials[0], factors);
  const double once = device_seconds(stream, [&] { launch(plan, choices.front(), trials[0], factors); });
  const auto wanted = std::clamp<int64_t>(static_cast<int64_t>(kTrialSeconds / once), 1, 32);
  const int64_t launches = round_up(wanted, std::ssize(trials));
  // In a decode step a short kernel lies between any two matmuls, and ours works behind it.
  const Tensor rows{memory.emplace_back(backend_, 1 << 20).data(), Format::Bf16, 64, 2048};
  const SwigluArgs between{{rows}, {{rows.slice(64, 0).data, Format::Bf16, 64, 1024}}};
  if (decodes(args)) backend_.swiglu(between);
  std::vector<Launch> graphs;
  graphs.reserve(choices.size());
  for (const MatmulChoice& choice : choices) {
    launch(plan, choice, trials[0], factors);  // loads its code, which a capture mustn't do
    graphs.push_back(backend_.capture([&] {
      for (int64_t i = 0; i < launches; ++i) {
        launch(plan, choice, trials[i % trials.size()], factors);
        if (decodes(args)) backend_.swiglu(between);
      }
    }));
  }
  std::vector<double> handicaps(choices.size());
  for (size_t i = 0; decodes(args) && choices.front().is_ours() && i < choices.size(); ++i)
    handicaps[i] = static_cast<double>(launches) * hidden_seconds(choices[i], args);
  const std::vector<double> seconds = race(stream, graphs, handicaps, decodes(args) ? 1.3 : 1.15);
  std::vector<size_t> order(choices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return seconds[i]; });
  std::vector<MatmulChoice> kept;
  std::array places{kFinalists, kWideFinalists};
  for (const size_t i : order) {
    if (std::isfinite(seconds[i]) && places.at(choices[i].wide.rows > 0 ? 1 : 0)-- > 0) kept.push_back(choices[i]);
  }
  return kept;
}

}  // namespace rlbits::kernels::cuda

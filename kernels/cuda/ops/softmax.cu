// The two uses of the softmax over the vocabulary: drawing a token, and scoring one. Neither stores a probability.
#include <cfloat>
#include <numbers>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/ops/draw.cuh"
#include "kernels/cuda/runtime/fast_exp2.cuh"

namespace rlbits::kernels::cuda {
namespace {

/// A sum of exponentials, kept relative to the largest value.
struct ExpSum {
  float largest = -FLT_MAX;
  float sum = 0;

  __device__ __forceinline__ void merge(const ExpSum& other) {
    const float next = fmaxf(largest, other.largest);
    sum = sum * __expf(largest - next) + other.sum * __expf(other.largest - next);
    largest = next;
  }

  [[nodiscard]] __device__ __forceinline__ ExpSum over_block() const {
    const float all = reduce_block(largest, Max{}, -FLT_MAX);
    return {all, reduce_block(sum * __expf(largest - all), Sum{})};
  }

  [[nodiscard]] __device__ __forceinline__ float logprob(float value) const { return value - largest - logf(sum); }
};

/// Logits over the temperature, with padding at minus infinity.
template <typename T>
__device__ __forceinline__ Vec tempered(const Stored<T, 8>& logits, int col, int vocabulary,
                                        float inverse_temperature) {
  Vec values;
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = col + i < vocabulary ? logits[i] * inverse_temperature : -INFINITY;
  return values;
}

/// -log(-log(1 - u)). The series keeps a tiny u exact, where the fast logarithm of 1 - u would lose it.
__device__ __forceinline__ float gumbel_noise(float u) {
  return -__logf(u < 0.03F ? u * (1 + u * (0.5F + u * (1.0F / 3 + u * 0.25F))) : -__logf(1 - u));
}

/// A score and its token in one integer that orders by score, and then prefers the lower token.
__device__ __forceinline__ unsigned long long ranked(float score, int token) {
  const uint32_t bits = __float_as_uint(score);
  return static_cast<unsigned long long>(bits >> 31 != 0 ? ~bits : bits | 0x80000000U) << 32 |
         ~static_cast<uint32_t>(token);
}

struct SamplePart {
  ExpSum total;
  unsigned long long best;
};

constexpr int kSampleThreads = 256;
constexpr int kSampleVecs = 4;

/// The `i`th of this thread's 32 tokens.
__device__ __forceinline__ int sampled_token(int i) {
  return 8 * static_cast<int>((blockIdx.y * kSampleVecs + i / 8) * kSampleThreads + threadIdx.x) + i % 8;
}

/// Over the block, among the tokens whose bits each thread sets in `tokens`.
template <typename T>
__device__ __forceinline__ unsigned long long best_score(const Draw<T>& draw, int vocabulary, unsigned tokens) {
  unsigned long long best = ranked(-INFINITY, 0);
  for (; tokens != 0; tokens &= tokens - 1) {
    const int token = sampled_token(__ffs(tokens) - 1);
    if (token >= vocabulary) break;
    const float score = static_cast<float>(draw.logits[token]) * draw.inverse_temperature +
                        gumbel_noise(gumbel_uniform(draw.key, token));
    if (score > -INFINITY) best = max(best, ranked(score, token));
  }
  return reduce_block(best, Max{});
}

/// A row is spread over blocks along y, because a decode batch has fewer rows than the card has multiprocessors. The
/// last of them to finish picks the winner.
template <typename T>
__global__ void __launch_bounds__(kSampleThreads)
    sample_kernel(SampleArgs args, SamplePart* parts, unsigned* arrivals) {
  wait_for_producers();
  const Draw<T> draw(args);
  if (draw.finished) return;

  Stored<T, 8> stored[kSampleVecs] = {};
#pragma unroll
  for (int i = 0; i < kSampleVecs; ++i) {
    if (sampled_token(8 * i) < args.vocabulary) stored[i] = fetch(draw.logits + sampled_token(8 * i));
  }
  Vec weights[kSampleVecs];
  float largest = -FLT_MAX;
#pragma unroll
  for (int i = 0; i < kSampleVecs; ++i) {
    const int left = args.vocabulary - sampled_token(8 * i);
    if (left >= 8) {  // the usual case, which needs no mask
      weights[i] = tempered(stored[i], 0, 8, draw.inverse_temperature);
    } else {
      weights[i] = tempered(stored[i], 0, left, draw.inverse_temperature);
    }
#pragma unroll
    for (int j = 0; j < 8; ++j) largest = fmaxf(largest, weights[i][j]);
  }
  ExpSum total{reduce_block(largest, Max{}, -FLT_MAX)};
#pragma unroll
  for (int i = 0; i < 8 * kSampleVecs; ++i) {
    float& weight = weights[i / 8][i % 8];
    total.sum += weight = fast_exp2((weight - total.largest) * std::numbers::log2e_v<float>);
  }
  total.sum = reduce_block(total.sum, Sum{});

  // The best score is the log of that sum plus Gumbel noise, so it nearly always clears a bar a little below that log.
  // A token's noise is at most -log(u), which rules out all but a few tokens without a logarithm.
  constexpr float kClearing = 5;    // tokens, on average
  constexpr float kMargin = 1.02F;  // for rounding
  const float reach = kMargin * kClearing / total.sum;
  unsigned hopeful = 0;
#pragma unroll
  for (int i = 0; i < 8 * kSampleVecs; ++i) {
    if (gumbel_uniform(draw.key, sampled_token(i)) <= weights[i / 8][i % 8] * reach) hopeful |= 1U << i;
  }
  SamplePart part{total, best_score(draw, args.vocabulary, hopeful)};
  if (part.best < ranked(total.largest + __logf(total.sum / kClearing), 0))
    part.best = best_score(draw, args.vocabulary, ~0U);
  if (threadIdx.x == 0) parts[draw.row * gridDim.y + blockIdx.y] = part;
  if (!arrives_last(arrivals + draw.row, gridDim.y)) return;

  part = {};
  for (unsigned i = threadIdx.x; i < gridDim.y; i += kSampleThreads) {
    const SamplePart other = parts[draw.row * gridDim.y + i];
    part.total.merge(other.total);
    part.best = max(part.best, other.best);
  }
  total = part.total.over_block();
  const auto token = static_cast<int>(~static_cast<uint32_t>(reduce_block(part.best, Max{})));
  if (threadIdx.x == 0)
    draw.record(args, token, total.logprob(static_cast<float>(draw.logits[token]) * draw.inverse_temperature));
}

constexpr int kLogprobThreads = 1024;

/// The padding is at minus infinity.
template <typename T>
__device__ __forceinline__ Vec unpadded(const Stored<T, 8>& logits, int col, int vocabulary) {
  return col + 8 <= vocabulary ? logits.widen() : tempered(logits, col, vocabulary, 1);
}

/// A block a row. For the gradient's pass, its first `kept` columns wait in shared memory, and the rest in the L2
/// cache. Instructions are nearly as scarce as bandwidth, so the temperature is applied only inside the exponential.
template <typename T>
__global__ void __launch_bounds__(kLogprobThreads) logprobs_kernel(LogprobArgs args, int kept) {
  constexpr int kAtOnce = 8 / sizeof(T);  // loads in flight
  constexpr int kApart = 8 * kLogprobThreads;
  extern __shared__ __align__(16) unsigned char logprob_memory[];
  T* held = reinterpret_cast<T*>(logprob_memory);
  const int64_t row = blockIdx.x;
  const auto cols = static_cast<int>(args.logits.cols);
  T* logits = static_cast<T*>(args.logits.data) + row * cols;
  const float inverse_temperature = 1 / args.temperature;
  const float to_log2 = inverse_temperature * 1.44269504F;
  const int target = args.targets[row];
  const auto target_logit = static_cast<float>(logits[target]);
  float largest = -FLT_MAX;
  float sum = 0;
  for (int first = 8 * threadIdx.x; first < cols; first += kAtOnce * kApart) {
    Stored<T, 8> stored[kAtOnce] = {};
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      if (first + j * kApart < cols) stored[j] = fetch(logits + first + j * kApart);
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const int col = first + j * kApart;
      if (col >= cols) break;
      if (col < kept) *reinterpret_cast<Stored<T, 8>*>(held + col) = stored[j];
      const Vec values = unpadded(stored[j], col, args.vocabulary);
      const float before = largest;
#pragma unroll
      for (int i = 0; i < 8; ++i) largest = fmaxf(largest, values[i]);
      sum *= fast_exp2((before - largest) * to_log2);
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += fast_exp2((values[i] - largest) * to_log2);
    }
  }
  const float top = reduce_block(largest, Max{}, -FLT_MAX);
  sum = reduce_block(sum * fast_exp2((largest - top) * to_log2), Sum{});
  const float logprob = (target_logit - top) * inverse_temperature - logf(sum);
  if (threadIdx.x == 0) args.logprobs[row] = logprob;
  if (args.objective.advantages == nullptr) return;

  const TokenLoss loss = token_loss(args.objective, row, logprob);
  if (threadIdx.x == 0) args.objective.losses[row] = loss.loss;
  const float slope = loss.slope * args.objective.weight * inverse_temperature;
  const float share = 1 / sum;
  for (int last = cols - 8 - 8 * static_cast<int>(threadIdx.x); last >= 0; last -= kAtOnce * kApart) {
    Stored<T, 8> stored[kAtOnce] = {};
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      if (const int col = last - j * kApart; col >= 0) stored[j] = fetch((col < kept ? held : logits) + col);
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const int col = last - j * kApart;
      if (col < 0) break;
      Vec values = unpadded(stored[j], col, args.vocabulary);
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = fast_exp2((values[i] - top) * to_log2);
      if (col / 8 == target / 8) {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = slope * ((col + i == target ? 1.0F : 0.0F) - values[i] * share);
      } else {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] *= -slope * share;
      }
      store(logits + col, values);
    }
  }
}

}  // namespace

void CudaBackend::sample(const SampleArgs& args) {
  const dim3 blocks(static_cast<unsigned>(args.logits.rows),
                    blocks_for(args.vocabulary, 8 * kSampleVecs * kSampleThreads));
  auto* parts = partials_.get<SamplePart>(args.logits.rows * blocks.y);
  auto* arrivals = arrivals_.get<unsigned>(args.logits.rows);
  with_type(args.logits.format, [&]<typename T>(T) {
    launch(context_, "sampling", sample_kernel<T>, {blocks, kSampleThreads, 0, true}, args, parts, arrivals);
  });
}

void CudaBackend::logprobs(const LogprobArgs& args) {
  with_type(args.logits.format, [&]<typename T>(T) {
    const int room = args.objective.advantages == nullptr ? 0 : std::min(200 << 10, context_.max_shared_bytes - 1024);
    const auto kept = static_cast<int>(std::min<int64_t>(args.logits.cols, room / sizeof(T)));
    launch(context_, "finding logprobs", logprobs_kernel<T>,
           {static_cast<unsigned>(args.logits.rows), kLogprobThreads, kept * static_cast<int>(sizeof(T))}, args, kept);
  });
}

}  // namespace rlbits::kernels::cuda

// The two uses of the softmax over the vocabulary: drawing a token, and scoring one. Neither stores a probability.
#include <cfloat>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/ops/draw.cuh"

namespace rlbits::kernels::cuda {
namespace {

/// A running sum of exponentials, kept relative to the largest value so far.
struct ExpSum {
  float largest = -FLT_MAX;
  float sum = 0;

  __device__ __forceinline__ void add(const Vec& values) {
    float next = largest;
#pragma unroll
    for (int i = 0; i < 8; ++i) next = fmaxf(next, values[i]);
    sum *= __expf(largest - next);
    largest = next;
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += __expf(values[i] - largest);
  }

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

/// A row is spread over blocks along y, because a decode batch has fewer rows than the card has multiprocessors. The
/// last of them to finish picks the winner.
template <typename T>
__global__ void __launch_bounds__(kSampleThreads)
    sample_kernel(SampleArgs args, SamplePart* parts, unsigned* arrivals) {
  wait_for_producers();
  const Draw<T> draw(args);
  if (draw.finished) return;
  const auto column = [](int i) {
    return 8 * static_cast<int>((blockIdx.y * kSampleVecs + i) * kSampleThreads + threadIdx.x);
  };

  Stored<T, 8> stored[kSampleVecs] = {};
#pragma unroll
  for (int i = 0; i < kSampleVecs; ++i) {
    if (column(i) < args.vocabulary) stored[i] = fetch(draw.logits + column(i));
  }
  ExpSum total;
  float best = -INFINITY;
  int token = 0;
#pragma unroll
  for (int i = 0; i < kSampleVecs; ++i) {
    const Vec values = tempered(stored[i], column(i), args.vocabulary, draw.inverse_temperature);
    total.add(values);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float score = values[j] + gumbel_noise(gumbel_uniform(draw.key, column(i) + j));
      token = score > best ? column(i) + j : token;
      best = fmaxf(best, score);
    }
  }
  SamplePart part{total.over_block(), reduce_block(ranked(best, token), Max{})};
  if (threadIdx.x == 0) parts[draw.row * gridDim.y + blockIdx.y] = part;
  if (!arrives_last(arrivals + draw.row, gridDim.y)) return;

  part = {};
  for (unsigned i = threadIdx.x; i < gridDim.y; i += kSampleThreads) {
    const SamplePart other = parts[draw.row * gridDim.y + i];
    part.total.merge(other.total);
    part.best = max(part.best, other.best);
  }
  total = part.total.over_block();
  token = static_cast<int>(~static_cast<uint32_t>(reduce_block(part.best, Max{})));
  if (threadIdx.x == 0)
    draw.record(args, token, total.logprob(static_cast<float>(draw.logits[token]) * draw.inverse_temperature));
}

constexpr int kLogprobThreads = 1024;

/// The padding is at minus infinity.
template <typename T>
__device__ __forceinline__ Vec unpadded(const Stored<T, 8>& logits, int col, int vocabulary) {
  return col + 8 <= vocabulary ? logits.widen() : tempered(logits, col, vocabulary, 1);
}

/// `__expf` spends more instructions on subnormals, which can't show here.
__device__ __forceinline__ float two_to_the(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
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
      sum *= two_to_the((before - largest) * to_log2);
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += two_to_the((values[i] - largest) * to_log2);
    }
  }
  const float top = reduce_block(largest, Max{}, -FLT_MAX);
  sum = reduce_block(sum * two_to_the((largest - top) * to_log2), Sum{});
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
      for (int i = 0; i < 8; ++i) values[i] = two_to_the((values[i] - top) * to_log2);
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

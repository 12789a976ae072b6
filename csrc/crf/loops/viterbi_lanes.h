// Viterbi with a sequence in each lane. With few tags, this wastes no lanes and needs no work across them.
#pragma once

#include "crf/kernels.h"
#include "simd/product.h"

namespace ortops::simd {
namespace {

using Floats = Vec<float>;
constexpr int kChains = kLanes<float>;

// Quarter q of the result is the four floats at rows[4 * q] + at.
ORTOPS_INLINE Floats load_quarters(const float* const* rows, int64_t at) {
#if defined(ORTOPS_AVX512)
  Floats vector = _mm512_zextps128_ps512(_mm_loadu_ps(rows[0] + at));
  vector = _mm512_insertf32x4(vector, _mm_loadu_ps(rows[4] + at), 1);
  vector = _mm512_insertf32x4(vector, _mm_loadu_ps(rows[8] + at), 2);
  return _mm512_insertf32x4(vector, _mm_loadu_ps(rows[12] + at), 3);
#elif defined(ORTOPS_AVX2)
  return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(rows[0] + at)), _mm_loadu_ps(rows[4] + at), 1);
#else
  Floats vector;
  ORTOPS_UNROLL for (int lane = 0; lane < kChains; lane += 4) {
    __builtin_memcpy(reinterpret_cast<float*>(&vector) + lane, rows[lane] + at, 4 * sizeof(float));
  }
  return vector;
#endif
}

// Within each quarter: lanes kFirst and kSecond of one vector, then the same of the other.
template <int kFirst, int kSecond>
struct Pairs {
  static constexpr int source(int lane) {
    return lane / 4 * 4 + (lane & 1 ? kSecond : kFirst) + (lane & 2 ? kChains : 0);
  }
};

// columns[k][lane] = rows[lane][at + k].
ORTOPS_INLINE void transpose_four(const float* const* rows, int64_t at, Floats* columns) {
  const Floats a = load_quarters(rows, at), b = load_quarters(rows + 1, at);
  const Floats c = load_quarters(rows + 2, at), d = load_quarters(rows + 3, at);
  const Floats low_ab = shuffle<Pairs<0, 1>>(a, b), high_ab = shuffle<Pairs<2, 3>>(a, b);
  const Floats low_cd = shuffle<Pairs<0, 1>>(c, d), high_cd = shuffle<Pairs<2, 3>>(c, d);
  columns[0] = shuffle<Pairs<0, 2>>(low_ab, low_cd);
  columns[1] = shuffle<Pairs<1, 3>>(low_ab, low_cd);
  columns[2] = shuffle<Pairs<0, 2>>(high_ab, high_cd);
  columns[3] = shuffle<Pairs<1, 3>>(high_ab, high_cd);
}

// Puts emission values [first, last) of every chain in its lane. Spare lanes repeat the first chain's.
ORTOPS_INLINE void transpose_emissions(const Chain<float>* chains, int count, int64_t first, int64_t last, Floats* to) {
  const float* rows[kChains];
  ORTOPS_UNROLL for (int lane = 0; lane < kChains; ++lane) rows[lane] = chains[lane < count ? lane : 0].emission;
  if (last - first < 4) {
    for (int64_t at = first; at < last; ++at) {
      ORTOPS_UNROLL for (int lane = 0; lane < kChains; ++lane) to[at][lane] = rows[lane][at];
    }
    return;
  }
  for (int64_t at = first; at < last - 4; at += 4) transpose_four(rows, at, to + at);
  transpose_four(rows, last - 4, to + last - 4);
}

// scores[to] += max over from of (previous[from] + w[from, to]), for kWidth values of `to`.
template <int kWidth>
ORTOPS_INLINE void advance_tags(const MaxPlus<float>& ring, const float* weights, int64_t tags, int64_t stride,
                                const Floats* previous, Floats* scores, Validity<float>& validity) {
  Floats best[kWidth];
  ORTOPS_UNROLL for (int to = 0; to < kWidth; ++to) best[to] = ring.first(splat(weights[to]), previous[0]);
  for (int64_t from = 1; from < tags; ++from) {
    weights += stride;
    ORTOPS_UNROLL for (int to = 0; to < kWidth; ++to) best[to] =
        ring.next(best[to], splat(weights[to]), previous[from]);
  }
  ORTOPS_UNROLL for (int to = 0; to < kWidth; ++to) {
    scores[to] += best[to];
    validity.see(scores[to]);
  }
}

inline bool forward_in_lanes(const Weights<float>& weights, const Chain<float>* chains, int count) {
  constexpr int kWidest = kRegisters == 16 ? 12 : 16;
  constexpr int64_t kStepsAtOnce = 16;  // Their transposed emissions stay in the first-level cache.
  const int64_t tags = weights.tags, strips = (tags + kWidest - 1) / kWidest;
  const int64_t narrow = tags / strips, wider_strips = tags % strips;
  Floats* history = reinterpret_cast<Floats*>(chains[0].history);
  const MaxPlus<float> ring;
  Validity<float> all;

  for (int64_t step = 0; step < chains[0].steps;) {
    while (chains[count - 1].steps <= step) --count;
    const int64_t end = smaller(chains[count - 1].steps, step + kStepsAtOnce);
    transpose_emissions(chains, count, step * tags, end * tags, history);
    Validity<float> validity;
    if (step == 0) {
      for (int64_t tag = 0; tag < tags; ++tag) validity.see(history[tag] += splat(weights.start[tag]));
      ++step;
    }
    for (; step < end; ++step) {
      Floats* scores = history + step * tags;
      for (int64_t strip = 0, to = 0; strip < strips; ++strip) {
        const int64_t width = narrow + (strip < wider_strips);
        with_constant<kWidest>(width, [&](auto constant) ORTOPS_INLINE_LAMBDA {
          advance_tags<constant.value>(ring, weights.moves + to, tags, weights.stride, scores - tags, scores + to,
                                       validity);
        });
        to += width;
      }
    }
    all.valid &= validity.valid | ~first_lanes<float>(count);
  }
  return all.holds();
}

// The walk back through one vector of chains.
struct LaneWalk {
  Chain<float>* chains;
  int count;
  int started = 0;
  const float* into[kChains];  // The scores of moving to each lane's next tag; at first, of stopping.

  ORTOPS_INLINE LaneWalk(const Weights<float>& weights, Chain<float>* first, int64_t size)
      : chains(first), count(static_cast<int>(size)) {
    for (auto& row : into) row = weights.into + weights.tags * weights.stride;
  }

  ORTOPS_INLINE void step_back(const Weights<float>& weights, int64_t step) {
    const int64_t tags = weights.tags, stride = weights.stride;
    const Floats* scores = reinterpret_cast<const Floats*>(chains[0].history) + step * tags;
    Floats best = splat(-kInfinity<float>);
    Mask<float> winner{}, tag{};
    const auto compete = [&](Floats score, Floats move) ORTOPS_INLINE_LAMBDA {
      const Floats sum = score + move;
      winner = sum > best ? tag : winner;
      best = max(best, sum);
      tag += 1;
    };
    Floats moves[4];
    int64_t at = 0;
    for (; at + 4 <= tags; at += 4) {
      transpose_four(into, at, moves);
      ORTOPS_UNROLL for (int k = 0; k < 4; ++k) compete(scores[at + k], moves[k]);
    }
    if (at < tags) {
      transpose_four(into, at, moves);
      ORTOPS_UNROLL for (int k = 0; k < 3; ++k) {
        if (at + k < tags) compete(scores[at + k], moves[k]);
      }
    }
    for (; started < count && chains[started].steps > step; ++started) chains[started].score = best[started];
    const float* rows = weights.into;
    ORTOPS_UNROLL for (int lane = 0; lane < kChains; ++lane) {
      if (lane >= started) break;
      chains[lane].path[step] = winner[lane];
      into[lane] = rows + winner[lane] * stride;
    }
  }
};

inline bool viterbi_in_lanes(const Weights<float>& weights, Chain<float>* chains, int count) {
  const bool two = count > kChains;
  LaneWalk first(weights, chains, smaller(count, kChains));
  LaneWalk second(weights, two ? chains + kChains : chains, count - first.count);
  if (!forward_in_lanes(weights, first.chains, first.count)) return false;
  if (two && !forward_in_lanes(weights, second.chains, second.count)) return false;
  // A walk waits on its own last step, so two of them take turns.
  for (int64_t step = chains[0].steps - 1; step >= 0; --step) {
    first.step_back(weights, step);
    if (two && step < second.chains[0].steps) second.step_back(weights, step);
  }
  return true;
}

}  // namespace
}  // namespace ortops::simd

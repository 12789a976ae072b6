// Viterbi with a tag in each lane. The forward pass keeps only scores; the walk back finds each back-pointer again.
#pragma once

#include <cfloat>

#include "crf/kernels.h"
#include "simd/product.h"

namespace ortops::simd {
namespace {

// The forward pass of a group of chains.
template <class Real>
class Forward {
 public:
  ORTOPS_INLINE Forward(const Weights<Real>& weights, const Chain<Real>* chains, int count)
      : weights_(weights), read_(weights.tags) {
    for (int c = 0; c < count; ++c) {
      emission_[c] = chains[c].emission;
      scores_[c] = chains[c].history;
      for (int64_t vector = 0; vector <= read_.last; ++vector) {
        keep(load(weights.start + vector * lanes) + read_(emission_[c], vector), scores_[c] + vector * lanes);
      }
      emission_[c] += weights.tags;
    }
  }

  ORTOPS_INLINE void dense_step(int count) {
    // Tag sets tend to have 2n + 1 or 4n + 1 tags. A few left over are cheaper one by one than as a vector.
    const bool tail_apart = read_.last > 1 && read_.tail <= lanes / 4;
    multiply(ring_, scores_, count, weights_.panels, weights_.tags, read_.last + !tail_apart,
             [&](int c, int64_t vector, Vec<Real> best) ORTOPS_INLINE_LAMBDA { arrive(c, vector, best); });
    for (int c = 0; c < count; ++c) {
      if (tail_apart) arrive(c, read_.last, best_into_tail(scores_[c]));
      advance(c);
    }
  }

  // Lists the tags that can be a best predecessor, or returns 0 if they exceed `limit`. A tag cannot if its best move
  // scores -inf, or less than another tag's worst. Rounding keeps the order of sums, so skipping it changes no bit.
  ORTOPS_INLINE int list_contenders(int c, int limit, int32_t* contenders) const {
    const Real* scores = scores_[c];
    Vec<Real> bar = splat(kLowest);
    for (int64_t at = 0; at < weights_.stride; at += lanes)
      bar = max(bar, load(scores + at) + load(weights_.lowest + at));
    bar = splat(max_of_lanes(bar)[0]);  // After a NaN the lanes may differ, and let padding in.
    if (!(bar[0] >= kLowest)) return 0;
    int count = 0;
    for (int64_t word = 0; word < weights_.stride; word += 64) {
      uint64_t bits = 0;
      for (int64_t at = word; at < smaller(word + 64, weights_.stride); at += lanes) {
        bits |= at_least(load(scores + at) + load(weights_.highest + at), bar) << (at - word);
      }
      for (; bits; bits &= bits - 1) {
        if (count == limit) return 0;
        contenders[count++] = static_cast<int32_t>(word + __builtin_ctzll(bits));
      }
    }
    return count;
  }

  ORTOPS_INLINE void pruned_step(int c, const int32_t* contenders, int count) {
    for (int64_t first = 0; first <= read_.last; first += 8) {
      with_constant<8>(read_.last + 1 - first, [&](auto width) ORTOPS_INLINE_LAMBDA {
        Vec<Real> best[width.value];
        ORTOPS_UNROLL for (auto& vector : best) vector = splat(-kInfinity<Real>);
        for (const int32_t* from = contenders; from != contenders + count; ++from) {
          const Vec<Real> score = splat(scores_[c][*from]);
          const Real* moves = weights_.moves + *from * weights_.stride + first * lanes;
          ORTOPS_UNROLL for (int v = 0; v < width.value; ++v) best[v] =
              ring_.next(best[v], score, load(moves + v * lanes));
        }
        ORTOPS_UNROLL for (int v = 0; v < width.value; ++v) arrive(c, first + v, best[v]);
      });
    }
    advance(c);
  }

  ORTOPS_INLINE bool valid() const { return validity_.holds(); }

 private:
  static constexpr int64_t lanes = kLanes<Real>;
  static constexpr Real kLowest = static_cast<Real>(sizeof(Real) == 4 ? -FLT_MAX : -DBL_MAX);

  // A bad emission or an overflow shows in the score that it produces, so only those need checking.
  ORTOPS_INLINE void keep(Vec<Real> score, Real* to) {
    validity_.see(score);
    store(to, score);
  }

  ORTOPS_INLINE void arrive(int c, int64_t vector, Vec<Real> best) {
    keep(best + read_(emission_[c], vector), scores_[c] + weights_.stride + vector * lanes);
  }

  ORTOPS_INLINE void advance(int c) {
    scores_[c] += weights_.stride;
    emission_[c] += weights_.tags;
  }

  ORTOPS_INLINE Vec<Real> best_into_tail(const Real* scores) const {
    Vec<Real> tail = splat(-kInfinity<Real>);
    for (int lane = read_.tail - 1; lane >= 0; --lane) {
      const Real* into = weights_.into + (read_.last * lanes + lane) * weights_.stride;
      Vec<Real> best = ring_.first(load(scores), load(into));
      for (int64_t at = lanes; at < weights_.stride; at += lanes)
        best = ring_.next(best, load(scores + at), load(into + at));
      tail = first_lanes<Real>(lane + 1) ? max_of_lanes(best) : tail;
    }
    return tail;
  }

  const Weights<Real> weights_;
  const RowReader<Real> read_;
  const MaxPlus<Real> ring_{};
  Validity<Real> validity_;
  const Real* emission_[kMaxGroup];  // Of the step to come.
  Real* scores_[kMaxGroup];          // Of the last step.
};

template <class Real>
bool forward(const Weights<Real>& weights, Chain<Real>* chains, int count) {
  constexpr int kMostContenders = 128;
  const int limit = static_cast<int>(smaller(weights.tags * 2 / 5, kMostContenders));
  Forward<Real> pass(weights, chains, count);
  // Each failure to prune quadruples the wait for the next try, so scores that never allow it pay next to nothing.
  int64_t next_try = weights.tags >= 3 * kLanes<Real> ? 1 : chains[0].steps, wait = 0;
  for (int64_t step = 1; step < chains[0].steps; ++step) {
    while (chains[count - 1].steps <= step) --count;
    int dense = count;
    if (step >= next_try) {
      int32_t contenders[kMostContenders];
      for (int found; dense > 0 && (found = pass.list_contenders(dense - 1, limit, contenders)) > 0; --dense) {
        pass.pruned_step(dense - 1, contenders, found);
      }
      wait = dense < count ? 0 : smaller(4 * wait + 1, 256);
      next_try = step + wait;
    }
    if (dense > 0) pass.dense_step(dense);
  }
  return pass.valid();
}

// Up to this many vectors of sums stay in registers, and their comparisons fit one 64-bit word.
template <class Real>
constexpr int kShortRow = 64 / kLanes<Real> < 8 ? 64 / kLanes<Real> : 8;

template <int kVectors, class Real>
ORTOPS_INLINE int64_t best_short_sum(const Real* a, const Real* b, Real* sum) {
  constexpr int lanes = kLanes<Real>;
  Vec<Real> sums[kVectors];
  ORTOPS_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = load(a + v * lanes) + load(b + v * lanes);
  Vec<Real> best = sums[0];
  ORTOPS_UNROLL for (int v = 1; v < kVectors; ++v) best = max(best, sums[v]);
  best = max_of_lanes(best);
  uint64_t winners = 0;
  ORTOPS_UNROLL for (int v = 0; v < kVectors; ++v) winners |= at_least(sums[v], best) << (v * lanes);
  *sum = best[0];
  return winners ? __builtin_ctzll(winners) : 0;
}

template <class Real>
ORTOPS_INLINE int64_t best_long_sum(const Real* a, const Real* b, int64_t stride, Real* sum) {
  constexpr int lanes = kLanes<Real>;
  Vec<Real> best = load(a) + load(b), winner{};
  for (int64_t at = lanes; at < stride; at += lanes) {
    const Vec<Real> next = load(a + at) + load(b + at);
    winner = next > best ? splat(static_cast<Real>(at)) : winner;
    best = max(best, next);
  }
  Vec<Real> lane;
  ORTOPS_UNROLL for (int index = 0; index < lanes; ++index) lane[index] = static_cast<Real>(index);
  const Vec<Real> top = max_of_lanes(best);
  *sum = top[0];
  // Tags are exact as Real. Negated, so that the maximum is the lowest.
  const Vec<Real> negated = best >= top ? -(winner + lane) : splat(static_cast<Real>(1 - stride));
  return static_cast<int64_t>(-max_of_lanes(negated)[0]);
}

// Calls use(best), where best(a, b, &sum) is best_sum for this stride.
template <class Real, class Use>
ORTOPS_INLINE void with_best_sum(int64_t stride, Use use) {
  if (stride > kShortRow<Real> * kLanes<Real>) {
    return use([stride](const Real* a, const Real* b, Real* sum)
                   ORTOPS_INLINE_LAMBDA { return best_long_sum(a, b, stride, sum); });
  }
  with_constant<kShortRow<Real>>(stride / kLanes<Real>, [&](auto vectors) ORTOPS_INLINE_LAMBDA {
    use([](const Real* a, const Real* b, Real* sum)
            ORTOPS_INLINE_LAMBDA { return best_short_sum<decltype(vectors)::value>(a, b, sum); });
  });
}

template <class Real>
int64_t best_sum(const Real* a, const Real* b, int64_t stride, Real* sum) {
  int64_t tag = 0;
  with_best_sum<Real>(stride, [&](auto best) ORTOPS_INLINE_LAMBDA { tag = best(a, b, sum); });
  return tag;
}

template <class Real>
void walk_back(const Weights<Real>& weights, Chain<Real>* chains, int count) {
  const int64_t stride = weights.stride;
  const Real* into = weights.into;
  with_best_sum<Real>(stride, [&](auto best) ORTOPS_INLINE_LAMBDA {
    Real sum;
    // One chain's steps wait on each other, so the chains take turns.
    int started = 0;
    for (int64_t step = chains[0].steps - 1; step >= 0; --step) {
      for (int c = 0; c < started; ++c) {
        int64_t* path = chains[c].path + step;
        path[0] = best(chains[c].history + step * stride, into + path[1] * stride, &sum);
      }
      for (; started < count && chains[started].steps > step; ++started) {
        Chain<Real>& chain = chains[started];
        chain.path[step] = best(chain.history + step * stride, into + weights.tags * stride, &sum);
        chain.score = sum;
      }
    }
  });
}

}  // namespace
}  // namespace ortops::simd

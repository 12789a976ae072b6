// Viterbi's walk back, with a tag in each lane.
//
//   path[last] = argmax over i of score[last][i] + stop[i]
//   path[t]    = argmax over i of score[t][i] + move[i][path[t+1]]
//
// Layout: `score` is the history that viterbi.h leaves. The moves into one tag are one row of
// Weights::into, and the stop scores are another.
//
// Invariant: these are the very sums whose maximum the forward pass took, and a tie goes to the
// lowest tag. So the path is the one that stored back-pointers would give.
#pragma once

#include "crf/kernels.h"
#include "simd/lanes.h"

namespace ortops::crf {
namespace {

using namespace simd;

// Up to this many vectors of sums stay in registers, and their comparisons fit one 64-bit word.
template <class Real>
constexpr int kShortRow = kLanes<Real> > 8 ? 64 / kLanes<Real> : 8;

template <int kVectors, class Real>
ORTOPS_INLINE int64_t best_short_sum(const Real* a, const Real* b, Real* sum) {
  constexpr int lanes = kLanes<Real>;
  Vec<Real> sums[kVectors];
  ORTOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = load(a + v * lanes) + load(b + v * lanes);
  Vec<Real> best = sums[0];
  ORTOPS_UNROLL
  for (int v = 1; v < kVectors; ++v) best = max(best, sums[v]);
  best = max_of_lanes(best);

  uint64_t winners = 0;
  ORTOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) winners |= at_least(sums[v], best) << (v * lanes);
  *sum = best[0];
  return winners ? __builtin_ctzll(winners) : 0;  // A NaN can leave none.
}

// Tags are held as Real, in which they are exact.
template <class Real>
ORTOPS_INLINE int64_t best_long_sum(const Real* a, const Real* b, int64_t stride, Real* sum) {
  constexpr int lanes = kLanes<Real>;
  // Each lane's best sum, and the first tag of the vector that it came from.
  Vec<Real> best = load(a) + load(b);
  Vec<Real> winner{};
  for (int64_t at = lanes; at < stride; at += lanes) {
    const Vec<Real> next = load(a + at) + load(b + at);
    winner = next > best ? splat(static_cast<Real>(at)) : winner;
    best = max(best, next);
  }
  Vec<Real> lane;
  ORTOPS_UNROLL
  for (int index = 0; index < lanes; ++index) lane[index] = static_cast<Real>(index);
  const Vec<Real> top = max_of_lanes(best);
  *sum = top[0];

  // Negated, so that the maximum is the lowest tag. Lanes that lost offer the last one.
  const Vec<Real> negated = best >= top ? -(winner + lane) : splat(static_cast<Real>(1 - stride));
  return static_cast<int64_t>(-max_of_lanes(negated)[0]);
}

// Calls use(best), where best(a, b, &sum) is best_sum for this stride. So a loop inside `use`
// chooses among the forms only once.
template <class Real, class Use>
ORTOPS_INLINE void with_best_sum(int64_t stride, Use use) {
  if (stride > kShortRow<Real> * kLanes<Real>) {
    use([stride](const Real* a, const Real* b, Real* sum)
            ORTOPS_INLINE_LAMBDA { return best_long_sum(a, b, stride, sum); });
    return;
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
    int started = 0;
    for (int64_t step = chains[0].steps - 1; step >= 0; --step) {
      // One chain's steps wait on each other, so the chains take turns.
      for (int c = 0; c < started; ++c) {
        int64_t* path = chains[c].path + step;
        path[0] = best(chains[c].history + step * stride, into + path[1] * stride, &sum);
      }
      // Those whose last step this is join in.
      while (started < count && chains[started].steps > step) {
        Chain<Real>& chain = chains[started];
        const Real* stop = into + weights.tags * stride;
        chain.path[step] = best(chain.history + step * stride, stop, &sum);
        chain.score = sum;
        ++started;
      }
    }
  });
}

}  // namespace
}  // namespace ortops::crf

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

#include "crf/loops/max_plus.h"

namespace ortops::crf {
namespace {

using namespace simd;

constexpr int64_t kStepsAhead = 4;  // For fetching a long history.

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
void walk_in_turns(const Weights<Real>& weights, Chain<Real>* chains, int count, bool looks_ahead) {
  const int64_t stride = weights.stride;
  const Real* into = weights.into;
  with_best_sum<Real>(stride, [&](auto best) ORTOPS_INLINE_LAMBDA {
    Real sum;
    int started = 0;
    for (int64_t step = chains[0].steps - 1; step >= 0; --step) {
      // One chain's steps wait on each other, so the chains take turns.
      for (int c = 0; c < started; ++c) {
        if (looks_ahead) prefetch(chains[c].history, (step - kStepsAhead) * stride, stride);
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

// A lone chain has none to take turns with, so it is cut into pieces that do. Each but the last
// starts from a guess, and is then walked again until it meets its first path. Paths soon meet.
template <class Real>
void walk_in_pieces(const Weights<Real>& weights, Chain<Real>& chain) {
  constexpr int kPieces = 4;
  const int64_t stride = weights.stride;
  const int64_t length = chain.steps / kPieces;
  Chain<Real> pieces[kPieces];
  for (int index = 0; index < kPieces; ++index) {
    const int64_t first = (kPieces - 1 - index) * length;  // The last is the longest, so it leads.
    pieces[index].steps = index == 0 ? chain.steps - first : length;
    pieces[index].history = chain.history + first * stride;
    pieces[index].path = chain.path + first;
  }
  walk_in_turns(weights, pieces, kPieces, is_large(weights, chain));
  chain.score = pieces[0].score;

  for (int index = 1; index < kPieces; ++index) {
    const Chain<Real>& piece = pieces[index];
    for (int64_t step = length - 1; step >= 0; --step) {
      Real sum;
      const Real* into = weights.into + piece.path[step + 1] * stride;
      const int64_t tag = best_sum(piece.history + step * stride, into, stride, &sum);
      if (tag == piece.path[step]) break;
      piece.path[step] = tag;
    }
  }
}

// With a sparse transition, it looks first at the few tags whose move is not their worst. If one of
// those beats all worst moves, no other can win or tie.
template <class Real>
void walk_within_reach(const Weights<Real>& weights, Chain<Real>& chain) {
  const int64_t stride = weights.stride;
  int64_t tag = weights.tags;  // Stopping.
  for (int64_t step = chain.steps - 1; step >= 0; --step) {
    const Real* scores = chain.history + step * stride;
    const Real* into = weights.into + tag * stride;
    const Reach reach = weights.reaches[tag];
    Real floor = -kInfinity<Real>;
    if (weights.has_finite_floor) {
      prefetch(scores, -kStepsAhead * stride, stride);
      floor = best_of_worst(weights, scores)[0];
    } else {
      prefetch(scores + reach.first, -kStepsAhead * stride, reach.count);
    }
    Real sum;
    tag = reach.first + best_sum(scores + reach.first, into + reach.first, reach.count, &sum);
    if (sum <= floor) tag = best_sum(scores, into, stride, &sum);
    if (step == chain.steps - 1) chain.score = sum;
    chain.path[step] = tag;
  }
}

template <class Real>
void walk_back(const Weights<Real>& weights, Chain<Real>* chains, int count) {
  constexpr int64_t kShortestToCut = 32;
  if (weights.reaches) {
    for (int c = 0; c < count; ++c) walk_within_reach(weights, chains[c]);
  } else if (count == 1 && chains[0].steps >= kShortestToCut) {
    walk_in_pieces(weights, chains[0]);
  } else {
    walk_in_turns(weights, chains, count, /*looks_ahead=*/false);
  }
}

}  // namespace
}  // namespace ortops::crf

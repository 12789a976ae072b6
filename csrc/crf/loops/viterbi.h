// Viterbi's forward pass, with a tag in each lane.
//
//   score[0][j] = start[j] + emission[0][j]
//   score[t][j] = (max over i of score[t-1][i] + move[i][j]) + emission[t][j]
//
// Layout: a chain's history is `score`, as [steps][stride], with -inf in the spare lanes. There are
// no back-pointers: walk_back.h finds again the few that it needs.
//
// Invariant: each sum is rounded as the recurrence writes it, and a maximum is exact in any order.
// So the scores are the same on every instruction set, and whether a step is dense or pruned.
#pragma once

#include <cfloat>

#include "crf/kernels.h"
#include "crf/loops/max_plus.h"
#include "simd/lanes.h"
#include "simd/product.h"

namespace ortops::crf {
namespace {

// The forward pass of a group of chains. Each kind of step moves its chains on by one.
template <class Real>
class Forward {
 public:
  // Takes step 0.
  ORTOPS_INLINE Forward(const Weights<Real>& weights, const Chain<Real>* chains, int count)
      : weights_(weights), read_(weights.tags) {
    for (int c = 0; c < count; ++c) {
      emission_[c] = chains[c].emission;
      scores_[c] = chains[c].history;
      for (int64_t vector = 0; vector <= read_.last; ++vector) {
        const Vec<Real> start = load(weights.start + vector * lanes);
        keep(start + read_(emission_[c], vector), scores_[c] + vector * lanes);
      }
      emission_[c] += weights.tags;
    }
  }

  // For the first `count` chains, over every pair of tags.
  ORTOPS_INLINE void dense_step(int count) {
    // Tag sets tend to have 2n + 1 or 4n + 1 tags. A few left over are cheaper one by one than as
    // a vector.
    const bool tail_apart = read_.last > 1 && read_.tail <= lanes / 4;
    const int64_t vectors = tail_apart ? read_.last : read_.last + 1;
    const auto finish = [&](int c, int64_t vector, Vec<Real> best)
                            ORTOPS_INLINE_LAMBDA { arrive(c, vector, best); };
    multiply(ring_, scores_, count, weights_.panels, weights_.tags, vectors, finish);
    for (int c = 0; c < count; ++c) {
      if (tail_apart) arrive(c, read_.last, best_into_tail(scores_[c]));
      advance(c);
    }
  }

  // Lists the tags that can be a best predecessor, or returns 0 if they exceed `limit`. A tag
  // cannot if its best move scores -inf, or less than another tag's worst. Rounding keeps the order
  // of sums, so skipping it changes no bit.
  ORTOPS_INLINE int list_contenders(int c, int limit, int32_t* contenders) const {
    const Real* scores = scores_[c];
    Vec<Real> bar = splat(kLowest);
    for (int64_t at = 0; at < weights_.stride; at += lanes) {
      bar = max(bar, load(scores + at) + load(weights_.lowest + at));
    }
    bar = splat(max_of_lanes(bar)[0]);  // After a NaN the lanes may differ, and let padding in.
    if (!(bar[0] >= kLowest)) return 0;

    int count = 0;
    for (int64_t first = 0; first < weights_.stride; first += 64) {
      // A bit for each of 64 tags, set if it reaches the bar.
      uint64_t bits = 0;
      for (int64_t at = first; at < smaller(first + 64, weights_.stride); at += lanes) {
        const Vec<Real> at_best = load(scores + at) + load(weights_.highest + at);
        bits |= at_least(at_best, bar) << (at - first);
      }
      while (bits != 0) {
        if (count == limit) return 0;
        contenders[count] = static_cast<int32_t>(first + __builtin_ctzll(bits));
        ++count;
        bits &= bits - 1;  // Clears the lowest.
      }
    }
    return count;
  }

  // For chain c, from its contenders alone.
  ORTOPS_INLINE void pruned_step(int c, const int32_t* contenders, int count) {
    constexpr int kWidest = 8;
    for (int64_t first = 0; first <= read_.last; first += kWidest) {
      with_constant<kWidest>(read_.last + 1 - first, [&](auto width) ORTOPS_INLINE_LAMBDA {
        Vec<Real> best[width.value];
        ORTOPS_UNROLL
        for (auto& vector : best) vector = splat(-kInfinity<Real>);
        for (const int32_t* from = contenders; from != contenders + count; ++from) {
          const Vec<Real> score = splat(scores_[c][*from]);
          const Real* moves = weights_.moves + *from * weights_.stride + first * lanes;
          ORTOPS_UNROLL
          for (int v = 0; v < width.value; ++v) {
            best[v] = ring_.next(best[v], score, load(moves + v * lanes));
          }
        }
        ORTOPS_UNROLL
        for (int v = 0; v < width.value; ++v) arrive(c, first + v, best[v]);
      });
    }
    advance(c);
  }

  ORTOPS_INLINE bool valid() const { return validity_.holds(); }

 private:
  static constexpr int64_t lanes = kLanes<Real>;
  static constexpr Real kLowest = static_cast<Real>(kIsFloat<Real> ? -FLT_MAX : -DBL_MAX);

  // A bad emission or an overflow shows in the score that it produces, so only those need checking.
  ORTOPS_INLINE void keep(Vec<Real> score, Real* to) {
    validity_.see(score);
    store(to, score);
  }

  // Adds the emission to the best way into a vector of tags.
  ORTOPS_INLINE void arrive(int c, int64_t vector, Vec<Real> best) {
    keep(best + read_(emission_[c], vector), scores_[c] + weights_.stride + vector * lanes);
  }

  ORTOPS_INLINE void advance(int c) {
    scores_[c] += weights_.stride;
    emission_[c] += weights_.tags;
  }

  // The best way into each tag of the last vector, with the lanes holding predecessors instead.
  ORTOPS_INLINE Vec<Real> best_into_tail(const Real* scores) const {
    Vec<Real> tail = splat(-kInfinity<Real>);
    for (int lane = read_.tail - 1; lane >= 0; --lane) {
      const Real* into = weights_.into + (read_.last * lanes + lane) * weights_.stride;
      Vec<Real> best = ring_.first(load(scores), load(into));
      for (int64_t at = lanes; at < weights_.stride; at += lanes) {
        best = ring_.next(best, load(scores + at), load(into + at));
      }
      // This sets the lower lanes too, whose turn is still to come.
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
  constexpr int64_t kLongestWait = 256;
  const int limit = static_cast<int>(smaller(weights.tags * 2 / 5, kMostContenders));
  Forward<Real> pass(weights, chains, count);

  // With few tags, listing contenders costs as much as it saves.
  const bool may_prune = weights.tags >= 3 * kLanes<Real>;
  int64_t next_try = may_prune ? 1 : chains[0].steps;
  int64_t wait = 0;
  for (int64_t step = 1; step < chains[0].steps; ++step) {
    while (chains[count - 1].steps <= step) --count;  // The shortest chains end first.
    int dense = count;
    if (step >= next_try) {
      // Prune from the last chain on, so that those left for the dense step are adjacent.
      int32_t contenders[kMostContenders];
      while (dense > 0) {
        const int found = pass.list_contenders(dense - 1, limit, contenders);
        if (found <= 0) break;
        pass.pruned_step(dense - 1, contenders, found);
        --dense;
      }
      // Each failure quadruples the wait, so scores that never allow pruning pay next to nothing.
      const bool pruned_any = dense < count;
      wait = pruned_any ? 0 : smaller(4 * wait + 1, kLongestWait);
      next_try = step + wait;
    }
    if (dense > 0) pass.dense_step(dense);
  }
  return pass.valid();
}

}  // namespace
}  // namespace ortops::crf

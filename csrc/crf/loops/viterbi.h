// Viterbi's forward pass, with a tag in each lane.
//
//   score[0][j] = start[j] + emission[0][j]
//   score[t][j] = (max over i of score[t-1][i] + move[i][j]) + emission[t][j]
//
// Layout: a chain's history is `score`, as [steps][stride], with -inf in the spare lanes. There are
// no back-pointers: walk_back.h finds again the few that it needs.
//
// Invariant: each sum is rounded as the recurrence writes it, and a maximum is exact in any order.
// So the scores are the same on every instruction set, and whichever kind of step makes them.
#pragma once

#include "crf/kernels.h"
#include "crf/loops/max_plus.h"
#include "crf/loops/sifting.h"
#include "simd/lanes.h"
#include "simd/sparse_product.h"

namespace ortops::crf {
namespace {

constexpr int kLoneVectors = 5;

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
      spares_[c] = chains[c].spare;
      if (weights.sparse) prepare_sparse_scratch(ring_, read_.last + 1, spares_[c]);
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

  // The same for the only chain, if its tags fill so few vectors that each maximum would wait for
  // the one before. Odd and even predecessors then have maxima of their own.
  ORTOPS_INLINE void lone_step() {
    with_constant<kLoneVectors>(read_.last + 1, [&](auto width) ORTOPS_INLINE_LAMBDA {
      const Real* scores = scores_[0];
      const Real* moves = weights_.moves;
      Vec<Real> best[2][width.value];
      const auto take = [&](int64_t from, Vec<Real>* totals) ORTOPS_INLINE_LAMBDA {
        ORTOPS_UNROLL
        for (int v = 0; v < width.value; ++v) {
          const Vec<Real> move = load(moves + (from * width.value + v) * lanes);
          totals[v] = ring_.next(totals[v], splat(scores[from]), move);
        }
      };
      ORTOPS_UNROLL
      for (int v = 0; v < width.value; ++v) best[0][v] = best[1][v] = ring_.nothing();
      int64_t from = 0;
      ORTOPS_UNROLL_TWICE
      for (; from + 1 < weights_.tags; from += 2) {
        take(from, best[0]);
        take(from + 1, best[1]);
      }
      if (from < weights_.tags) take(from, best[0]);
      ORTOPS_UNROLL
      for (int v = 0; v < width.value; ++v) arrive(0, v, max(best[0][v], best[1][v]));
    });
    advance(0);
  }

  // The same, where most of a tag's moves are its worst. One sum then stands for all of those: it
  // is the best way in where that tag's move is such a one, and no better where it is not.
  [[gnu::noinline]] void sparse_step(int count) {
    Vec<Real> floors[kMaxGroup];
    for (int c = 0; c < count; ++c) {
      floors[c] = weights_.has_finite_floor ? best_of_worst(weights_, scores_[c]) : ring_.nothing();
    }
    const Mask<Real> tail = first_lanes<Real>(read_.tail);
    const auto finish = [&](int c, int64_t vector, Vec<Real> best) ORTOPS_INLINE_LAMBDA {
      best = max(best, floors[c]);
      if (vector == read_.last) best = tail ? best : ring_.nothing();
      arrive(c, vector, best);
    };
    multiply_sparse(ring_, scores_, count, *weights_.sparse, read_.last + 1, spares_, finish);
    for (int c = 0; c < count; ++c) advance(c);
  }

  // For chain c, by sifting.h. Returns how many vectors of moves it read.
  [[gnu::noinline]] int64_t sifted_step(int c) {
    const auto finish = [&](int64_t vector, Vec<Real> best)
                            ORTOPS_INLINE_LAMBDA { arrive(c, vector, best); };
    const int64_t read = Sifter<Real>(weights_, scores_[c]).step(finish);
    advance(c);
    return read;
  }

  // Lists the tags that can be a best predecessor. Returns how many, or less than 1 if they exceed
  // `limit`. A tag cannot if its best move scores -inf, or less than another tag's worst. Rounding
  // keeps the order of sums, so skipping it changes no bit.
  ORTOPS_INLINE int list_contenders(int c, int limit, int32_t* contenders) const {
    const Vec<Real> bar = max(splat(kLowest<Real>), best_of_worst(weights_, scores_[c]));
    if (!(bar[0] >= kLowest<Real>)) return 0;  // A NaN.
    return list_reaching(scores_[c], weights_.highest, 0, weights_.stride, bar, limit, contenders);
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
  Real* spares_[kMaxGroup];
};

// When to try a shortcut again. Each failure quadruples the wait, so scores that never allow it pay
// next to nothing.
class Patience {
 public:
  ORTOPS_INLINE explicit Patience(bool may_try) : next_try_(may_try ? 0 : INT64_MAX) {}

  ORTOPS_INLINE bool is_due(int64_t step) const { return step >= next_try_; }
  ORTOPS_INLINE void note(int64_t step, bool has_paid) {
    constexpr int64_t kLongestWait = 256;
    wait_ = has_paid ? 0 : smaller(4 * wait_ + 1, kLongestWait);
    next_try_ = step + wait_;
  }

 private:
  int64_t next_try_;
  int64_t wait_ = 0;
};

// Several short chains with a middling matrix seldom gain, and cannot make up for a failed try.
template <class Real>
ORTOPS_INLINE bool is_worth_sifting(const Weights<Real>& weights, int64_t steps, int count) {
  return weights.strip_highest && (count == 1 || steps >= 64 || weights.tags >= 768);
}

template <class Real>
bool forward(const Weights<Real>& weights, Chain<Real>* chains, int count) {
  constexpr int kMostContenders = 128;
  const int64_t vectors = weights.stride / kLanes<Real>;
  const int64_t full_cost = weights.sparse ? weights.sparse->cost : weights.tags * vectors;
  const int limit = static_cast<int>(smaller(full_cost / vectors * 2 / 5, kMostContenders));
  Forward<Real> pass(weights, chains, count);

  // With few tags, listing contenders costs as much as it saves.
  Patience pruning(weights.tags >= 3 * kLanes<Real>);
  Patience sifting(is_worth_sifting(weights, chains[0].steps, count));
  for (int64_t step = 1; step < chains[0].steps; ++step) {
    while (chains[count - 1].steps <= step) --count;  // The shortest chains end first.
    // Shortcuts take the last chain first, so that those that are left are adjacent.
    int left = count;
    if (pruning.is_due(step)) {
      int32_t contenders[kMostContenders];
      while (left > 0) {
        const int found = pass.list_contenders(left - 1, limit, contenders);
        if (found <= 0) break;
        pass.pruned_step(left - 1, contenders, found);
        --left;
      }
      pruning.note(step, /*has_paid=*/left < count);
    }
    // Chains share the reads of a dense step, so for several it is harder to beat.
    const int64_t affordable = full_cost / (left == 1 ? 2 : 5);
    while (left > 0 && sifting.is_due(step)) {
      --left;
      sifting.note(step, /*has_paid=*/pass.sifted_step(left) < affordable);
    }
    if (left > 0 && weights.sparse) {
      pass.sparse_step(left);
    } else if (left == 1 && vectors <= kLoneVectors) {
      pass.lone_step();
    } else if (left > 0) {
      pass.dense_step(left);
    }
  }
  return pass.valid();
}

}  // namespace
}  // namespace ortops::crf

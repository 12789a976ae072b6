// One Viterbi step that reads only part of a transition too large for the caches.
//
// The tags are taken a strip at a time. A predecessor's moves into a strip are skipped if even the
// best of them would score less than the worst that the strip's tags already have.
//
// Layout: Weights::strip_highest is [strip][from], the best move from each tag into each strip.
//
// Invariant: rounding keeps the order of sums, so a skipped move could have raised no maximum.
#pragma once

#include "crf/kernels.h"
#include "crf/loops/max_plus.h"
#include "simd/lanes.h"

namespace ortops::crf {
namespace {

template <class Real>
class Sifter {
 public:
  ORTOPS_INLINE Sifter(const Weights<Real>& weights, const Real* scores)
      : weights_(weights), scores_(scores) {
    find_leaders();
  }

  // Calls arrive(vector, best) for each vector of tags. Returns the vectors of moves that it read.
  template <class Arrive>
  ORTOPS_INLINE int64_t step(Arrive arrive) const {
    const int64_t vectors = weights_.stride / lanes;
    int64_t read = 0;
    for (int64_t first = 0; first < vectors; first += kStripVectors) {
      with_constant<kStripVectors>(vectors - first, [&](auto width) ORTOPS_INLINE_LAMBDA {
        Vec<Real> best[width.value];
        read += width.value * sift<width.value>(first, best);
        ORTOPS_UNROLL
        for (int v = 0; v < width.value; ++v) arrive(first + v, best[v]);
      });
    }
    return read;
  }

 private:
  static constexpr int64_t lanes = kLanes<Real>;
  static constexpr int64_t kBlock = 256;  // Predecessors that are held to one bar.

  // The best-scoring tag of each lane. Starting with these sets a high bar early.
  ORTOPS_INLINE void find_leaders() {
    Vec<Real> best = load(scores_);
    Vec<Real> winner{};
    for (int64_t at = lanes; at < weights_.stride; at += lanes) {
      const Vec<Real> next = load(scores_ + at);
      winner = next > best ? splat(static_cast<Real>(at)) : winner;
      best = max(best, next);
    }
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t tag = static_cast<int64_t>(winner[lane]) + lane;
      leaders_[lane] = static_cast<int32_t>(smaller(tag, weights_.tags - 1));
    }
  }

  template <int kVectors>
  ORTOPS_INLINE void take(const int32_t* tags, int count, int64_t first, Vec<Real>* best) const {
    for (const int32_t* from = tags; from != tags + count; ++from) {
      const Vec<Real> score = splat(scores_[*from]);
      const Real* moves = weights_.moves + *from * weights_.stride + first * lanes;
      ORTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        best[v] = ring_.next(best[v], score, load(moves + v * lanes));
      }
    }
  }

  // The lowest of the strip's real tags. It is finite, so that no dead tag reaches it.
  template <int kVectors>
  ORTOPS_INLINE Vec<Real> bar_of(int64_t first, const Vec<Real>* best) const {
    const auto real_lanes = static_cast<int>(weights_.tags - (first + kVectors - 1) * lanes);
    Vec<Real> negated =
        first_lanes<Real>(real_lanes) ? -best[kVectors - 1] : splat(-kInfinity<Real>);
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors - 1; ++v) negated = max(negated, -best[v]);
    const Real lowest = -max_of_lanes(negated)[0];
    return splat(lowest > kLowest<Real> ? lowest : kLowest<Real>);
  }

  // Returns how many predecessors it took.
  template <int kVectors>
  ORTOPS_INLINE int64_t sift(int64_t first, Vec<Real>* best) const {
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) best[v] = ring_.nothing();
    take<kVectors>(leaders_, lanes, first, best);
    int64_t taken = lanes;

    const Real* highest = weights_.strip_highest + first / kStripVectors * weights_.stride;
    for (int64_t begin = 0; begin < weights_.stride; begin += kBlock) {
      const int64_t end = smaller(begin + kBlock, weights_.stride);
      int32_t contenders[kBlock];
      const Vec<Real> bar = bar_of<kVectors>(first, best);
      const int count = list_reaching(scores_, highest, begin, end, bar, kBlock, contenders);
      take<kVectors>(contenders, count, first, best);
      taken += count;
    }
    return taken;
  }

  const Weights<Real>& weights_;
  const Real* const scores_;
  const MaxPlus<Real> ring_{};
  int32_t leaders_[lanes];
};

}  // namespace
}  // namespace ortops::crf

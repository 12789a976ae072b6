// What Viterbi's loops share.
#pragma once

#include <cfloat>

#include "crf/kernels.h"
#include "simd/lanes.h"

namespace ortops::crf {
namespace {

using namespace simd;

// Viterbi's ring, for simd/product.h: a term is a sum, and a total is the highest term.
template <class Real>
struct MaxPlus {
  Adder<Real> add;

  ORTOPS_INLINE Vec<Real> first(Vec<Real> a, Vec<Real> w) const { return add(a, w); }
  ORTOPS_INLINE Vec<Real> next(Vec<Real> total, Vec<Real> a, Vec<Real> w) const {
    return max(total, add(a, w));
  }
  ORTOPS_INLINE Vec<Real> nothing() const { return splat(-kInfinity<Real>); }
  ORTOPS_INLINE Vec<Real> empty() const { return nothing(); }
  ORTOPS_INLINE Vec<Real> join(Vec<Real> a, Vec<Real> b) const { return max(a, b); }
};

template <class Real>
constexpr Real kLowest = static_cast<Real>(kIsFloat<Real> ? -FLT_MAX : -DBL_MAX);

// Whether a chain's history and emissions overflow a second-level cache.
template <class Real>
ORTOPS_INLINE bool is_large(const Weights<Real>& weights, const Chain<Real>& chain) {
  return chain.steps * weights.stride > (1 << 16);
}

// The score that every tag is sure of, by some tag's worst move.
template <class Real>
ORTOPS_INLINE Vec<Real> best_of_worst(const Weights<Real>& weights, const Real* scores) {
  Vec<Real> best = splat(-kInfinity<Real>);
  for (int64_t at = 0; at < weights.stride; at += kLanes<Real>) {
    best = max(best, load(scores + at) + load(weights.lowest + at));
  }
  return splat(max_of_lanes(best)[0]);  // After a NaN the lanes may differ, and let padding in.
}

// Lists the tags from `begin` to `end` whose score and best move add up to the bar or more.
// Returns how many, or -1 if they exceed `limit`.
template <class Real>
ORTOPS_INLINE int list_reaching(const Real* scores, const Real* highest, int64_t begin, int64_t end,
                                Vec<Real> bar, int limit, int32_t* tags) {
  int count = 0;
  for (int64_t first = begin; first < end; first += 64) {
    uint64_t bits = 0;  // One for each of 64 tags.
    for (int64_t at = first; at < smaller(first + 64, end); at += kLanes<Real>) {
      bits |= at_least(load(scores + at) + load(highest + at), bar) << (at - first);
    }
    while (bits != 0) {
      if (count == limit) return -1;
      tags[count] = static_cast<int32_t>(first + __builtin_ctzll(bits));
      ++count;
      bits &= bits - 1;  // Clears the lowest.
    }
  }
  return count;
}

}  // namespace
}  // namespace ortops::crf

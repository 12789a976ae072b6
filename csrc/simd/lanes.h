// Work across the lanes of a vector: shuffles and reductions.
#pragma once

#include "simd/vector.h"

namespace ortops::simd {
namespace {

// Lane i of the result is lane Pattern::source(i) of a followed by b.
template <class Pattern, class V, int... kLane>
ORTOPS_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(kLane)...);
#else
  return __builtin_shuffle(a, b, Mask<Element<V>>{Pattern::source(kLane)...});
#endif
}

template <class Pattern, class V>
ORTOPS_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes<Element<V>>>{});
}

template <int kDistance>
struct Partner {
  static constexpr int source(int lane) { return lane ^ kDistance; }
};

// Combines each lane with the one kDistance away, then half as far, down to its neighbour.
template <int kDistance, class V, class Combine>
ORTOPS_INLINE V fold_lanes(V vector, Combine combine) {
  vector = combine(vector, shuffle<Partner<kDistance>>(vector, vector));
  if constexpr (kDistance > 1) return fold_lanes<kDistance / 2>(vector, combine);
  return vector;
}

// These two leave their result in every lane.
template <class V>
ORTOPS_INLINE V max_of_lanes(V vector) {
  const auto larger = [](V a, V b) ORTOPS_INLINE_LAMBDA { return max(a, b); };
  return fold_lanes<kLanes<Element<V>> / 2>(vector, larger);
}

template <class V>
ORTOPS_INLINE V sum_of_lanes(V vector) {
  const auto sum = [](V a, V b) ORTOPS_INLINE_LAMBDA { return a + b; };
  return fold_lanes<kLanes<Element<V>> / 2>(vector, sum);
}

}  // namespace
}  // namespace ortops::simd

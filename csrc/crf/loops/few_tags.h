// Viterbi for one sequence with few tags. There the time goes to waiting: each step needs the last.
//
//   score[t][j] = (max over i of score[t-1][i] + move[i][j]) + emission[t][j]
//   from[t][j]  = the lowest i that gives that maximum
//
// So the scores stay in registers, the maximum is a tree, and `from` is found beside that chain
// rather than in it. The walk back is then one load a step.
//
// Layout: the chain's history is `from`, as [steps][stride] of int32.
//
// Invariant: the sums and the ties are those of viterbi.h and walk_back.h.
#pragma once

#include "crf/kernels.h"
#include "crf/loops/max_plus.h"
#include "crf/loops/walk_back.h"

namespace ortops::crf {
namespace {

// As many as two vectors hold. With more, the sums of a step no longer fit the registers.
constexpr int kFewTags = 2 * kLanes<float> < 18 ? 2 * kLanes<float> : 18;

template <int kFirst, int kCount>
ORTOPS_INLINE Vec<float> highest_of(const Vec<float>* sums) {
  if constexpr (kCount == 1) {
    return sums[kFirst];
  } else {
    constexpr int kHalf = (kCount + 1) / 2;
    return max(highest_of<kFirst, kHalf>(sums), highest_of<kFirst + kHalf, kCount - kHalf>(sums));
  }
}

template <int kLane>
struct Everywhere {
  static constexpr int source(int) { return kLane; }
};

// Puts the score of each tag in every lane of a vector of its own.
template <int... kTag>
ORTOPS_INLINE void spread_scores(const Vec<float>* scores, Vec<float>* each,
                                 std::integer_sequence<int, kTag...>) {
  constexpr int lanes = kLanes<float>;
  ((each[kTag] = shuffle<Everywhere<kTag % lanes>>(scores[kTag / lanes], scores[kTag / lanes])),
   ...);
}

template <int kTags>
[[gnu::noinline]] bool decode_with_tags(const Weights<float>& weights, Chain<float>& chain) {
  constexpr int lanes = kLanes<float>;
  constexpr int kVectors = (kTags + lanes - 1) / lanes;
  constexpr int kStride = kVectors * lanes;
  const RowReader<float> read(kTags);
  const float* moves = weights.moves;
  const float* emission = chain.emission;
  const int64_t steps = chain.steps;
  int32_t* const from = reinterpret_cast<int32_t*>(chain.history);
  Validity<float> validity;

  Vec<float> scores[kVectors];
  ORTOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    scores[v] = load(weights.start + v * lanes) + read(emission, v);
    validity.see(scores[v]);
  }
  for (int64_t step = 1; step < steps; ++step) {
    emission += kTags;
    Vec<float> each[kTags];
    spread_scores(scores, each, std::make_integer_sequence<int, kTags>{});
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Vec<float> sums[kTags];
      ORTOPS_UNROLL_FULLY
      for (int tag = 0; tag < kTags; ++tag) {
        sums[tag] = each[tag] + load(moves + tag * kStride + v * lanes);
      }
      const Vec<float> best = highest_of<0, kTags>(sums);
      scores[v] = best + read(emission, v);
      validity.see(scores[v]);

      Vec<int32_t> winner = splat(kTags - 1);
      ORTOPS_UNROLL_FULLY
      for (int tag = kTags - 2; tag >= 0; --tag) winner = sums[tag] >= best ? splat(tag) : winner;
      store(from + step * kStride + v * lanes, winner);
    }
  }
  if (!validity.holds()) return false;

  float last[kStride];
  __builtin_memcpy(last, scores, sizeof last);
  float total;
  int64_t tag = best_short_sum<kVectors>(last, weights.into + kTags * kStride, &total);
  chain.score = total;
  int64_t* const path = chain.path;
  for (int64_t step = steps - 1; step > 0; --step) {
    path[step] = tag;
    tag = (from + step * kStride)[tag];
  }
  path[0] = tag;
  return true;
}

inline bool viterbi_of_few_tags(const Weights<float>& weights, Chain<float>* chains, int count) {
  bool is_valid = true;
  with_constant<kFewTags>(weights.tags, [&](auto tags) ORTOPS_INLINE_LAMBDA {
    for (int c = 0; c < count; ++c) is_valid &= decode_with_tags<tags.value>(weights, chains[c]);
  });
  return is_valid;
}

}  // namespace
}  // namespace ortops::crf

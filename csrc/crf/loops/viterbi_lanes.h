// Viterbi with a sequence in each lane. With few tags, this wastes no lanes and needs no work
// across them.
//
//   score[t][j] = (max over i of score[t-1][i] + move[i][j]) + emission[t][j]
//   path[t]     = argmax over i of score[t][i] + move[i][path[t+1]]
//
// Layout: one vector of chains shares one history, [steps][tags][lanes]. The emissions are
// transposed into it a few steps ahead, and the scores replace them there.
//
// Invariant: chains are sorted longest first, so at any step those that have not ended are in the
// first lanes. The other lanes compute on a copy of the first chain's emissions, and are ignored.
// The sums and the ties are those of viterbi.h and walk_back.h.
#pragma once

#include "crf/loops/in_lanes.h"
#include "crf/loops/max_plus.h"

namespace ortops::crf {
namespace {

// For up to one vector of chains. False if a score is NaN or +inf.
inline bool forward_in_lanes(const Weights<float>& weights, const Chain<float>* chains, int count) {
  const int64_t tags = weights.tags;
  const float* const moves = weights.moves;
  Floats* history = reinterpret_cast<Floats*>(chains[0].history);
  const LaneProduct times(tags, weights.stride);
  const MaxPlus<float> ring;
  Validity<float> overall;

  for_each_block(chains, count, [&](int64_t step, int64_t end, int live) ORTOPS_INLINE_LAMBDA {
    transpose_emissions(chains, live, step * tags, end * tags, history);
    Validity<float> validity;
    if (step == 0) {
      for (int64_t tag = 0; tag < tags; ++tag) {
        history[tag] += splat(weights.start[tag]);
        validity.see(history[tag]);
      }
      ++step;
    }
    for (; step < end; ++step) {
      Floats* scores = history + step * tags;
      times(ring, scores - tags, moves, [&](int64_t to, Floats best) ORTOPS_INLINE_LAMBDA {
        scores[to] += best;
        validity.see(scores[to]);
      });
    }
    const Mask<float> idle = ~first_lanes<float>(live);
    overall.valid &= validity.valid | idle;
  });
  return overall.holds();
}

// The walk back through one vector of chains.
struct LaneWalk {
  Chain<float>* chains;
  int count;
  int started = 0;             // How many chains reach as far as the current step.
  const float* into[kChains];  // The scores of moving to each lane's next tag; at first, to stop.

  ORTOPS_INLINE LaneWalk(const Weights<float>& weights, Chain<float>* first, int64_t size)
      : chains(first), count(static_cast<int>(size)) {
    for (auto& row : into) row = weights.into + weights.tags * weights.stride;
  }

  ORTOPS_INLINE void step_back(const Weights<float>& weights, int64_t step) {
    const int64_t tags = weights.tags;
    const int64_t stride = weights.stride;
    const Floats* scores = reinterpret_cast<const Floats*>(chains[0].history) + step * tags;

    // The tags compete in order, and only a higher sum displaces the winner.
    Floats best = splat(-kInfinity<float>);
    Vec<int32_t> winner{};
    Vec<int32_t> tag{};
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
      ORTOPS_UNROLL
      for (int k = 0; k < 4; ++k) compete(scores[at + k], moves[k]);
    }
    if (at < tags) {
      transpose_four(into, at, moves);  // Rows are whole vectors, so this stays inside them.
      ORTOPS_UNROLL
      for (int k = 0; k < 3; ++k) {
        if (at + k < tags) compete(scores[at + k], moves[k]);
      }
    }

    while (started < count && chains[started].steps > step) {
      chains[started].score = best[started];
      ++started;
    }
    const float* rows = weights.into;
    ORTOPS_UNROLL
    for (int lane = 0; lane < kChains; ++lane) {
      if (lane >= started) break;
      chains[lane].path[step] = winner[lane];
      into[lane] = rows + winner[lane] * stride;
    }
  }
};

inline bool viterbi_in_lanes(const Weights<float>& weights, Chain<float>* chains, int count) {
  const bool has_second = count > kChains;
  LaneWalk first(weights, chains, smaller(count, kChains));
  LaneWalk second(weights, chains + first.count, count - first.count);
  if (!forward_in_lanes(weights, first.chains, first.count)) return false;
  if (has_second && !forward_in_lanes(weights, second.chains, second.count)) return false;
  // A walk waits on its own last step, so two of them take turns.
  for (int64_t step = chains[0].steps - 1; step >= 0; --step) {
    first.step_back(weights, step);
    if (has_second && step < second.chains[0].steps) second.step_back(weights, step);
  }
  return true;
}

}  // namespace
}  // namespace ortops::crf

// What the loops with a sequence in each lane share. There a vector holds one tag of each.
#pragma once

#include "crf/kernels.h"
#include "simd/transpose.h"

namespace ortops::crf {
namespace {

using namespace simd;

using Floats = Vec<float>;
constexpr int kChains = kLanes<float>;
// This many steps of transposed values stay in the first-level cache.
constexpr int64_t kStepsAtOnce = 16;

// Calls visit(begin, end, count) for blocks of steps within which no chain ends. `count` chains
// reach that far.
template <class Visit>
ORTOPS_INLINE void for_each_block(const Chain<float>* chains, int count, Visit visit) {
  int64_t step = 0;
  while (step < chains[0].steps) {
    while (chains[count - 1].steps <= step) --count;
    const int64_t end = smaller(chains[count - 1].steps, step + kStepsAtOnce);
    visit(step, end, count);
    step = end;
  }
}

// Puts emission values [begin, end) of every chain in its lane. Idle lanes get the first chain's.
ORTOPS_INLINE void transpose_emissions(const Chain<float>* chains, int count, int64_t begin,
                                       int64_t end, Floats* to) {
  const float* rows[kChains];
  ORTOPS_UNROLL
  for (int lane = 0; lane < kChains; ++lane) rows[lane] = chains[lane < count ? lane : 0].emission;
  if (end - begin < 4) {
    for (int64_t at = begin; at < end; ++at) {
      ORTOPS_UNROLL
      for (int lane = 0; lane < kChains; ++lane) to[at][lane] = rows[lane][at];
    }
    return;
  }
  for (int64_t at = begin; at < end - 4; at += 4) transpose_four(rows, at, to + at);
  // The last four overlap those before them rather than pass the end.
  transpose_four(rows, end - 4, to + end - 4);
}

// Multiplies one step's vectors by a square matrix, [from][stride], in a ring of simd/product.h.
class LaneProduct {
 public:
  ORTOPS_INLINE LaneProduct(int64_t tags, int64_t stride)
      : tags_(tags),
        stride_(stride),
        strips_((tags + kWidest - 1) / kWidest),
        narrow_(tags / strips_),
        wider_strips_(tags % strips_) {}

  // Calls finish(to, total) for each tag.
  template <class Ring, class Finish>
  ORTOPS_INLINE void operator()(const Ring& ring, const Floats* inputs, const float* matrix,
                                Finish finish) const {
    int64_t first = 0;
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const int64_t width = strip < wider_strips_ ? narrow_ + 1 : narrow_;
      with_constant<kWidest>(width, [&](auto constant) ORTOPS_INLINE_LAMBDA {
        multiply_strip<constant.value>(ring, inputs, matrix + first, first, finish);
      });
      first += width;
    }
  }

 private:
  // The tags are split into strips of nearly equal width, whose totals fit the registers.
  static constexpr int kWidest = kRegisters == 16 ? 12 : 16;

  template <int kWidth, class Ring, class Finish>
  ORTOPS_INLINE void multiply_strip(const Ring& ring, const Floats* inputs, const float* weights,
                                    int64_t first, Finish& finish) const {
    Floats totals[kWidth];
    ORTOPS_UNROLL
    for (int to = 0; to < kWidth; ++to) totals[to] = ring.first(splat(weights[to]), inputs[0]);
    for (int64_t from = 1; from < tags_; ++from) {
      weights += stride_;
      ORTOPS_UNROLL
      for (int to = 0; to < kWidth; ++to) {
        totals[to] = ring.next(totals[to], splat(weights[to]), inputs[from]);
      }
    }
    ORTOPS_UNROLL
    for (int to = 0; to < kWidth; ++to) finish(first + to, totals[to]);
  }

  int64_t tags_;
  int64_t stride_;
  int64_t strips_;
  int64_t narrow_;
  int64_t wider_strips_;
};

}  // namespace
}  // namespace ortops::crf

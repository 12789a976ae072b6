// The recurrence, floors and error bound of forward_backward.h, with a sequence in each lane. With
// few tags, this wastes no lanes, and a step's maximum and sums need no work across them.
//
// Layout: the first chain's history serves them all, in vectors: emitted [steps][tags]; alpha
// [steps][tags], which the marginals replace; the shifts, the scales and the overlaps [steps] each;
// and two rows [tags] for the latest product and beta.
//
// Invariant: chains are sorted longest first, so at any step those that have not ended are in the
// first lanes. The others compute on the first chain's emissions, and nothing reads their results.
#pragma once

#include "crf/loops/forward_backward.h"
#include "crf/loops/in_lanes.h"

namespace ortops::crf {
namespace {

class LaneTrellis {
 public:
  static int64_t history_vectors(int64_t steps, int64_t tags) {
    return steps * (2 * tags + 3) + 2 * tags;
  }

  LaneTrellis(const Odds<float>& odds, Chain<float>* chains, int count)
      : odds_(odds), chains_(chains), count_(count), tags_(odds.tags), times_(tags_, odds.stride) {
    const int64_t steps = chains[0].steps;
    emitted_ = reinterpret_cast<Floats*>(chains[0].history);
    alpha_ = emitted_ + steps * tags_;
    shifts_ = alpha_ + steps * tags_;
    scales_ = shifts_ + steps;
    overlaps_ = scales_ + steps;
    product_ = overlaps_ + steps;
    beta_ = product_ + tags_;
  }

  // False if an emission is NaN or +inf.
  bool forward() {
    Validity<float> validity;
    for (int64_t tag = 0; tag < tags_; ++tag) product_[tag] = floored(odds_.start[tag]);
    for_each_block(chains_, count_, [&](int64_t begin, int64_t end, int count) {
      transpose_emissions(chains_, count, begin * tags_, end * tags_, emitted_);
      for (int64_t step = begin; step < end; ++step) {
        Floats* alpha = alpha_ + step * tags_;
        shifts_[step] = exponentiate(emitted_ + step * tags_, validity);
        if (step > 0) multiply(alpha - tags_, odds_.moves);
        scales_[step] = weigh(emitted_ + step * tags_, alpha);
      }
    });
    return validity.holds();
  }

  // Turns alpha into the marginals times the overlaps.
  void backward() {
    int started = 0;
    for (int64_t step = chains_[0].steps - 1; step >= 0; --step) {
      if (started > 0) multiply(beta_, odds_.into);
      if (started < count_ && chains_[started].steps > step) {
        const Mask<float> goes_on = first_lanes<float>(started);
        for (int64_t tag = 0; tag < tags_; ++tag) {
          product_[tag] = goes_on ? product_[tag] : floored(odds_.stop[tag]);
        }
        while (started < count_ && chains_[started].steps > step) ++started;
      }
      Floats* alpha = alpha_ + step * tags_;
      Floats overlap{};
      for (int64_t tag = 0; tag < tags_; ++tag) {
        alpha[tag] *= product_[tag];
        overlap += alpha[tag];
      }
      overlaps_[step] = overlap;
      weigh(emitted_ + step * tags_, beta_);
    }
  }

  void finish() {
    Floats noise{};
    for (int lane = 0; lane < count_; ++lane) {
      add_up(lane);
      noise[lane] = chains_[lane].error < 1 ? static_cast<float>(chains_[lane].error) : 1;
    }
    for_each_block(chains_, count_, [&](int64_t begin, int64_t end, int count) {
      for (int64_t step = begin; step < end; ++step) {
        Floats* row = alpha_ + step * tags_;
        for (int64_t tag = 0; tag < tags_; ++tag) {
          const Floats marginal = row[tag] / overlaps_[step];
          row[tag] = marginal > noise ? marginal : Floats{};
        }
      }
      write_marginals(count, begin * tags_, end * tags_);
    });
  }

 private:
  ORTOPS_INLINE static Floats floored(float odds) { return splat(odds + kFloor<float>); }

  // In place, as exp(emission - shift). Returns the shift.
  ORTOPS_INLINE Floats exponentiate(Floats* row, Validity<float>& validity) const {
    Floats top = splat(-kInfinity<float>);
    for (int64_t tag = 0; tag < tags_; ++tag) {
      validity.see(row[tag]);
      top = max(top, row[tag]);
    }
    top = top == -kInfinity<float> ? Floats{} : top;  // Or the differences would be NaN.
    for (int64_t tag = 0; tag < tags_; ++tag) {
      row[tag] = floored_exp<float, Floor<float>::kPower>(row[tag] - top);
    }
    return top;
  }

  // Not inlined, so that both passes share one copy of the unrolled strips.
  [[gnu::noinline]] void multiply(const Floats* inputs, const float* matrix) {
    Floats* const product = product_;
    times_(FlooredSumProduct<float>{}, inputs, matrix,
           [product](int64_t tag, Floats total) ORTOPS_INLINE_LAMBDA { product[tag] = total; });
  }

  // to = product * emitted, scaled to sum to 1. Returns the sum that it had.
  ORTOPS_INLINE Floats weigh(const Floats* emitted, Floats* to) const {
    Floats total{};
    for (int64_t tag = 0; tag < tags_; ++tag) {
      to[tag] = max(product_[tag] * emitted[tag], splat(kFloor<float>));
      total += to[tag];
    }
    const Floats scale = 1.0f / total;
    for (int64_t tag = 0; tag < tags_; ++tag) to[tag] *= scale;
    return total;
  }

  // Sets one chain's log partition and error bound.
  void add_up(int lane) {
    Chain<float>& chain = chains_[lane];
    const double floors = floors_of_a_step<float>(tags_);
    double shifts = odds_.ends_shift + static_cast<double>(chain.steps - 1) * odds_.move_shift;
    double error = 0;
    LogOfProduct scales;
    for (int64_t step = 0; step < chain.steps; ++step) {
      const double scale = scales_[step][lane];
      shifts += shifts_[step][lane];
      scales.multiply(scale);
      error += floors / (scale * overlaps_[step][lane]);
    }
    scales.multiply(overlaps_[chain.steps - 1][lane]);
    chain.score = shifts + scales.value();
    chain.error = error;
  }

  // Takes values [begin, end) out of their lanes.
  ORTOPS_INLINE void write_marginals(int count, int64_t begin, int64_t end) const {
    float* rows[kChains] = {};
    for (int lane = 0; lane < count; ++lane) rows[lane] = chains_[lane].marginals;
    int64_t at = begin;
    for (; at + 4 <= end; at += 4) scatter_four(alpha_ + at, rows, count, at);
    for (; at < end; ++at) {
      for (int lane = 0; lane < count; ++lane) rows[lane][at] = alpha_[at][lane];
    }
  }

  const Odds<float>& odds_;
  Chain<float>* const chains_;
  const int count_;
  const int64_t tags_;
  const LaneProduct times_;
  Floats* emitted_;
  Floats* alpha_;
  Floats* shifts_;
  Floats* scales_;
  Floats* overlaps_;
  Floats* product_;
  Floats* beta_;
};

inline bool forward_backward_in_lanes(const Odds<float>& odds, Chain<float>* chains, int count) {
  [[maybe_unused]] const FlushToZero flush;  // The floors make up for what this drops.
  LaneTrellis trellis(odds, chains, count);
  if (!trellis.forward()) return false;
  trellis.backward();
  trellis.finish();
  return true;
}

}  // namespace
}  // namespace ortops::crf

// Marginals by the forward-backward algorithm on odds, rescaled at each step.
//
//   emitted[t]  = exp(emission[t] - its maximum)
//   alpha[t]    = (alpha[t-1] x moves) * emitted[t], scaled to sum to 1
//   beta[t]     = (moves x beta[t+1]) * emitted[t], likewise
//   marginal[t] = alpha[t] * (moves x beta[t+1]), likewise
//
// where x is the matrix product and * is by element. The logarithms of alpha's scales add up to
// the log partition. This takes two multiply-adds per pair of tags where logarithms take an exp,
// but it can underflow.
//
// Layout: a chain's history holds, in rows of `stride`: alpha [steps], which the marginals replace;
// emitted [steps]; the latest matrix product; the latest beta. Then come the scales, one a step.
//
// Invariant: no value falls below a floor, so each is an upper bound. What the floors add at one
// step is at most a few floors per tag, out of that step's total. The sum of those ratios bounds
// the error, and the caller decides whether to redo the work.
#pragma once

#include "crf/kernels.h"
#include "simd/exp.h"
#include "simd/lanes.h"
#include "simd/sparse_product.h"

namespace ortops::crf {
namespace {

using namespace simd;

template <class Real>
constexpr Real kFloor = Floor<Real>::kValue;

// The usual ring, for simd/product.h, but with totals that start from the floor.
template <class Real>
struct FlooredSumProduct {
  ORTOPS_INLINE Vec<Real> first(Vec<Real> a, Vec<Real> w) const { return next(empty(), a, w); }
  ORTOPS_INLINE Vec<Real> next(Vec<Real> total, Vec<Real> a, Vec<Real> w) const {
    return multiply_add(a, w, total);
  }
  ORTOPS_INLINE Vec<Real> empty() const { return splat(kFloor<Real>); }
  ORTOPS_INLINE Vec<Real> nothing() const { return Vec<Real>{}; }
  ORTOPS_INLINE Vec<Real> join(Vec<Real> a, Vec<Real> b) const { return a + b; }
};

// The most that the floors can add at one step, in a row of this width.
template <class Real>
ORTOPS_INLINE double floors_of_a_step(int64_t width) {
  return 8.0 * kFloor<Real> * static_cast<double>(width);
}

// Takes a logarithm only when the product nears the end of its range.
class LogOfProduct {
 public:
  ORTOPS_INLINE void multiply(double factor) {
    const double product = product_ * factor;
    if (product > 1e-200 && product < 1e200) {
      product_ = product;
      return;
    }
    logarithm_ += __builtin_log(product_) + __builtin_log(factor);
    product_ = 1;
  }
  ORTOPS_INLINE double value() const { return logarithm_ + __builtin_log(product_); }

 private:
  double logarithm_ = 0;
  double product_ = 1;
};

// One chain's work between two matrix products.
template <class Real>
class Trellis {
 public:
  // The size of the layout that the constructor makes.
  static int64_t history_rows(int64_t steps, int64_t stride) {
    const int64_t rows_of_scales = (steps + stride - 1) / stride;
    return 2 * steps + 2 + rows_of_scales;
  }

  Trellis() = default;
  Trellis(const Odds<Real>& odds, Chain<Real>& chain)
      : chain_(&chain), tags_(odds.tags), vectors_(odds.stride / kLanes<Real>) {
    alpha_ = reinterpret_cast<Vec<Real>*>(chain.history);
    emitted_ = alpha_ + chain.steps * vectors_;
    product_ = emitted_ + chain.steps * vectors_;
    beta_ = product_ + vectors_;
    scales_ = reinterpret_cast<Real*>(beta_ + vectors_);
    chain.score = odds.ends_shift + static_cast<double>(chain.steps - 1) * odds.move_shift;
    chain.error = 0;
  }

  ORTOPS_INLINE void set_product(int64_t vector, Vec<Real> total) { product_[vector] = total; }

  void copy_product(Real* to) const { __builtin_memcpy(to, product_, vectors_ * sizeof *product_); }

  // The odds of starting, or of stopping, stand in for the first product of a pass.
  void begin_with(const Real* odds) {
    for (int64_t v = 0; v < vectors_; ++v)
      product_[v] = load(odds + v * kLanes<Real>) + kFloor<Real>;
  }

  // From the product, makes the step's alpha, and returns it as the next row to multiply.
  ORTOPS_INLINE const Real* forward(int64_t step, Validity<Real>& validity) {
    Vec<Real>* emitted = emitted_ + step * vectors_;
    const Real shift = exponentiate_emissions(step, emitted, validity);
    Vec<Real>* alpha = alpha_ + step * vectors_;
    scales_[step] = weigh(emitted, alpha);
    chain_->score += static_cast<double>(shift);
    all_scales_.multiply(scales_[step]);
    if (step == chain_->steps - 1) chain_->score += all_scales_.value();
    return reinterpret_cast<const Real*>(alpha);
  }

  // From the product, makes the step's beta, and returns it as the next row to multiply. Also
  // turns alpha into the marginals times a new scale.
  ORTOPS_INLINE const Real* backward(int64_t step) {
    Vec<Real>* alpha = alpha_ + step * vectors_;
    Vec<Real> total{};
    for (int64_t v = 0; v < vectors_; ++v) {
      alpha[v] *= product_[v];
      total += alpha[v];
    }
    const Real overlap = sum_of_lanes(total)[0];
    // At the last step the product is the odds of stopping, which complete the log partition.
    if (step == chain_->steps - 1) chain_->score += __builtin_log(overlap);
    const double floors = floors_of_a_step<Real>(vectors_ * kLanes<Real>);
    chain_->error += floors / overlap / scales_[step];
    scales_[step] = overlap;
    weigh(emitted_ + step * vectors_, beta_);
    return reinterpret_cast<const Real*>(beta_);
  }

  // Scales the marginals. What the floors alone can explain becomes 0, so that an impossible tag
  // has exactly that.
  void finish() {
    const bool is_usable = chain_->error < 1;
    if (!is_usable) return;
    const Vec<Real> noise = splat(static_cast<Real>(chain_->error));
    for (int64_t step = 0; step < chain_->steps; ++step) {
      Vec<Real>* row = alpha_ + step * vectors_;
      for (int64_t v = 0; v < vectors_; ++v) {
        const Vec<Real> marginal = row[v] / scales_[step];
        row[v] = marginal > noise ? marginal : Vec<Real>{};
      }
    }
  }

 private:
  // emitted = exp(the step's emissions - shift). Returns the shift.
  ORTOPS_INLINE Real exponentiate_emissions(int64_t step, Vec<Real>* emitted,
                                            Validity<Real>& validity) const {
    const RowReader<Real> read(tags_);
    const Mask<Real> tail = first_lanes<Real>(read.tail);
    Vec<Real> top = splat(-kInfinity<Real>);
    for (int64_t v = 0; v < vectors_; ++v) {
      Vec<Real> emission = read(chain_->emission + step * tags_, v);
      if (v == read.last) emission = tail ? emission : splat(-kInfinity<Real>);
      validity.see(emission);
      emitted[v] = emission;
      top = max(top, emission);
    }
    top = max_of_lanes(top);
    if (top[0] == -kInfinity<Real>) top = Vec<Real>{};  // Or the differences would be NaN.
    for (int64_t v = 0; v < vectors_; ++v) {
      emitted[v] = floored_exp<Real, Floor<Real>::kPower>(emitted[v] - top);
    }
    return top[0];
  }

  // to = product * emitted, scaled to sum to 1. Returns the sum that it had.
  ORTOPS_INLINE Real weigh(const Vec<Real>* emitted, Vec<Real>* to) const {
    Vec<Real> total{};
    for (int64_t v = 0; v < vectors_; ++v) {
      to[v] = max(product_[v] * emitted[v], splat(kFloor<Real>));
      total += to[v];
    }
    total = sum_of_lanes(total);
    const Vec<Real> scale = Real{1} / total;
    for (int64_t v = 0; v < vectors_; ++v) to[v] *= scale;
    return total[0];
  }

  Chain<Real>* chain_;
  int64_t tags_;
  int64_t vectors_;
  Vec<Real>* alpha_;
  Vec<Real>* emitted_;
  Vec<Real>* product_;
  Vec<Real>* beta_;
  Real* scales_;
  LogOfProduct all_scales_;
};

// Takes a group of chains through one pass or both.
template <class Real>
class Passes {
 public:
  Passes(const Odds<Real>& odds, Chain<Real>* chains, int count)
      : odds_(odds), chains_(chains), count_(count), vectors_(odds.stride / kLanes<Real>) {
    for (int c = 0; c < count; ++c) {
      trellises_[c] = Trellis<Real>(odds, chains[c]);
      spares_[c] = chains[c].spare;
    }
  }

  // False if an emission is NaN or +inf.
  bool forward() {
    Validity<Real> validity;
    begin(odds_.start, odds_.forward);
    int active = count_;
    for (int64_t step = 0; step < chains_[0].steps; ++step) {
      while (chains_[active - 1].steps <= step) --active;
      if (step > 0) multiply_by(odds_.forward, active);
      for (int c = 0; c < active; ++c) rows_[c] = trellises_[c].forward(step, validity);
    }
    return validity.holds();
  }

  // Each chain goes back from its own last step, so again the shortest end first.
  void backward() {
    begin(odds_.stop, odds_.backward);
    int active = count_;
    for (int64_t done = 0; done < chains_[0].steps; ++done) {
      while (chains_[active - 1].steps <= done) --active;
      if (done > 0) multiply_by(odds_.backward, active);
      for (int c = 0; c < active; ++c) {
        rows_[c] = trellises_[c].backward(chains_[c].steps - 1 - done);
      }
    }
    for (int c = 0; c < count_; ++c) trellises_[c].finish();
  }

  // The product with which the first chain's latest pass would go on.
  void carry_on(const OddsMatrix<Real>& matrix, Real* product) {
    multiply_by(matrix, /*active=*/1);
    trellises_[0].copy_product(product);
  }

 private:
  void begin(const Real* ends, const OddsMatrix<Real>& matrix) {
    for (int c = 0; c < count_; ++c) {
      trellises_[c].begin_with(ends);
      if (matrix.sparse) prepare_sparse_scratch(ring_, vectors_, spares_[c]);
    }
  }

  // Not inlined, so that both passes share one copy of the unrolled tiles.
  [[gnu::noinline]] void multiply_by(const OddsMatrix<Real>& matrix, int active) {
    const auto finish = [&](int c, int64_t vector, Vec<Real> total)
                            ORTOPS_INLINE_LAMBDA { trellises_[c].set_product(vector, total); };
    if (matrix.sparse) {
      multiply_sparse(ring_, rows_, active, *matrix.sparse, vectors_, spares_, finish);
    } else {
      multiply(ring_, rows_, active, matrix.panels, odds_.tags, vectors_, finish);
    }
  }

  [[maybe_unused]] const FlushToZero flush_{};  // The floors make up for what this drops.
  const Odds<Real>& odds_;
  Chain<Real>* const chains_;
  const int count_;
  const int64_t vectors_;
  const FlooredSumProduct<Real> ring_{};
  Trellis<Real> trellises_[kMaxGroup];
  const Real* rows_[kMaxGroup];
  Real* spares_[kMaxGroup];
};

template <class Real>
bool forward_backward(const Odds<Real>& odds, Chain<Real>* chains, int count, Real* before) {
  Passes<Real> passes(odds, chains, count);
  if (!passes.forward()) return false;
  passes.backward();
  if (before) passes.carry_on(odds.backward, before);
  return true;
}

template <class Real>
bool forward_only(const Odds<Real>& odds, Chain<Real>& chain, Real* after) {
  Passes<Real> passes(odds, &chain, /*count=*/1);
  if (!passes.forward()) return false;
  passes.carry_on(odds.forward, after);
  return true;
}

}  // namespace
}  // namespace ortops::crf

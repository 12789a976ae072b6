// Marginals by the forward-backward algorithm on probabilities, rescaled at each step.
//
// That takes two multiply-adds per pair of tags where logarithms take an exp, but it can underflow. So no value may
// fall below a floor. Each is then an upper bound, and what the floors add at one step is at most a few floors per
// tag, out of that step's total. The sum of those ratios bounds the error, and the caller decides whether to redo.
#pragma once

#include "crf/kernels.h"
#include "simd/product.h"

namespace ortops::simd {
namespace {

template <class Real>
constexpr Real kFloor = static_cast<Real>(sizeof(Real) == 4 ? kFloatFloor : kDoubleFloor);

template <class Real>
struct SumProduct {
  ORTOPS_INLINE Vec<Real> first(Vec<Real> a, Vec<Real> w) const { return next(splat(kFloor<Real>), a, w); }
  ORTOPS_INLINE Vec<Real> next(Vec<Real> total, Vec<Real> a, Vec<Real> w) const { return multiply_add(a, w, total); }
};

// Some x86 cores take a hundred cycles over a subnormal result. The floors make up for dropping them.
struct FlushToZero {
#ifdef __SSE2__
  unsigned saved = _mm_getcsr();
  FlushToZero() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved); }
#endif
};

// exp(x) for x <= 0, but no less than about the floor.
template <class Real>
ORTOPS_INLINE Vec<Real> floored_exp(Vec<Real> x) {
  constexpr bool single = sizeof(Real) == 4;
  constexpr int kFractionBits = single ? 23 : 52, kTerms = single ? 7 : 13;
  constexpr double kLn2 = 0.693147180559945309417, kLn2Head = 0.693359375, kLn2Tail = -2.121944400546905827679e-4;
  const auto constant = [](double value) ORTOPS_INLINE_LAMBDA { return splat(static_cast<Real>(value)); };
  x = max(x, constant((single ? -110 : -990) * kLn2));
  // Adding this leaves round(x / ln 2) in the low bits.
  const Vec<Real> rounder = constant(1.5 * static_cast<double>(int64_t{1} << kFractionBits));
  const Vec<Real> shifted = multiply_add(x, constant(1 / kLn2), rounder), twos = shifted - rounder;
  const Vec<Real> rest = multiply_add(twos, constant(-kLn2Tail), multiply_add(twos, constant(-kLn2Head), x));
  double factorial = 1;
  ORTOPS_UNROLL for (int term = 2; term <= kTerms; ++term) factorial *= term;
  Vec<Real> series = constant(1 / factorial);
  ORTOPS_UNROLL for (int term = kTerms; term > 0; --term) {
    series = multiply_add(series, rest, constant(1 / (factorial /= term)));
  }
  using Unsigned = Vec<std::make_unsigned_t<Bits<Real>>>;
  return reinterpret_cast<Vec<Real>>(reinterpret_cast<Unsigned>(series) +
                                     (reinterpret_cast<Unsigned>(shifted) << kFractionBits));
}

// One chain's work between two matrix products.
template <class Real>
class Trellis {
 public:
  Trellis() = default;
  Trellis(const Odds<Real>& odds, Chain<Real>& chain)
      : chain_(&chain), tags_(odds.tags), vectors_(odds.stride / kLanes<Real>) {
    alpha_ = reinterpret_cast<Vec<Real>*>(chain.history);
    emitted_ = alpha_ + chain.steps * vectors_;
    product = emitted_ + chain.steps * vectors_;
    beta_ = product + vectors_;
    scales_ = reinterpret_cast<Real*>(beta_ + vectors_);
    chain.score = odds.ends_shift + static_cast<double>(chain.steps - 1) * odds.move_shift;
    chain.error = 0;
  }

  Vec<Real>* product;

  void begin_with(const Real* end_odds) {
    for (int64_t v = 0; v < vectors_; ++v) product[v] = load(end_odds + v * kLanes<Real>) + kFloor<Real>;
  }

  // Weighs `product` by the step's emissions, and returns the next row to multiply.
  ORTOPS_INLINE const Real* forward(int64_t step, Validity<Real>& validity) {
    const RowReader<Real> read(tags_);
    const Mask<Real> tail = first_lanes<Real>(read.tail);
    Vec<Real>* emitted = emitted_ + step * vectors_;
    Vec<Real> top = splat(-kInfinity<Real>);
    for (int64_t v = 0; v < vectors_; ++v) {
      Vec<Real> emission = read(chain_->emission + step * tags_, v);
      if (v == read.last) emission = tail ? emission : splat(-kInfinity<Real>);
      validity.see(emission);
      top = max(top, emitted[v] = emission);
    }
    top = max_of_lanes(top);
    if (top[0] == -kInfinity<Real>) top = Vec<Real>{};
    for (int64_t v = 0; v < vectors_; ++v) emitted[v] = floored_exp<Real>(emitted[v] - top);
    Vec<Real>* alpha = alpha_ + step * vectors_;
    scales_[step] = weigh(emitted, alpha);
    chain_->score += static_cast<double>(top[0]) + __builtin_log(scales_[step]);
    return reinterpret_cast<const Real*>(alpha);
  }

  // Takes `product` as the step's backward odds, and returns the next row to multiply.
  ORTOPS_INLINE const Real* backward(int64_t step) {
    Vec<Real>* alpha = alpha_ + step * vectors_;
    Vec<Real> total{};
    for (int64_t v = 0; v < vectors_; ++v) total += alpha[v] *= product[v];
    const Real overlap = sum_of_lanes(total)[0];
    if (step == chain_->steps - 1) chain_->score += __builtin_log(overlap);
    chain_->error += 8.0 * kFloor<Real> * static_cast<double>(vectors_ * kLanes<Real>) / overlap / scales_[step];
    scales_[step] = overlap;
    weigh(emitted_ + step * vectors_, beta_);
    return reinterpret_cast<const Real*>(beta_);
  }

  // What the floors alone can explain becomes 0, so an impossible tag has exactly that.
  void finish() {
    if (!(chain_->error < 1)) return;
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
  // to = product * emitted, scaled to sum to 1. Returns the sum that it had.
  ORTOPS_INLINE Real weigh(const Vec<Real>* emitted, Vec<Real>* to) const {
    Vec<Real> total{};
    for (int64_t v = 0; v < vectors_; ++v) total += to[v] = max(product[v] * emitted[v], splat(kFloor<Real>));
    total = sum_of_lanes(total);
    const Vec<Real> scale = Real{1} / total;
    for (int64_t v = 0; v < vectors_; ++v) to[v] *= scale;
    return total[0];
  }

  Chain<Real>* chain_;
  int64_t tags_, vectors_;
  Vec<Real>*alpha_, *emitted_, *beta_;
  Real* scales_;
};

template <class Real>
[[gnu::noinline]] void multiply_odds(const Real* const* rows, int count, const Real* panels, int64_t tags,
                                     Trellis<Real>* trellises) {
  multiply(SumProduct<Real>{}, rows, count, panels, tags, (tags + kLanes<Real> - 1) / kLanes<Real>,
           [&](int c, int64_t vector, Vec<Real> total) ORTOPS_INLINE_LAMBDA { trellises[c].product[vector] = total; });
}

template <class Real>
bool forward_backward(const Odds<Real>& odds, Chain<Real>* chains, int count) {
  [[maybe_unused]] const FlushToZero flush;
  Trellis<Real> trellises[kMaxGroup];
  const Real* rows[kMaxGroup];
  Validity<Real> validity;

  for (int c = 0; c < count; ++c) (trellises[c] = Trellis<Real>(odds, chains[c])).begin_with(odds.start);
  int active = count;
  for (int64_t step = 0; step < chains[0].steps; ++step) {
    while (chains[active - 1].steps <= step) --active;
    if (step > 0) multiply_odds(rows, active, odds.forward_panels, odds.tags, trellises);
    for (int c = 0; c < active; ++c) rows[c] = trellises[c].forward(step, validity);
  }
  if (!validity.holds()) return false;

  for (int c = 0; c < count; ++c) trellises[c].begin_with(odds.stop);
  active = count;
  for (int64_t done = 0; done < chains[0].steps; ++done) {
    while (chains[active - 1].steps <= done) --active;
    if (done > 0) multiply_odds(rows, active, odds.backward_panels, odds.tags, trellises);
    for (int c = 0; c < active; ++c) rows[c] = trellises[c].backward(chains[c].steps - 1 - done);
  }
  for (int c = 0; c < count; ++c) trellises[c].finish();
  return true;
}

}  // namespace
}  // namespace ortops::simd

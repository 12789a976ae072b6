// The exponential, for values from which their maximum has been taken.
//
//   x = twos * ln 2 + rest, with twos an integer and |rest| <= ln 2 / 2
//   exp(x) = 2^twos * exp(rest)
//
// exp(rest) is a Taylor series, and twos is added to the bits of its exponent.
#pragma once

#include "simd/vector.h"

namespace ortops::simd {
namespace {

// exp(x) for x <= 0, but no less than about 2^kLowestPower, which must be a normal number.
template <class Real, int kLowestPower>
ORTOPS_INLINE Vec<Real> floored_exp(Vec<Real> x) {
  constexpr int kFractionBits = kIsFloat<Real> ? 23 : 52;
  constexpr int kTerms = kIsFloat<Real> ? 7 : 13;
  constexpr double kLn2 = 0.693147180559945309417;
  // ln 2 in two parts. The head has so few bits that its product with twos is exact.
  constexpr double kLn2Head = 0.693359375;
  constexpr double kLn2Tail = -2.121944400546905827679e-4;
  const auto constant = [](double value)
                            ORTOPS_INLINE_LAMBDA { return splat(static_cast<Real>(value)); };

  x = max(x, constant(kLowestPower * kLn2));
  // Adding this leaves round(x / ln 2) in the low bits.
  const Vec<Real> rounder = constant(1.5 * static_cast<double>(int64_t{1} << kFractionBits));
  const Vec<Real> shifted = multiply_add(x, constant(1 / kLn2), rounder);
  const Vec<Real> twos = shifted - rounder;
  const Vec<Real> rough_rest = multiply_add(twos, constant(-kLn2Head), x);
  const Vec<Real> rest = multiply_add(twos, constant(-kLn2Tail), rough_rest);

  double factorial = 1;
  ORTOPS_UNROLL
  for (int term = 2; term <= kTerms; ++term) factorial *= term;
  Vec<Real> series = constant(1 / factorial);
  ORTOPS_UNROLL
  for (int term = kTerms; term > 0; --term) {
    factorial /= term;
    series = multiply_add(series, rest, constant(1 / factorial));
  }

  using Unsigned = Vec<std::make_unsigned_t<Bits<Real>>>;
  const Unsigned exponent = reinterpret_cast<Unsigned>(shifted) << kFractionBits;
  return reinterpret_cast<Vec<Real>>(reinterpret_cast<Unsigned>(series) + exponent);
}

// While one lives, this thread rounds subnormal results to 0. Some x86 cores take a hundred cycles
// over each.
struct FlushToZero {
#ifdef __SSE2__
  unsigned saved = _mm_getcsr();
  FlushToZero() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved); }
#endif
};

}  // namespace
}  // namespace ortops::simd

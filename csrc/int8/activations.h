// The activation functions of transformers' MLPs, on vectors. Each gives NaN for NaN.
#pragma once

#include "int8/row_table.h"
#include "simd/exp.h"

namespace ortops::int8 {
namespace {

using namespace simd;

using Floats = Vec<float>;

ORTOPS_INLINE Floats magnitude(Floats x) {
  return reinterpret_cast<Floats>(reinterpret_cast<Mask<float>>(x) & INT32_MAX);
}

// These two keep a NaN in x.
ORTOPS_INLINE Floats raised_to(Floats x, Floats lowest) { return max(lowest, x); }
ORTOPS_INLINE Floats lowered_to(Floats x, Floats highest) { return min(highest, x); }

// gelu(x) = relu(x) - |x| * tail(|x|), where the tail is that of the normal distribution or of its
// stand-in with tanh. Its eighth root is close to a polynomial, which saves an exponential and a
// division. These are minimax fits up to kTailEnd, with errors in gelu of 1.5e-6 and 1.1e-5.
constexpr int kTailTerms = 6;
constexpr float kTailEnd = 5;
constexpr float kTailOfErf[kTailTerms] = {-0.00019109065f, 0.0019410177f, -0.0011129595f,
                                          -0.031713929f,   -0.091496591f, 0.91700491f};
constexpr float kTailOfTanh[kTailTerms] = {-0.00014294437f, 0.0013848961f, 0.00020297769f,
                                           -0.032684775f,   -0.091227924f, 0.91699396f};

ORTOPS_INLINE Floats gelu(Floats x, const float (&terms)[kTailTerms]) {
  const Floats size = lowered_to(magnitude(x), splat(kTailEnd));
  Floats tail = splat(terms[0]);
  ORTOPS_UNROLL
  for (int term = 1; term < kTailTerms; ++term) tail = multiply_add(tail, size, splat(terms[term]));
  tail *= tail;
  tail *= tail;
  tail *= tail;
  return multiply_add(-size, tail, raised_to(x, Floats{}));
}

// x * sigmoid(slope * x).
ORTOPS_INLINE Floats silu(Floats x, float slope) {
  const Floats sloped = x * slope;
  const Floats small = floored_exp<float, /*kLowestPower=*/-60>(-magnitude(sloped));
  return (sloped < 0.0f ? x * small : x) / (1.0f + small);
}

template <Function kFunction>
ORTOPS_INLINE Floats activated(Floats x, float slope) {
  if constexpr (kFunction == Function::Gelu) return gelu(x, kTailOfErf);
  if constexpr (kFunction == Function::GeluTanh) return gelu(x, kTailOfTanh);
  if constexpr (kFunction == Function::Relu) return raised_to(x, Floats{});
  return silu(x, slope);
}

}  // namespace
}  // namespace ortops::int8

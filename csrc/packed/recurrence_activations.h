// ONNX's activation functions on vectors, for recurrence.simd.cc.
//
// Those that need an exponential take it of -|x|, so that it cannot overflow. Each gives NaN for
// NaN, and works on each lane alone.
#pragma once

#include "packed/recurrence_table.h"
#include "simd/exp.h"

namespace ortops::packed {
namespace {

using namespace simd;

using Floats = Vec<float>;

ORTOPS_INLINE Mask<float> sign_bits(Floats x) {
  return reinterpret_cast<Mask<float>>(x) & INT32_MIN;
}

ORTOPS_INLINE Floats minus_magnitude(Floats x) {
  return reinterpret_cast<Floats>(reinterpret_cast<Mask<float>>(x) | INT32_MIN);
}

// exp(-|x|). It is a number even if x is not.
ORTOPS_INLINE Floats decay(Floats x) {
  return floored_exp<float, /*kLowestPower=*/-120>(minus_magnitude(x));
}

ORTOPS_INLINE Floats keeping_nan(Floats x, Floats result) { return x == x ? result : x; }

ORTOPS_INLINE Floats clamp(Floats x, float lowest, float highest) {
  const Floats raised = x < lowest ? splat(lowest) : x;
  return raised > highest ? splat(highest) : raised;
}

ORTOPS_INLINE Floats sigmoid(Floats x) {
  const Floats small = decay(x);
  const Floats numerator = x < 0.0f ? small : splat(1.0f);
  return keeping_nan(x, numerator / (1.0f + small));
}

ORTOPS_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats small = decay(x + x);
  const Floats magnitude = (1.0f - small) / (1.0f + small);
  const Mask<float> bits = reinterpret_cast<Mask<float>>(magnitude) | sign_bits(x);
  return keeping_nan(x, reinterpret_cast<Floats>(bits));
}

ORTOPS_INLINE Floats relu(Floats x) { return x < 0.0f ? Floats{} : x; }

// relu(x) + log(1 + e), with e = exp(-|x|). The logarithm is 2 atanh(e / (2 + e)), as a series.
ORTOPS_INLINE Floats softplus(Floats x) {
  constexpr int kHighestPower = 15;
  const Floats small = decay(x);
  const Floats ratio = small / (2.0f + small);
  Floats series{};
  ORTOPS_UNROLL
  for (int power = kHighestPower; power > 0; power -= 2) {
    series = multiply_add(series, ratio * ratio, splat(2.0f / static_cast<float>(power)));
  }
  return multiply_add(series, ratio, relu(x));
}

[[gnu::noinline]] Floats activate(const Activation& activation, Floats x) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.function) {
    case Function::Sigmoid:
      return sigmoid(x);
    case Function::Tanh:
      return hyperbolic_tangent(x);
    case Function::Relu:
      return relu(x);
    case Function::Affine:
      return alpha * x + beta;
    case Function::LeakyRelu:
      return x < 0.0f ? alpha * x : x;
    case Function::ThresholdedRelu:
      return x <= alpha ? Floats{} : x;
    case Function::ScaledTanh:
      return alpha * hyperbolic_tangent(beta * x);
    case Function::HardSigmoid:
      return clamp(alpha * x + beta, 0.0f, 1.0f);
    case Function::Elu:
      return x < 0.0f ? alpha * (decay(x) - 1.0f) : x;
    case Function::Softsign:
      return x / (1.0f - minus_magnitude(x));
    case Function::Softplus:
      return softplus(x);
  }
  __builtin_unreachable();
}

// The functions of any layer.
struct AnyFunctions {
  const Layer& layer;

  ORTOPS_INLINE Floats clipped(Floats x) const { return clamp(x, -layer.clip, layer.clip); }
  ORTOPS_INLINE Floats gate(Floats x) const { return activate(layer.gate, clipped(x)); }
  ORTOPS_INLINE Floats candidate(Floats x) const { return activate(layer.candidate, clipped(x)); }
  ORTOPS_INLINE Floats output(Floats x) const { return activate(layer.output, x); }
};

// The same results for ONNX's defaults, with no call in the loop.
struct DefaultFunctions {
  ORTOPS_INLINE static bool suit(const Layer& layer) {
    return layer.gate.function == Function::Sigmoid && layer.candidate.function == Function::Tanh &&
           layer.output.function == Function::Tanh && layer.clip == kInfinity<float>;
  }

  ORTOPS_INLINE Floats gate(Floats x) const { return sigmoid(x); }
  ORTOPS_INLINE Floats candidate(Floats x) const { return hyperbolic_tangent(x); }
  ORTOPS_INLINE Floats output(Floats x) const { return hyperbolic_tangent(x); }
};

}  // namespace
}  // namespace ortops::packed

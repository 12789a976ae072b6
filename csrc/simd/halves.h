// From float16 to float, which is exact.
#pragma once

#include "simd/vector.h"

namespace ortops::simd {
namespace {

// As many as a vector has floats.
using Halves = VectorOf<uint16_t, kVectorBytes / 2>::type;

ORTOPS_INLINE Vec<float> widen(Halves halves) {
#if defined(ORTOPS_AVX512)
  return _mm512_cvtph_ps(reinterpret_cast<__m256i>(halves));
#elif defined(ORTOPS_AVX2)
  return _mm256_cvtph_ps(reinterpret_cast<__m128i>(halves));
#else
  using Words = Vec<uint32_t>;
  const Words bits = __builtin_convertvector(halves, Words);
  const Words sign = bits >> 15 << 31;
  const Words magnitude = bits & 0x7fff;

  // The fraction gains 13 bits, and the exponent's bias goes from 15 to 127.
  const Words normal = (magnitude << 13) + (112u << 23);
  const Words infinite_or_nan = normal | 0x7f800000;
  // A subnormal half counts units of 2^-24.
  const auto units = reinterpret_cast<Vec<int32_t> >(magnitude);
  const Vec<float> subnormal = __builtin_convertvector(units, Vec<float>) * 0x1p-24f;

  Words wide = magnitude >= 0x7c00 ? infinite_or_nan : normal;
  wide = magnitude < 0x400 ? reinterpret_cast<Words>(subnormal) : wide;
  return reinterpret_cast<Vec<float> >(wide | sign);
#endif
}

// For a family's table.
inline void widen_halves(const uint16_t* from, float* to, int64_t count) {
  const auto convert = [&](int64_t at, size_t size) ORTOPS_INLINE_LAMBDA {
    Halves halves{};
    __builtin_memcpy(&halves, from + at, size * sizeof *from);
    const Vec<float> floats = widen(halves);
    __builtin_memcpy(to + at, &floats, size * sizeof *to);
  };
  constexpr int lanes = kLanes<float>;
  if (count < lanes) {
    convert(0, static_cast<size_t>(count));
    return;
  }
  // The last vector overlaps the one before it rather than pass the end.
  for (int64_t at = 0; at < count; at += lanes) convert(smaller(at, count - lanes), lanes);
}

}  // namespace
}  // namespace ortops::simd

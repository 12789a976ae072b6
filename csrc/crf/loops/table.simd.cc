// Compiled once per instruction set, with ORTOPS_TARGET and ORTOPS_VECTOR_BYTES defined.
#include "crf/loops/forward_backward.h"
#include "crf/loops/viterbi.h"
#include "crf/loops/viterbi_lanes.h"

namespace ortops::simd {
namespace {

using Halves = VectorOf<uint16_t, kVectorBytes / 2>::type;

ORTOPS_INLINE Floats widen(Halves halves) {
#if defined(ORTOPS_AVX512)
  return _mm512_cvtph_ps(reinterpret_cast<__m256i>(halves));
#elif defined(ORTOPS_AVX2)
  return _mm256_cvtph_ps(reinterpret_cast<__m128i>(halves));
#else
  using Words = Vec<uint32_t>;
  const Words bits = __builtin_convertvector(halves, Words), magnitude = bits & 0x7fff;
  const Words normal = (magnitude << 13) + (112u << 23);  // The exponent's bias goes from 15 to 127.
  const Floats subnormal = __builtin_convertvector(reinterpret_cast<Mask<float> >(magnitude), Floats) * 0x1p-24f;
  const Words wide = magnitude >= 0x7c00 ? normal | 0x7f800000 : normal;
  return reinterpret_cast<Floats>((magnitude < 0x400 ? reinterpret_cast<Words>(subnormal) : wide) | bits >> 15 << 31);
#endif
}

void widen_halves(const uint16_t* from, float* to, int64_t count) {
  const auto convert = [&](int64_t at, size_t size) ORTOPS_INLINE_LAMBDA {
    Halves halves{};
    __builtin_memcpy(&halves, from + at, size * sizeof *from);
    const Floats floats = widen(halves);
    __builtin_memcpy(to + at, &floats, size * sizeof *to);
  };
  if (count < kLanes<float>) return convert(0, static_cast<size_t>(count));
  for (int64_t at = 0; at < count; at += kLanes<float>) convert(smaller(at, count - kLanes<float>), kLanes<float>);
}

}  // namespace

#define ORTOPS_QUOTE(name) #name
#define ORTOPS_NAME(name) ORTOPS_QUOTE(name)

extern const Target ORTOPS_TARGET = {
    ORTOPS_NAME(ORTOPS_TARGET),
    {kLanes<float>, forward<float>, walk_back<float>, viterbi_in_lanes, best_sum<float>, forward_backward<float>},
    {kLanes<double>, forward<double>, walk_back<double>, nullptr, best_sum<double>, forward_backward<double>},
    widen_halves,
};

}  // namespace ortops::simd

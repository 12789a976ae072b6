// Gathers from one row for each lane, so that a vector holds one column of them all.
#pragma once

#include "simd/lanes.h"

namespace ortops::simd {
namespace {

// Quarter q of the result is the four floats at rows[4 * q] + at.
ORTOPS_INLINE Vec<float> load_quarters(const float* const* rows, int64_t at) {
#if defined(ORTOPS_AVX512)
  Vec<float> vector = _mm512_zextps128_ps512(_mm_loadu_ps(rows[0] + at));
  vector = _mm512_insertf32x4(vector, _mm_loadu_ps(rows[4] + at), 1);
  vector = _mm512_insertf32x4(vector, _mm_loadu_ps(rows[8] + at), 2);
  return _mm512_insertf32x4(vector, _mm_loadu_ps(rows[12] + at), 3);
#elif defined(ORTOPS_AVX2)
  const Vec<float> vector = _mm256_castps128_ps256(_mm_loadu_ps(rows[0] + at));
  return _mm256_insertf128_ps(vector, _mm_loadu_ps(rows[4] + at), 1);
#else
  Vec<float> vector;
  ORTOPS_UNROLL
  for (int lane = 0; lane < kLanes<float>; lane += 4) {
    __builtin_memcpy(reinterpret_cast<float*>(&vector) + lane, rows[lane] + at, 4 * sizeof(float));
  }
  return vector;
#endif
}

// Within each quarter: lanes kFirst and kSecond of one vector, then the same of the other.
template <int kFirst, int kSecond>
struct Pairs {
  static constexpr int source(int lane) {
    const int quarter_start = lane / 4 * 4;
    const int within_quarter = lane % 2 == 0 ? kFirst : kSecond;
    const int vector_start = lane % 4 < 2 ? 0 : kLanes<float>;
    return vector_start + quarter_start + within_quarter;
  }
};

// Within each quarter, the four vectors are the rows of a square, which this transposes.
ORTOPS_INLINE void transpose_quarters(Vec<float> a, Vec<float> b, Vec<float> c, Vec<float> d,
                                      Vec<float>* to) {
  const Vec<float> low_ab = shuffle<Pairs<0, 1>>(a, b);
  const Vec<float> high_ab = shuffle<Pairs<2, 3>>(a, b);
  const Vec<float> low_cd = shuffle<Pairs<0, 1>>(c, d);
  const Vec<float> high_cd = shuffle<Pairs<2, 3>>(c, d);
  to[0] = shuffle<Pairs<0, 2>>(low_ab, low_cd);
  to[1] = shuffle<Pairs<1, 3>>(low_ab, low_cd);
  to[2] = shuffle<Pairs<0, 2>>(high_ab, high_cd);
  to[3] = shuffle<Pairs<1, 3>>(high_ab, high_cd);
}

// columns[k][lane] = rows[lane][at + k], for k from 0 to 3.
ORTOPS_INLINE void transpose_four(const float* const* rows, int64_t at, Vec<float>* columns) {
  transpose_quarters(load_quarters(rows, at), load_quarters(rows + 1, at),
                     load_quarters(rows + 2, at), load_quarters(rows + 3, at), columns);
}

// The other way, for the first `count` lanes.
ORTOPS_INLINE void scatter_four(const Vec<float>* columns, float* const* rows, int count,
                                int64_t at) {
  Vec<float> quarters[4];
  transpose_quarters(columns[0], columns[1], columns[2], columns[3], quarters);
  ORTOPS_UNROLL
  for (int lane = 0; lane < kLanes<float>; ++lane) {
    if (lane >= count) break;
    const float* quarter = reinterpret_cast<const float*>(quarters + lane % 4) + lane / 4 * 4;
    __builtin_memcpy(rows[lane] + at, quarter, 4 * sizeof(float));
  }
}

}  // namespace
}  // namespace ortops::simd

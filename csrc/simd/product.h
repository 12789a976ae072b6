// Row vectors times a matrix, in (max, +) for Viterbi or (+, *) for marginals. Nearly all time is spent here.
#pragma once

#include "simd/vector.h"

namespace ortops::simd {
namespace {

template <class Real>
struct MaxPlus {
  Adder<Real> add;
  ORTOPS_INLINE Vec<Real> first(Vec<Real> a, Vec<Real> w) const { return add(a, w); }
  ORTOPS_INLINE Vec<Real> next(Vec<Real> total, Vec<Real> a, Vec<Real> w) const { return max(total, add(a, w)); }
};

// A tile of kRows x kVectors totals stays in registers, so each load serves several of them.
template <int kRows, int kVectors, class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply_tile(const Ring& ring, const Real* const* rows, const Real* panels, int64_t tags,
                                 int first_row, int64_t first_vector, Finish& finish) {
  constexpr int64_t lanes = kLanes<Real>;
  const int64_t panel_size = tags * lanes;
  const Real* weights = panels + first_vector * panel_size;
  const Real* row[kRows];
  Vec<Real> total[kRows][kVectors];
  ORTOPS_UNROLL for (int r = 0; r < kRows; ++r) {
    row[r] = rows[first_row + r];
    ORTOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
      total[r][v] = ring.first(splat(row[r][0]), load(weights + v * panel_size));
    }
  }
  _Pragma("GCC unroll 2") for (int64_t from = 1; from < tags; ++from) {
    ORTOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        total[r][v] = ring.next(total[r][v], splat(row[r][from]), load(weights + v * panel_size + from * lanes));
      }
    }
  }
  ORTOPS_UNROLL for (int r = 0; r < kRows; ++r) {
    ORTOPS_UNROLL for (int v = 0; v < kVectors; ++v) finish(first_row + r, first_vector + v, total[r][v]);
  }
}

constexpr int kTileRows = 4;

constexpr int widest_tile(int rows) {
  constexpr int narrow[] = {8, 3, 3, 2}, wide[] = {8, 8, 6, 4};
  return (kRegisters == 16 ? narrow : wide)[rows - 1];
}

// For `tiles` groups of kRows rows. They take turns at each strip of the matrix, while it is in the cache.
template <int kRows, class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply_strips(const Ring& ring, const Real* const* rows, const Real* panels, int64_t tags,
                                   int64_t vectors, int first_row, int tiles, Finish& finish) {
  constexpr int kWidest = widest_tile(kRows);
  for (int64_t vector = 0, width; vector < vectors; vector += width) {
    // Two middling strips beat a wide one and a sliver.
    const int64_t left = vectors - vector;
    width = left <= kWidest ? left : left < 2 * kWidest ? (left + 1) / 2 : kWidest;
    with_constant<kWidest>(width, [&](auto constant) ORTOPS_INLINE_LAMBDA {
      for (int tile = 0; tile < tiles; ++tile) {
        multiply_tile<kRows, constant.value>(ring, rows, panels, tags, first_row + tile * kRows, vector, finish);
      }
    });
  }
}

// Calls finish(row, vector, total) for the first `vectors` vectors of each of `count` products.
template <class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply(const Ring& ring, const Real* const* rows, int count, const Real* panels, int64_t tags,
                            int64_t vectors, Finish finish) {
  const int tiles = count / kTileRows, rest = count % kTileRows;
  if (tiles > 0) multiply_strips<kTileRows>(ring, rows, panels, tags, vectors, 0, tiles, finish);
  if (rest == 0) return;
  with_constant<kTileRows - 1>(rest, [&](auto constant) ORTOPS_INLINE_LAMBDA {
    multiply_strips<constant.value>(ring, rows, panels, tags, vectors, count - rest, 1, finish);
  });
}

}  // namespace
}  // namespace ortops::simd

// Row vectors times a matrix, in any semiring: (+, *) as usual, or (max, +) for Viterbi.
//
//   total[r][c] = the ring's sum over k of rows[r][k] times matrix[k][c], for k below `depth`
//
// A Ring has first(a, w), the total of one term, and next(total, a, w), which adds one more.
//
// Layout: the matrix is in panels, [vector of columns][k][lane], as packer.h writes them. So the
// inner loop reads memory in order.
//
// Invariant: each total takes its terms in the order of k, whatever the shape of its tile. So a
// row's result does not depend on the rows that it is multiplied with.
#pragma once

#include "simd/vector.h"

namespace ortops::simd {
namespace {

// A tile of kRows x kVectors totals stays in registers, so each load serves several of them.
template <int kRows, int kVectors, class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply_tile(const Ring& ring, const Real* const* rows, const Real* panels,
                                 int64_t depth, int first_row, int64_t first_vector,
                                 Finish& finish) {
  constexpr int64_t lanes = kLanes<Real>;
  const int64_t panel_size = depth * lanes;
  const Real* weights = panels + first_vector * panel_size;
  const Real* row[kRows];
  Vec<Real> total[kRows][kVectors];
  ORTOPS_UNROLL
  for (int r = 0; r < kRows; ++r) {
    row[r] = rows[first_row + r];
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      total[r][v] = ring.first(splat(row[r][0]), load(weights + v * panel_size));
    }
  }
  ORTOPS_UNROLL_TWICE
  for (int64_t k = 1; k < depth; ++k) {
    ORTOPS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      ORTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<Real> weight = load(weights + v * panel_size + k * lanes);
        total[r][v] = ring.next(total[r][v], splat(row[r][k]), weight);
      }
    }
  }
  ORTOPS_UNROLL
  for (int r = 0; r < kRows; ++r) {
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) finish(first_row + r, first_vector + v, total[r][v]);
  }
}

constexpr int kTileRows = 4;

// In vectors, for a tile of 1 to kTileRows rows: what the registers hold beside the operands.
constexpr int widest_tile(int rows) {
  constexpr int kWith16Registers[kTileRows] = {8, 3, 3, 2};
  constexpr int kWith32Registers[kTileRows] = {8, 8, 6, 4};
  return kRegisters == 16 ? kWith16Registers[rows - 1] : kWith32Registers[rows - 1];
}

// How many of the vectors that are `left` the next strip takes.
ORTOPS_INLINE int64_t strip_width(int64_t left, int widest) {
  if (left <= widest) return left;
  // Two middling strips beat a wide one and a sliver.
  if (left < 2 * widest) return (left + 1) / 2;
  return widest;
}

// For `tiles` groups of kRows rows. They take turns at each strip of the matrix, while it is in
// the cache.
template <int kRows, class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply_strips(const Ring& ring, const Real* const* rows, const Real* panels,
                                   int64_t depth, int64_t vectors, int first_row, int tiles,
                                   Finish& finish) {
  constexpr int kWidest = widest_tile(kRows);
  int64_t vector = 0;
  while (vector < vectors) {
    const int64_t width = strip_width(vectors - vector, kWidest);
    with_constant<kWidest>(width, [&](auto tile_width) ORTOPS_INLINE_LAMBDA {
      for (int tile = 0; tile < tiles; ++tile) {
        const int row = first_row + tile * kRows;
        multiply_tile<kRows, tile_width.value>(ring, rows, panels, depth, row, vector, finish);
      }
    });
    vector += width;
  }
}

// Calls finish(row, vector, total) for the first `vectors` vectors of each of `count` products.
template <class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply(const Ring& ring, const Real* const* rows, int count,
                            const Real* panels, int64_t depth, int64_t vectors, Finish finish) {
  const int tiles = count / kTileRows;
  const int rest = count % kTileRows;
  if (tiles > 0) {
    multiply_strips<kTileRows>(ring, rows, panels, depth, vectors, /*first_row=*/0, tiles, finish);
  }
  if (rest == 0) return;
  with_constant<kTileRows - 1>(rest, [&](auto tile_rows) ORTOPS_INLINE_LAMBDA {
    multiply_strips<tile_rows.value>(ring, rows, panels, depth, vectors, count - rest,
                                     /*tiles=*/1, finish);
  });
}

}  // namespace
}  // namespace ortops::simd

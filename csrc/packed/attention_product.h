// Both of attention's matrix products, for attention.simd.cc:
//
//   out[row][:] = carry[row] * out[row][:] + sum over k of left(row, k) * right[k][:]
//
// `left` is read a number at a time, so it may lie either way round and needs no packing. Rows of
// `right` and `out` are whole vectors. Every sum runs from k = 0 upwards, so no result depends on
// the tile that it falls in.
#pragma once

#include "simd/product.h"

namespace ortops::packed {
namespace {

using namespace simd;

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;

struct Product {
  int64_t rows;
  int64_t depth;
  int64_t vectors;
  const float* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const float* right;
  int64_t right_stride;
  float* out;  // Aligned.
  int64_t out_stride;
  const float* carry;  // Null to overwrite `out`.
};

// A tile's totals stay in registers, beside one row of `right` and a number from `left`.
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int tallest_tile(int vectors) { return vectors == kTileVectors ? 6 : 8; }

template <int kRows, int kVectors>
ORTOPS_INLINE void multiply_tile(const Product& product, int64_t first_row, int64_t first_vector) {
  const int64_t row_stride = product.left_row_stride;
  const float* left = product.left + first_row * row_stride;
  const float* right = product.right + first_vector * kWidth;
  Floats total[kRows][kVectors];
  ORTOPS_UNROLL
  for (int r = 0; r < kRows; ++r) {
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) total[r][v] = Floats{};
  }

  for (int64_t k = 0; k < product.depth; ++k) {
    const float* left_column = left + k * product.left_depth_stride;
    const float* right_row = right + k * product.right_stride;
    ORTOPS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = splat(left_column[r * row_stride]);
      ORTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        total[r][v] = multiply_add(factor, load(right_row + v * kWidth), total[r][v]);
      }
    }
  }

  const int64_t out_stride = product.out_stride;
  const float* carry = product.carry;
  float* out = product.out + first_row * out_stride + first_vector * kWidth;
  ORTOPS_UNROLL
  for (int r = 0; r < kRows; ++r) {
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* to = out + r * out_stride + v * kWidth;
      Floats result = total[r][v];
      if (carry) result = multiply_add(splat(carry[first_row + r]), load(to), result);
      store(to, result);
    }
  }
}

// All the rows of kVectors vectors.
template <int kVectors>
[[gnu::noinline]] void multiply_strip(const Product& product, int64_t first_vector) {
  constexpr int kTallest = tallest_tile(kVectors);
  int64_t row = 0;
  while (row < product.rows) {
    const int64_t height = strip_width(product.rows - row, kTallest);
    with_constant<kTallest>(height, [&](auto rows) ORTOPS_INLINE_LAMBDA {
      multiply_tile<rows.value, kVectors>(product, row, first_vector);
    });
    row += height;
  }
}

ORTOPS_INLINE void multiply(const Product& product) {
  for (int64_t vector = 0; vector < product.vectors; vector += kTileVectors) {
    with_constant<kTileVectors>(product.vectors - vector, [&](auto vectors) ORTOPS_INLINE_LAMBDA {
      multiply_strip<vectors.value>(product, vector);
    });
  }
}

}  // namespace
}  // namespace ortops::packed

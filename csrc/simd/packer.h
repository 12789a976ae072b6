// Lays weights out for the vector loops. This is plain code, compiled once.
#pragma once

#include <algorithm>

#include "core/buffer.h"
#include "core/tensor.h"

namespace ortops::simd {

// Copies matrices of one width into one aligned buffer, which it owns. Each row grows to a whole
// number of vectors, with `padding` in the spare lanes.
template <class Real>
class Packer {
 public:
  // `capacity` counts the rows of all the matrices to come.
  Packer(int64_t columns, int64_t lanes, int64_t capacity, Real padding)
      : columns_(columns),
        lanes_(lanes),
        stride_(divide_up(columns, lanes) * lanes),
        padding_(padding),
        buffer_(capacity * stride_ * static_cast<int64_t>(sizeof(Real))) {}

  int64_t stride() const { return stride_; }

  // As [row][stride], straight after whatever was packed last.
  const Real* rows(const Real* matrix, int64_t row_count = 1) {
    Real* const packed = take(row_count);
    for (int64_t row = 0; row < row_count; ++row) {
      Real* to = packed + row * stride_;
      std::copy_n(matrix + row * columns_, columns_, to);
      std::fill(to + columns_, to + stride_, padding_);
    }
    return packed;
  }

  // As [vector of columns][row][lane], for product.h.
  const Real* panels(const Real* matrix, int64_t row_count) {
    Real* const packed = take(row_count);
    Real* to = packed;
    for (int64_t column = 0; column < columns_; column += lanes_) {
      const int64_t width = std::min(lanes_, columns_ - column);
      for (int64_t row = 0; row < row_count; ++row) {
        const Real* from = matrix + row * columns_ + column;
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          to[lane] = lane < width ? from[lane] : padding_;
        }
        to += lanes_;
      }
    }
    return packed;
  }

 private:
  Real* take(int64_t row_count) {
    Real* const first = buffer_.as<Real>() + used_rows_ * stride_;
    used_rows_ += row_count;
    return first;
  }

  const int64_t columns_;
  const int64_t lanes_;
  const int64_t stride_;
  const Real padding_;
  Buffer buffer_;
  int64_t used_rows_ = 0;
};

// In place. A few rows at a time share each cache line of a column.
template <class Real>
void transpose_square(Real* matrix, int64_t size) {
  constexpr int64_t kBlock = 8;
  for (int64_t block = 0; block < size; block += kBlock) {
    for (int64_t column = block; column < size; ++column) {
      const int64_t end = std::min(block + kBlock, column);
      for (int64_t row = block; row < end; ++row) {
        std::swap(matrix[row * size + column], matrix[column * size + row]);
      }
    }
  }
}

}  // namespace ortops::simd

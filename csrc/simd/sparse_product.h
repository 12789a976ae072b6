// Row vectors times a sparse matrix, in any semiring. It is product.h's total, over the entries
// that count.
//
// Here a Ring also has empty(), the total of no terms; nothing(), the same for a part of a total;
// and join(a, b), which puts two parts together.
//
// Layout: sparse.h. Each row of inputs is padded to whole vectors, and comes with twice as much
// aligned scratch: the totals of the core's columns in their places, then the core's inputs.
//
// Invariant: outside the core's columns, the scratch holds empty() from one product to the next.
#pragma once

#include "simd/product.h"
#include "simd/sparse.h"

namespace ortops::simd {
namespace {

constexpr int kMostSparseRows = 32;

// Once, before any product.
template <class Ring, class Real>
void prepare_sparse_scratch(const Ring& ring, int64_t vectors, Real* scratch) {
  for (int64_t vector = 0; vector < vectors; ++vector) {
    store(scratch + vector * kLanes<Real>, ring.empty());
  }
}

template <class Ring, class Real>
[[gnu::noinline]] void multiply_core(const Ring ring, const Real* const* rows, int count,
                                     const Sparse<Real>& matrix, int64_t stride,
                                     Real* const* scratch) {
  constexpr int64_t lanes = kLanes<Real>;
  const Real* inputs[kMostSparseRows];
  for (int r = 0; r < count; ++r) {
    Real* own = scratch[r] + stride;
    for (int64_t k = 0; k < matrix.core_depth; ++k) own[k] = rows[r][matrix.core_rows[k]];
    inputs[r] = own;
  }
  const auto scatter = [&](int r, int64_t vector, Vec<Real> total) __attribute__((noinline)) {
    const int32_t* columns = matrix.core_columns + vector * lanes;
    const int64_t width = smaller(lanes, matrix.core_width - vector * lanes);
    for (int64_t lane = 0; lane < width; ++lane) scratch[r][columns[lane]] = total[lane];
  };
  const int64_t vectors = (matrix.core_width + lanes - 1) / lanes;
  multiply(ring, inputs, count, matrix.core_panels, matrix.core_depth, vectors, scatter);
}

// Reads through the terms, list by list.
template <class Real>
struct TermReader {
  const int32_t* rows;
  const Real* weights;

  // Adds the next `count` terms to `total`. input(row) is the vector that goes with one.
  template <class Ring, class Input>
  ORTOPS_INLINE Vec<Real> add(const Ring& ring, Vec<Real> total, int count, Input input) {
    constexpr int kParts = 4;  // So that no term waits for the one before it.
    const auto take = [&](Vec<Real> part) ORTOPS_INLINE_LAMBDA {
      part = ring.next(part, input(*rows), load(weights));
      ++rows;
      weights += kLanes<Real>;
      return part;
    };
    if (count >= kParts) {
      Vec<Real> parts[kParts] = {total, ring.nothing(), ring.nothing(), ring.nothing()};
      for (; count >= kParts; count -= kParts) {
        ORTOPS_UNROLL
        for (auto& part : parts) part = take(part);
      }
      total = ring.join(ring.join(parts[0], parts[1]), ring.join(parts[2], parts[3]));
    }
    for (; count > 0; --count) total = take(total);
    return total;
  }
};

// Calls finish(row, vector, total) for each of the `vectors` vectors of `count` products.
template <class Ring, class Real, class Finish>
ORTOPS_INLINE void multiply_sparse(const Ring& ring, const Real* const* rows, int count,
                                   const Sparse<Real>& matrix, int64_t vectors,
                                   Real* const* scratch, Finish finish) {
  constexpr int64_t lanes = kLanes<Real>;
  if (matrix.core_width > 0) multiply_core(ring, rows, count, matrix, vectors * lanes, scratch);
  for (int r = 0; r < count; ++r) {
    const Real* inputs = rows[r];
    const auto adjacent = [inputs](int32_t row) ORTOPS_INLINE_LAMBDA { return load(inputs + row); };
    const auto one = [inputs](int32_t row) ORTOPS_INLINE_LAMBDA { return splat(inputs[row]); };
    TermReader<Real> terms{matrix.term_rows, matrix.term_weights};
    const int32_t* counts = matrix.term_counts;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      Vec<Real> total = load(scratch[r] + vector * lanes);
      total = terms.add(ring, total, counts[2 * vector], adjacent);
      total = terms.add(ring, total, counts[2 * vector + 1], one);
      finish(r, vector, total);
    }
  }
}

}  // namespace
}  // namespace ortops::simd

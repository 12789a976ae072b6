// A square matrix in which most entries say nothing, laid out for sparse_product.h.
// As target.h explains, no function here may have a body.
#pragma once

#include <cstdint>

namespace ortops::simd {

// A matrix whose rows fill fewer vectors is always taken as dense.
constexpr int64_t kFewestSparseVectors = 3;

// Each entry that counts is in exactly one place: the core, or a term.
template <class Real>
struct Sparse {
  // The core: some crowded columns and the rows that reach them, as a small dense matrix.
  int64_t core_depth;
  int64_t core_width;
  const int32_t* core_rows;
  const int32_t* core_columns;
  const Real* core_panels;

  // Each vector of columns has terms of two kinds, a vector of weights each. Those of a diagonal
  // term go with adjacent rows, one to a lane. Those of a row term all go with one row.
  const int32_t* term_counts;  // [vector of columns][diagonal terms, row terms].
  const int32_t* term_rows;    // For each term in turn, its first or only row.
  const Real* term_weights;    // [term][lane].

  int64_t cost;  // Of one product. A dense matrix's is its number of vectors.
};

}  // namespace ortops::simd

// Finds the structure of a square matrix: bands, blocks of bands, a few entries to a column, or a
// dense part among them. This is plain code, compiled once.
#pragma once

#include <memory>
#include <vector>

#include "simd/packer.h"
#include "simd/sparse.h"

namespace ortops::simd {

template <class Real>
struct SparseSource {
  const Real* matrix;
  int64_t size;
  const Real* floors;  // For each row. Only the entries above it count.
  Real nothing;        // A weight that adds nothing to a total.
  int64_t lanes;
};

template <class Real>
class PackedSparse : public Sparse<Real> {
 public:
  // Null if a dense product would be about as quick.
  static std::unique_ptr<PackedSparse> find(const SparseSource<Real>& source);

 private:
  std::vector<int32_t> core_rows_;
  std::vector<int32_t> core_columns_;
  std::vector<int32_t> term_counts_;
  std::vector<int32_t> term_rows_;
  std::unique_ptr<Packer<Real>> core_panels_;
  Buffer term_weights_;
};

}  // namespace ortops::simd

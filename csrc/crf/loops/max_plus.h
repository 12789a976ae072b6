#pragma once

#include "simd/vector.h"

namespace ortops::crf {
namespace {

using namespace simd;

// Viterbi's ring, for simd/product.h: a term is a sum, and a total is the highest term.
template <class Real>
struct MaxPlus {
  Adder<Real> add;

  ORTOPS_INLINE Vec<Real> first(Vec<Real> a, Vec<Real> w) const { return add(a, w); }
  ORTOPS_INLINE Vec<Real> next(Vec<Real> total, Vec<Real> a, Vec<Real> w) const {
    return max(total, add(a, w));
  }
};

}  // namespace
}  // namespace ortops::crf

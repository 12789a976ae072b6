// A transition, checked and laid out for the vector loops. kernels.h describes the layouts.
#pragma once

#include "crf/input.h"
#include "simd/packer.h"

namespace ortops::crf {

template <class Real>
class PackedWeights : public Weights<Real> {
 public:
  explicit PackedWeights(const CrfInput& input);

 private:
  simd::Packer<Real> packer_;
};

template <class Real>
class PackedOdds : public Odds<Real> {
 public:
  explicit PackedOdds(const CrfInput& input);

 private:
  simd::Packer<Real> packer_;
};

}  // namespace ortops::crf

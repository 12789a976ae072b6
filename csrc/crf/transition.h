// A transition, checked and laid out for the vector loops. kernels.h describes the layouts.
#pragma once

#include "crf/input.h"
#include "simd/sparse_packer.h"

namespace ortops::crf {

struct TransitionSource {
  const CrfInput& input;
  bool is_constant;

  // Whether to look for its structure, which takes as long as a few hundred dense steps.
  bool is_worth_study() const { return is_constant || input.sequences.rows() >= 1024; }
};

template <class Real>
class PackedWeights : public Weights<Real> {
 public:
  explicit PackedWeights(const TransitionSource& source);

 private:
  void study(const Real* matrix, int64_t lanes);
  void find_reaches(int64_t lanes);
  void find_strip_highest(const Real* matrix, int64_t lanes);

  simd::Packer<Real> packer_;
  std::unique_ptr<simd::PackedSparse<Real>> sparse_;
  std::vector<Reach> reaches_;
  std::vector<Real> strip_highest_;
};

template <class Real>
class PackedOdds : public Odds<Real> {
 public:
  explicit PackedOdds(const TransitionSource& source);

 private:
  simd::Packer<Real> packer_;
  std::unique_ptr<simd::PackedSparse<Real>> sparse_forward_;
  std::unique_ptr<simd::PackedSparse<Real>> sparse_backward_;
};

}  // namespace ortops::crf

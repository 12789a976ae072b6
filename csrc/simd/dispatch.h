#pragma once

#include "crf/kernels.h"

namespace ortops::simd {

// The best target that this processor runs, or the one that the environment variable ORTOPS_ISA names.
const Target& select_target();
// Their names, best first, separated by commas.
const char* available_targets();

template <class Real>
const Kernels<Real>& kernels_of(const Target& target) {
  if constexpr (sizeof(Real) == sizeof(float)) {
    return target.floats;
  } else {
    return target.doubles;
  }
}

}  // namespace ortops::simd

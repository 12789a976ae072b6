// The CRF's table of loops, for the instruction set that this file is being compiled for.
#include "crf/loops/few_tags.h"
#include "crf/loops/forward_backward.h"
#include "crf/loops/marginals_lanes.h"
#include "crf/loops/viterbi.h"
#include "crf/loops/viterbi_lanes.h"
#include "crf/loops/walk_back.h"
#include "simd/halves.h"

namespace ortops::crf {
namespace {

template <class Real>
constexpr Kernels<Real> make_kernels() {
  Kernels<Real> kernels{};
  kernels.lanes = kLanes<Real>;
  kernels.forward = forward<Real>;
  kernels.walk_back = walk_back<Real>;
  kernels.best_sum = best_sum<Real>;
  kernels.forward_backward = forward_backward<Real>;
  kernels.forward_backward_rows = Trellis<Real>::history_rows;
  kernels.forward_only = forward_only<Real>;
  if constexpr (kIsFloat<Real>) {
    kernels.viterbi_in_lanes = viterbi_in_lanes;
    kernels.few_tags = kFewTags;
    kernels.viterbi_of_few_tags = viterbi_of_few_tags;
    kernels.forward_backward_in_lanes = forward_backward_in_lanes;
    kernels.vectors_in_lanes = LaneTrellis::history_vectors;
  }
  return kernels;
}

}  // namespace

// A constant: no code of this file may run when the library loads, on a processor that may lack
// the instruction set.
constexpr KernelTable kTable = {make_kernels<float>(), make_kernels<double>(), widen_halves};
const KernelTable KernelTable::ORTOPS_TARGET = kTable;

}  // namespace ortops::crf

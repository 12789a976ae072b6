// The table of the CRF's vector loops, and the plain data that they work on.
// loops/table.simd.cc fills it for each instruction set. As simd/target.h explains, no function
// here may have a body.
#pragma once

#include <cstdint>

#include "simd/target.h"

namespace ortops::crf {

constexpr int kMaxGroup = 32;  // Chains in one call.

// A transition for Viterbi. Rows are `stride` long, whole vectors, and padded with -inf.
template <class Real>
struct Weights {
  int64_t tags;
  int64_t stride;
  const Real* start;
  const Real* into;     // [to][from], then the stop scores as row `tags`.
  const Real* panels;   // [vector of to][from][lane].
  const Real* moves;    // [from][to].
  const Real* lowest;   // Each tag's worst move.
  const Real* highest;  // Each tag's best move.
};

// A transition for marginals: exp(transition - shift), padded with 0. No entry exceeds 1.
template <class Real>
struct Odds {
  int64_t tags;
  int64_t stride;
  const Real* start;
  const Real* stop;
  const Real* forward_panels;   // [vector of to][from][lane].
  const Real* backward_panels;  // [vector of from][to][lane].
  double ends_shift;            // Of start and stop together.
  double move_shift;
};

// Odds below the floor are stored as 0, and forward_backward raises every value by as much to make
// up for it.
template <class Real>
struct Floor;
template <>
struct Floor<float> {
  static constexpr int kPower = -110;
  static constexpr float kValue = 0x1p-110f;
};
template <>
struct Floor<double> {
  static constexpr int kPower = -990;
  static constexpr double kValue = 0x1p-990;
};

// One sequence in flight. A group of them is sorted longest first, and none is empty.
template <class Real>
struct Chain {
  const Real* emission;  // [steps][tags].
  int64_t steps;
  Real* history;  // Aligned scratch; each kernel says how much.
  int64_t* path;  // [steps].
  double score;
  double error;  // A bound on what underflow may have changed.
};

template <class Real>
struct Kernels {
  int lanes;

  // Fills `history` [steps][stride] with the best scores. False if one of them is NaN or +inf.
  bool (*forward)(const Weights<Real>&, Chain<Real>* chains, int count);
  // From `history`, fills `path` and `score`.
  void (*walk_back)(const Weights<Real>&, Chain<Real>* chains, int count);
  // Both at once, for up to 2 * lanes chains with one to a lane. The first chain of each `lanes`
  // has the history of them all, [steps][tags][lanes]. Null where there is no such kernel.
  bool (*viterbi_in_lanes)(const Weights<Real>&, Chain<Real>* chains, int count);
  // The lowest i with the highest a[i] + b[i], and that sum.
  int64_t (*best_sum)(const Real* a, const Real* b, int64_t stride, Real* sum);

  // Leaves the marginals at the start of `history`, as [steps][stride], and the log partition in
  // `score`. Both hold only if `error` is small. False if an emission is NaN or +inf.
  bool (*forward_backward)(const Odds<Real>&, Chain<Real>* chains, int count);
  // How many rows of `stride` values that needs as a chain's `history`.
  int64_t (*forward_backward_rows)(int64_t steps, int64_t stride);
};

struct KernelTable {
  Kernels<float> floats;
  Kernels<double> doubles;
  void (*widen_halves)(const uint16_t* from, float* to, int64_t count);

  ORTOPS_ONE_PER_TARGET(KernelTable);
};

// The table for this processor.
const KernelTable& select_kernels();

}  // namespace ortops::crf

// The table of the CRF's vector loops, and the plain data that they work on.
// loops/table.simd.cc fills it for each instruction set. As simd/target.h explains, no function
// here may have a body.
#pragma once

#include <cstdint>

#include "simd/sparse.h"
#include "simd/target.h"

namespace ortops::crf {

constexpr int kMaxGroup = 32;     // Chains in one call.
constexpr int kStripVectors = 4;  // In a strip of loops/sifting.h.
// With more, a step with a sequence in each lane outgrows the first-level cache.
constexpr int64_t kMaxLaneTags = 40;

// Some adjacent tags, in one or more whole vectors.
struct Reach {
  int32_t first;
  int32_t count;
};

// A transition for Viterbi. Rows are `stride` long, whole vectors, and padded with -inf.
template <class Real>
struct Weights {
  int64_t tags;
  int64_t stride;
  const Real* start;
  const Real* into;           // [to][from], then the stop scores as row `tags`.
  const Real* panels;         // [vector of to][from][lane].
  const Real* moves;          // [from][to].
  const Real* lowest;         // Each tag's worst move.
  const Real* highest;        // Each tag's best move.
  const Real* strip_highest;  // For loops/sifting.h, or null.
  // The moves that are better than their tag's worst, or null if they are too many.
  const simd::Sparse<Real>* sparse;
  // For each row of `into`, where those moves are. Null if that would save little.
  const Reach* reaches;
  bool has_finite_floor;  // Whether any tag's worst move is allowed.
};

// The moves, in one direction.
template <class Real>
struct OddsMatrix {
  const Real* panels;                // [vector of results][input][lane].
  const simd::Sparse<Real>* sparse;  // Those that are not 0, or null if they are too many.
};

// A transition for marginals: exp(transition - shift), padded with 0. No entry exceeds 1.
template <class Real>
struct Odds {
  int64_t tags;
  int64_t stride;
  const Real* start;
  const Real* stop;
  OddsMatrix<Real> forward;
  OddsMatrix<Real> backward;
  const Real* moves;  // [from][to]. These two are null above kMaxLaneTags.
  const Real* into;   // [to][from].
  double ends_shift;  // Of start and stop together.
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
  Real* history;    // Aligned scratch; each kernel says how much.
  Real* spare;      // Two more aligned rows, for a sparse transition.
  int64_t* path;    // [steps].
  Real* marginals;  // [steps][tags], for the loops with a sequence in each lane.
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
  // Both at once, one chain after another, for up to `few_tags` tags. `history` is as for
  // `forward`.
  int few_tags;
  bool (*viterbi_of_few_tags)(const Weights<Real>&, Chain<Real>* chains, int count);
  // The lowest i with the highest a[i] + b[i], and that sum.
  int64_t (*best_sum)(const Real* a, const Real* b, int64_t stride, Real* sum);

  // Leaves the marginals at the start of `history`, as [steps][stride], and the log partition in
  // `score`. Both hold only if `error` is small. False if an emission is NaN or +inf.
  // If the first chain is part of a longer one, the row `before` gets the odds of stopping for the
  // part before it. Otherwise that is null.
  bool (*forward_backward)(const Odds<Real>&, Chain<Real>* chains, int count, Real* before);
  // For such a part: the row `after` gets the odds of starting for the next, and `score` its share
  // of the log partition.
  bool (*forward_only)(const Odds<Real>&, Chain<Real>& chain, Real* after);
  // How many rows of `stride` values that needs as a chain's `history`.
  int64_t (*forward_backward_rows)(int64_t steps, int64_t stride);
  // For up to `lanes` chains, one to a lane. It fills their `marginals`, and needs so many vectors
  // as the first one's `history`. Null where there is no such kernel.
  bool (*forward_backward_in_lanes)(const Odds<Real>&, Chain<Real>* chains, int count);
  int64_t (*vectors_in_lanes)(int64_t steps, int64_t tags);
};

struct KernelTable {
  Kernels<float> floats;
  Kernels<double> doubles;
  void (*widen_halves)(const uint16_t* from, float* to, int64_t count);

  ORTOPS_ONE_PER_TARGET(KernelTable);
};

// The table for this processor.
const KernelTable& select_kernels();
// The table with vectors half as wide, if the processor runs those faster. Otherwise null.
const KernelTable* select_narrow_kernels();

}  // namespace ortops::crf

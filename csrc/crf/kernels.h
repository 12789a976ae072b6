// The vectorised loops, as plain data and function pointers: target.cc is compiled once per instruction set.
// Nothing here may have a body. The linker could keep its AVX-512 copy for every caller.
#pragma once

#include <cstdint>

namespace ortops::simd {

constexpr int kMaxGroup = 32;  // Chains in one call.

// A transition in the layout of one target. Rows are `stride` long, whole vectors, and padded with -inf.
template <class Real>
struct Weights {
  int64_t tags;
  int64_t stride;
  const Real* start;
  const Real* into;    // [to][from], then the stop scores as row `tags`.
  const Real* panels;  // [vector of to][from][lane].
  const Real* moves;   // [from][to].
  const Real* lowest;  // Of each row of moves.
  const Real* highest;
};

// exp(transition - shift), padded with 0. No entry exceeds 1.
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
  // Both at once, for up to 2 * lanes chains with one to a lane. The first chain of each `lanes` has the history
  // of them all, [steps][tags][lanes]. Null where there is no such kernel.
  bool (*viterbi_in_lanes)(const Weights<Real>&, Chain<Real>* chains, int count);
  // The lowest i with the highest a[i] + b[i], and that sum.
  int64_t (*best_sum)(const Real* a, const Real* b, int64_t stride, Real* sum);

  // `history` is [2 * steps + 2][stride] and then [steps] more values. Its first `steps` rows get the marginals,
  // and `score` the log partition. Both hold only if `error` is small. False if an emission is NaN or +inf.
  bool (*forward_backward)(const Odds<Real>&, Chain<Real>* chains, int count);
};

struct Target {
  const char* name;
  Kernels<float> floats;
  Kernels<double> doubles;
  void (*widen_halves)(const uint16_t* from, float* to, int64_t count);
};

// Odds below these are stored as 0, and forward_backward raises every value by as much to make up for it.
constexpr float kFloatFloor = 0x1p-110f;
constexpr double kDoubleFloor = 0x1p-990;

}  // namespace ortops::simd

// The table of the recurrences' vector loops, and the plain data that they work on.
// recurrence.simd.cc fills it for each instruction set. As simd/target.h explains, no function here
// may have a body.
#pragma once

#include <cstdint>

#include "simd/target.h"

namespace ortops::packed {

constexpr int kGruGates = 3;
constexpr int kLstmGates = 4;
constexpr int kMostRuns = 32;  // In one sweep.

enum class Function {
  Sigmoid,
  Tanh,
  Relu,
  Affine,
  LeakyRelu,
  ThresholdedRelu,
  ScaledTanh,
  HardSigmoid,
  Elu,
  Softsign,
  Softplus,
};

struct Activation {
  Function function;
  float alpha;
  float beta;
};

// One direction of a layer.
struct Layer {
  int64_t size;     // H.
  int64_t vectors;  // That hold H values.
  // The recurrent weight, as [gate][vector of units][H][lane], with 0 in the spare lanes.
  const float* panels;
  const float* unit_weights;  // [3][H], or null: a GRU's bias, or an LSTM's peepholes.
  Activation gate;            // ONNX's f.
  Activation candidate;       // g.
  Activation output;          // h, which only an LSTM has.
  float clip;                 // Infinite for none.
  bool is_variant;            // linear_before_reset, or input_forget.
  // From one step's row to the next step's. Negative in reverse.
  int64_t projected_step;
  int64_t hidden_step;
};

// One sequence in one direction. It is not empty.
struct Run {
  int64_t length;
  const float* projected;       // [gates][H], of its first step.
  float* hidden;                // [H], of its first step.
  const float* initial_hidden;  // [H], or null for 0.
  const float* initial_cell;
  float* last_hidden;  // [H].
  float* last_cell;    // Null in a GRU.
};

// Runs that take their steps together, longest first, and their aligned scratch.
struct Sweep {
  const Run* runs;
  int count;
  float* hidden;  // [run][vectors].
  float* cell;    // The same. A GRU keeps the hidden state times its reset gate here.
  float* sums;    // [run][gate][vectors].
};

using SweepLoop = void (*)(const Layer&, const Sweep&);

struct RecurrenceTable {
  int lanes;
  SweepLoop gru;
  SweepLoop lstm;

  ORTOPS_ONE_PER_TARGET(RecurrenceTable);
};

}  // namespace ortops::packed

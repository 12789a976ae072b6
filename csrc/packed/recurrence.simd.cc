// The steps of a GRU and of an LSTM. gru.cc and lstm.cc state the two recurrences; both are
//
//   sums = hidden times the recurrent weight
//   state = a function, unit by unit, of the state, the sums and this step's projected row
//
// Layout: recurrence_table.h. States and sums are in scratch, in whole vectors. Their spare lanes
// hold anything, and no product reads them.
//
// Invariant: before step t, the first `live` runs are those longer than t, and each one's scratch
// holds its state after t steps. A run takes the same operations in the same order whatever runs
// are beside it, so its bits do not depend on them.
#include "packed/recurrence_activations.h"
#include "simd/product.h"

namespace ortops::packed {
namespace {

constexpr int kWidth = kLanes<float>;

enum GruGate { kUpdate, kReset, kGruCandidate };
enum LstmGate { kInput, kOutput, kForget, kLstmCandidate };  // The first three have peepholes.

struct SumOfProducts {
  ORTOPS_INLINE Floats first(Floats a, Floats weight) const { return a * weight; }
  ORTOPS_INLINE Floats next(Floats total, Floats a, Floats weight) const {
    return multiply_add(a, weight, total);
  }
};

// A vector of the units of a layer: where it is in a row, and how many of its lanes are units.
template <bool kIsWhole>
struct Units {
  int64_t first;
  int count;

  ORTOPS_INLINE Floats read(const float* row) const {
    return kIsWhole ? load(row + first) : load_first(row + first, count);
  }
  ORTOPS_INLINE void write(float* row, Floats values) const {
    const size_t bytes = kIsWhole ? sizeof values : count * sizeof(float);
    __builtin_memcpy(row + first, &values, bytes);
  }
};

template <class Visit>
ORTOPS_INLINE void for_each_vector(int64_t size, Visit visit) {
  int64_t first = 0;
  for (; first + kWidth <= size; first += kWidth) visit(Units<true>{first, kWidth});
  if (first < size) visit(Units<false>{first, static_cast<int>(size - first)});
}

// What one step of one run reads and writes.
struct Row {
  int64_t size;
  int64_t stride;
  const float* projected;
  const float* unit_weights;
  float* output;
  float* hidden;
  float* cell;
  float* sums;

  ORTOPS_INLINE float* sums_of(int gate) const { return sums + gate * stride; }

  template <class Vector>
  ORTOPS_INLINE Floats input(int gate, Vector units) const {
    return units.read(projected + gate * size);
  }
  template <class Vector>
  ORTOPS_INLINE Floats sum(int gate, Vector units) const {
    return load(sums_of(gate) + units.first);
  }
  // With a GRU's bias.
  template <class Vector>
  ORTOPS_INLINE Floats biased_sum(int gate, Vector units) const {
    if (!unit_weights) return sum(gate, units);
    return sum(gate, units) + units.read(unit_weights + gate * size);
  }
  // All that goes into an LSTM's gate.
  template <class Vector>
  ORTOPS_INLINE Floats peeping_total(int gate, Vector units, Floats seen) const {
    const Floats total = input(gate, units) + sum(gate, units);
    if (!unit_weights) return total;
    return multiply_add(units.read(unit_weights + gate * size), seen, total);
  }
  template <class Vector>
  ORTOPS_INLINE void set_hidden(Vector units, Floats values) const {
    store(hidden + units.first, values);
    units.write(output, values);
  }
};

// One step of the runs that are still live.
struct Step {
  const Layer& layer;
  const Sweep& sweep;
  int gates;
  int live;
  int64_t time;

  ORTOPS_INLINE int64_t stride() const { return layer.vectors * kWidth; }

  // Sets the sums of `count` gates, from `states` times their weights.
  [[gnu::noinline]] void multiply_gates(const float* states, int first_gate, int count) const {
    const float* rows[kMostRuns];
    for (int run = 0; run < live; ++run) rows[run] = states + run * stride();
    const float* panels = layer.panels + first_gate * stride() * layer.size;
    float* const sums = sweep.sums + first_gate * stride();
    const int64_t run_stride = gates * stride();
    const auto keep = [=](int run, int64_t vector, Floats total) ORTOPS_INLINE_LAMBDA {
      store(sums + run * run_stride + vector * kWidth, total);
    };
    multiply(SumOfProducts{}, rows, live, panels, layer.size, count * layer.vectors, keep);
  }

  // Calls visit(row, units) for each vector of each run.
  template <class Visit>
  ORTOPS_INLINE void for_all_units(Visit visit) const {
    for (int run = 0; run < live; ++run) {
      const Row row{layer.size,
                    stride(),
                    sweep.runs[run].projected + time * layer.projected_step,
                    layer.unit_weights,
                    sweep.runs[run].hidden + time * layer.hidden_step,
                    sweep.hidden + run * stride(),
                    sweep.cell + run * stride(),
                    sweep.sums + run * gates * stride()};
      for_each_vector(row.size, [&](auto units) ORTOPS_INLINE_LAMBDA { visit(row, units); });
    }
  }
};

struct Gru {
  static constexpr int kGates = kGruGates;

  template <class Functions>
  static void advance(const Step& step, Functions functions) {
    const auto gate = [&](int index, const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
      return functions.gate(row.input(index, units) + row.biased_sum(index, units));
    };
    const auto blend = [&](const Row& row, auto units, Floats recurrent) ORTOPS_INLINE_LAMBDA {
      const Floats update = gate(kUpdate, row, units);
      const Floats candidate = functions.candidate(row.input(kGruCandidate, units) + recurrent);
      const Floats kept = update * load(row.hidden + units.first);
      row.set_hidden(units, multiply_add(1.0f - update, candidate, kept));
    };

    const bool is_linear_before_reset = step.layer.is_variant;
    if (is_linear_before_reset) {
      step.multiply_gates(step.sweep.hidden, kUpdate, kGates);
      step.for_all_units([&](const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
        blend(row, units, gate(kReset, row, units) * row.biased_sum(kGruCandidate, units));
      });
      return;
    }
    step.multiply_gates(step.sweep.hidden, kUpdate, /*count=*/2);
    step.for_all_units([&](const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
      store(row.cell + units.first, gate(kReset, row, units) * load(row.hidden + units.first));
    });
    step.multiply_gates(step.sweep.cell, kGruCandidate, /*count=*/1);
    step.for_all_units([&](const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
      blend(row, units, row.biased_sum(kGruCandidate, units));
    });
  }
};

struct Lstm {
  static constexpr int kGates = kLstmGates;

  template <class Functions>
  static void advance(const Step& step, Functions functions) {
    const bool couples_gates = step.layer.is_variant;
    step.multiply_gates(step.sweep.hidden, kInput, kGates);
    // Two short loops overlap more of their iterations than one long one.
    step.for_all_units([&](const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
      const Floats cell = load(row.cell + units.first);
      const Floats input = functions.gate(row.peeping_total(kInput, units, cell));
      const Floats forget =
          couples_gates ? 1.0f - input : functions.gate(row.peeping_total(kForget, units, cell));
      const Floats candidate =
          functions.candidate(row.input(kLstmCandidate, units) + row.sum(kLstmCandidate, units));
      store(row.cell + units.first, multiply_add(input, candidate, forget * cell));
    });
    step.for_all_units([&](const Row& row, auto units) ORTOPS_INLINE_LAMBDA {
      const Floats cell = load(row.cell + units.first);
      const Floats output = functions.gate(row.peeping_total(kOutput, units, cell));
      row.set_hidden(units, output * functions.output(cell));
    });
  }
};

void start_state(float* state, const float* initial, int64_t size) {
  for_each_vector(size, [&](auto units) ORTOPS_INLINE_LAMBDA {
    store(state + units.first, initial ? units.read(initial) : Floats{});
  });
}

template <class Cell>
void sweep_runs(const Layer& layer, const Sweep& sweep) {
  [[maybe_unused]] const FlushToZero flush_to_zero;
  Step step{layer, sweep, Cell::kGates, /*live=*/sweep.count, /*time=*/0};
  const int64_t stride = step.stride();
  for (int run = 0; run < sweep.count; ++run) {
    start_state(sweep.hidden + run * stride, sweep.runs[run].initial_hidden, layer.size);
    start_state(sweep.cell + run * stride, sweep.runs[run].initial_cell, layer.size);
  }

  const bool has_defaults = DefaultFunctions::suit(layer);
  for (; step.time < sweep.runs[0].length; ++step.time) {
    while (sweep.runs[step.live - 1].length <= step.time) --step.live;
    if (has_defaults) {
      Cell::advance(step, DefaultFunctions{});
    } else {
      Cell::advance(step, AnyFunctions{layer});
    }
  }

  const size_t bytes = static_cast<size_t>(layer.size) * sizeof(float);
  for (int index = 0; index < sweep.count; ++index) {
    const Run& run = sweep.runs[index];
    __builtin_memcpy(run.last_hidden, sweep.hidden + index * stride, bytes);
    if (run.last_cell) __builtin_memcpy(run.last_cell, sweep.cell + index * stride, bytes);
  }
}

}  // namespace

// A constant: no code of this file may run when the library loads, on a processor that may lack
// the instruction set.
constexpr RecurrenceTable kTable = {kWidth, sweep_runs<Gru>, sweep_runs<Lstm>};
const RecurrenceTable RecurrenceTable::ORTOPS_TARGET = kTable;

}  // namespace ortops::packed

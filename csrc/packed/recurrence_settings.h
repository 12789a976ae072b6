// The attributes of PackedGru and PackedLstm: their declaration, their checks and their meaning.
#pragma once

#include "core/op.h"
#include "packed/recurrence_table.h"

namespace ortops::packed {

// What tells a GRU from an LSTM.
struct CellKind {
  int gates;
  int activations;      // For each direction.
  bool has_cell_state;  // Beside the hidden state.
  const char* variant;  // The name of its one flag.
  SweepLoop RecurrenceTable::* loop;
};

struct Direction {
  bool is_reverse;
  // For the gates, the candidate and an LSTM's output.
  Activation activations[3];
};

struct RecurrenceSettings {
  RecurrenceSettings(const CellKind& kind, const Node& node);

  std::vector<Direction> directions;
  float clip;  // Infinite for none.
  bool is_variant;
};

void declare_recurrence_attributes(Op& op, const CellKind& kind, const char* activations);

}  // namespace ortops::packed

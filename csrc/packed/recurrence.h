// What PackedGru and PackedLstm share: the checks, the packed weight, and the division of work.
#pragma once

#include "core/buffer.h"
#include "core/constant_cache.h"
#include "packed/recurrence_settings.h"

namespace ortops::packed {

// The first inputs of both ops.
enum RecurrenceInput { kProjected, kWeight, kOffsets, kFirstOptionalInput };

// The others. Null for those that are not given.
struct OptionalInputs {
  const Tensor* unit_weights = nullptr;  // [D,3H]: a GRU's bias, or an LSTM's peepholes.
  const Tensor* initial_hidden = nullptr;
  const Tensor* initial_cell = nullptr;
};

// A recurrent weight [D,gates*H,H], as Layer::panels for each direction.
class RecurrentPanels {
 public:
  struct Source {
    const Tensor& weight;
    int64_t lanes;
  };

  explicit RecurrentPanels(const Source& source);

  const float* of(int64_t direction) const {
    return buffer_.as<float>() + direction * direction_size_;
  }

 private:
  int64_t direction_size_;
  Buffer buffer_;
};

class Recurrence {
 public:
  Recurrence(const CellKind& kind, const Node& node);

  void run(Call& call, const OptionalInputs& optional) const;

 private:
  // Returns H.
  int64_t check_weight(const Tensor& weight) const;

  const CellKind& kind_;
  const RecurrenceSettings settings_;
  const RecurrenceTable& table_;
  ConstantCache<RecurrentPanels> panels_;
};

// Declares the sizes that are worth trying.
void declare_recurrence_sizes(Op& op);

}  // namespace ortops::packed

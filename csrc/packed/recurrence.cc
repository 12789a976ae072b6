// Runs a recurrence, state[t] = step(state[t - 1], projected[t]), along each packed sequence.
//
// Layout: a row of `projected` is [direction][gate][H], and one of `hidden` is [direction][H].
// Initial and last states are [direction][sequence][H].
//
// A task takes one direction of a group of sequences of about one length. They step together, so
// that each weight that is loaded serves several of them.
//
// Invariant: each output element is written by one task, and nothing but its own sequence affects
// it. So neither the grouping nor the number of threads changes a bit.
#include "packed/recurrence.h"

#include "core/scheduler.h"
#include "core/scratch.h"
#include "simd/dispatch.h"

namespace ortops::packed {
namespace {

enum Output { kHidden, kLastHidden, kLastCell };

constexpr int64_t kUnitWeightRows = 3;

// Enough groups to occupy several threads, but none so small that loading weights dominates.
int group_size(int64_t sequences, int64_t directions) {
  constexpr int64_t kWantedTasks = 8;
  constexpr int64_t kSmallest = 8;
  const int64_t share = sequences * directions / kWantedTasks;
  const int64_t rounded = share / kSmallest * kSmallest;
  return static_cast<int>(std::clamp<int64_t>(rounded, kSmallest, kMostRuns));
}

const float* data_of(const Tensor* tensor) { return tensor ? tensor->as<float>() : nullptr; }

template <class Float>
Float* advanced(Float* data, int64_t distance) {
  return data ? data + distance : nullptr;
}

// With 0, which stays for the empty sequences.
float* last_states(Call& call, Output output, const Shape& shape) {
  float* states = call.output<float>(output, shape);
  std::fill_n(states, shape[0] * shape[1] * shape[2], 0.0f);
  return states;
}

// One call, once its inputs are checked.
struct Job {
  const CellKind& kind;
  const RecurrenceSettings& settings;
  const RecurrenceTable& table;
  const RecurrentPanels& panels;
  const OptionalInputs& optional;
  int64_t size;
  int64_t batch;
  const float* projected;
  float* hidden = nullptr;
  float* last_hidden = nullptr;
  float* last_cell = nullptr;

  int64_t hidden_width() const { return length_of(settings.directions) * size; }

  Layer layer_of(int64_t direction) const {
    const Direction& chosen = settings.directions[direction];
    Layer layer{};
    layer.size = size;
    layer.vectors = divide_up(size, table.lanes);
    layer.panels = panels.of(direction);
    layer.unit_weights =
        advanced(data_of(optional.unit_weights), direction * kUnitWeightRows * size);
    layer.gate = chosen.activations[0];
    layer.candidate = chosen.activations[1];
    layer.output = chosen.activations[2];
    layer.clip = settings.clip;
    layer.is_variant = settings.is_variant;
    layer.hidden_step = chosen.is_reverse ? -hidden_width() : hidden_width();
    layer.projected_step = layer.hidden_step * kind.gates;
    return layer;
  }

  Run run_of(int64_t direction, const Sequence& sequence) const {
    int64_t row = sequence.first_row;
    if (settings.directions[direction].is_reverse) row += sequence.length - 1;
    const int64_t place = row * hidden_width() + direction * size;
    const int64_t state = (direction * batch + sequence.index) * size;
    Run run{};
    run.length = sequence.length;
    run.projected = projected + place * kind.gates;
    run.hidden = hidden + place;
    run.initial_hidden = advanced(data_of(optional.initial_hidden), state);
    run.initial_cell = advanced(data_of(optional.initial_cell), state);
    run.last_hidden = last_hidden + state;
    run.last_cell = advanced(last_cell, state);
    return run;
  }

  void solve(int64_t direction, const Group& group) const {
    const Layer layer = layer_of(direction);
    Run runs[kMostRuns];
    for (int index = 0; index < group.count; ++index) runs[index] = run_of(direction, group[index]);

    const int64_t stride = layer.vectors * table.lanes;
    Scratch scratch;
    const int64_t hidden_part = scratch.reserve<float>(group.count, stride);
    const int64_t cell_part = scratch.reserve<float>(group.count, stride);
    const int64_t sums_part = scratch.reserve<float>(group.count, kind.gates * stride);
    scratch.allocate();
    const Sweep sweep{runs, group.count, scratch.part<float>(hidden_part),
                      scratch.part<float>(cell_part), scratch.part<float>(sums_part)};
    (table.*kind.loop)(layer, sweep);
  }

  // Roughly, for one row in one direction.
  double step_nanoseconds() const {
    const double vectors = static_cast<double>(kind.gates * divide_up(size, table.lanes));
    return vectors * (5 + 0.2 * static_cast<double>(size));
  }
};

}  // namespace

RecurrentPanels::RecurrentPanels(const Source& source) {
  const Shape& shape = source.weight.shape;
  const int64_t lanes = source.lanes;
  const int64_t size = shape[2];
  const int64_t gates = shape[1] / size;
  direction_size_ = gates * divide_up(size, lanes) * lanes * size;
  buffer_ = Buffer(byte_count({shape[0], direction_size_}, DType::Float));

  float* to = buffer_.as<float>();
  for (int64_t gate = 0; gate < shape[0] * gates; ++gate) {
    for (int64_t unit = 0; unit < size; unit += lanes) {
      const float* rows = source.weight.as<float>() + (gate * size + unit) * size;
      const int64_t width = std::min(lanes, size - unit);
      for (int64_t k = 0; k < size; ++k) {
        for (int64_t lane = 0; lane < width; ++lane) to[lane] = rows[lane * size + k];
        std::fill(to + width, to + lanes, 0.0f);
        to += lanes;
      }
    }
  }
}

Recurrence::Recurrence(const CellKind& kind, const Node& node)
    : kind_(kind),
      settings_(kind, node),
      table_(simd::select_table<RecurrenceTable>()),
      panels_(node.is_constant(kWeight)) {}

int64_t Recurrence::check_weight(const Tensor& weight) const {
  weight.require_rank(3);
  const int64_t directions = length_of(settings_.directions);
  const int64_t units = weight.shape[1];
  const int64_t size = weight.shape[2];
  const bool has_whole_gates = units % kind_.gates == 0 && units / kind_.gates == size;
  if (weight.shape[0] != directions || !has_whole_gates || size == 0) {
    weight.fail_shape("be [", directions, ",", kind_.gates, "H,H], with H at least 1");
  }
  return size;
}

void Recurrence::run(Call& call, const OptionalInputs& optional) const {
  const Tensor& projected = call.input(kProjected);
  const Tensor& weight = call.input(kWeight);
  const int64_t directions = length_of(settings_.directions);
  projected.require_rank(2);
  const int64_t rows = projected.shape[0];
  const int64_t size = check_weight(weight);
  projected.require_shape({rows, directions * kind_.gates * size});

  Bounds bounds;
  bounds.offsets = &call.input(kOffsets);
  const Sequences sequences(projected, Layout::Packed, bounds);
  const Shape state_shape{directions, sequences.count(), size};
  if (optional.unit_weights) {
    optional.unit_weights->require_shape({directions, kUnitWeightRows * size});
  }
  if (optional.initial_hidden) optional.initial_hidden->require_shape(state_shape);
  if (optional.initial_cell) optional.initial_cell->require_shape(state_shape);

  std::optional<RecurrentPanels> owner;
  const RecurrentPanels& panels = panels_.get(RecurrentPanels::Source{weight, table_.lanes}, owner);
  Job job{
      kind_, settings_, table_, panels, optional, size, sequences.count(), projected.as<float>()};
  job.hidden = call.output<float>(kHidden, {rows, directions * size});
  job.last_hidden = last_states(call, kLastHidden, state_shape);
  if (kind_.has_cell_state) job.last_cell = last_states(call, kLastCell, state_shape);

  const std::vector<Sequence> sorted = longest_first(sequences);
  const std::vector<Group> groups = split_evenly(sorted, group_size(length_of(sorted), directions));
  const double nanoseconds = static_cast<double>(rows * directions) * job.step_nanoseconds();
  call.run_tasks(length_of(groups) * directions, nanoseconds,
                 [&](int64_t task) { job.solve(task % directions, groups[task / directions]); });
}

void declare_recurrence_sizes(Op& op) {
  op.size("B", "0..5|6..20|70");
  op.size("T", "0..4|5..40");
  op.size("D", "1");
  op.size("H", "1..9|10..50|16|64");
}

}  // namespace ortops::packed

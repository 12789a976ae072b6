// A textbook GRU and LSTM with the usual activations, one unit at a time.
#pragma once

#include <algorithm>
#include <cmath>

#include "oracles.h"

namespace ortops::test {

// One sequence's state. The fuzzer's requests have one direction.
template <class Real>
class PlainCell {
 public:
  PlainCell(const Request& request, int64_t sequence)
      : is_gru_(request.op->name == std::string_view("PackedGru")),
        is_variant_(request.integer(is_gru_ ? "linear_before_reset" : "input_forget")),
        projected_(*request.input("projected")),
        weight_(*request.input("weight")),
        unit_weights_(request.input(is_gru_ ? "bias" : "peepholes")),
        size_(weight_.shape[2]) {
    const auto given = request.attributes.find("clip");
    if (given != request.attributes.end() && given->second.floats[0] > 0) {
      clip_ = given->second.floats[0];
    }
    hidden = initial(request.input("initial_hidden"), sequence);
    cell = initial(is_gru_ ? nullptr : request.input("initial_cell"), sequence);
  }

  void step(int64_t row) { hidden = is_gru_ ? gru_step(row) : lstm_step(row); }

  std::vector<Real> hidden;
  std::vector<Real> cell;

 private:
  std::vector<Real> initial(const Array* states, int64_t sequence) const {
    std::vector<Real> state(size_, 0);
    for (int64_t unit = 0; states && unit < size_; ++unit) {
      state[unit] = static_cast<Real>(states->get(sequence * size_ + unit));
    }
    return state;
  }

  Real input(int64_t row, int gate, int64_t unit) const {
    return static_cast<Real>(projected_.get(row * projected_.shape[1] + gate * size_ + unit));
  }

  Real unit_weight(int gate, int64_t unit) const {
    return unit_weights_ ? static_cast<Real>(unit_weights_->get(gate * size_ + unit)) : 0;
  }

  Real product(int gate, int64_t unit, const std::vector<Real>& state) const {
    Real sum = 0;
    for (int64_t from = 0; from < size_; ++from) {
      sum += static_cast<Real>(weight_.get((gate * size_ + unit) * size_ + from)) * state[from];
    }
    return sum;
  }

  Real sigmoid(Real x) const { return 1 / (1 + std::exp(-std::clamp(x, -clip_, clip_))); }
  Real candidate(Real x) const { return std::tanh(std::clamp(x, -clip_, clip_)); }

  std::vector<Real> gru_step(int64_t row) const {
    const auto gate = [&](int index, int64_t unit) {
      const Real recurrent = product(index, unit, hidden) + unit_weight(index, unit);
      return sigmoid(input(row, index, unit) + recurrent);
    };
    std::vector<Real> seen = hidden;
    for (int64_t unit = 0; !is_variant_ && unit < size_; ++unit) seen[unit] *= gate(1, unit);
    std::vector<Real> next;
    for (int64_t unit = 0; unit < size_; ++unit) {
      Real memory = product(2, unit, seen) + unit_weight(2, unit);
      if (is_variant_) memory *= gate(1, unit);
      const Real update = gate(0, unit);
      const Real fresh = candidate(input(row, 2, unit) + memory);
      next.push_back((1 - update) * fresh + update * hidden[unit]);
    }
    return next;
  }

  std::vector<Real> lstm_step(int64_t row) {
    std::vector<Real> next;
    for (int64_t unit = 0; unit < size_; ++unit) {
      const auto total = [&](int index) {
        return input(row, index, unit) + product(index, unit, hidden);
      };
      const auto gate = [&](int index) {
        return sigmoid(total(index) + unit_weight(index, unit) * cell[unit]);
      };
      const Real admit = gate(0);
      const Real keep = is_variant_ ? 1 - admit : gate(2);
      cell[unit] = keep * cell[unit] + admit * candidate(total(3));
      next.push_back(gate(1) * std::tanh(cell[unit]));
    }
    return next;
  }

  bool is_gru_;
  bool is_variant_;
  const Array& projected_;
  const Array& weight_;
  const Array* unit_weights_;
  int64_t size_;
  Real clip_ = INFINITY;
};

inline bool have_drifted(const std::vector<double>& exact, const std::vector<float>& rounded) {
  const auto is_near = [](double a, double b) { return std::fabs(a - b) < 1e-5; };
  return !std::equal(exact.begin(), exact.end(), rounded.begin(), is_near);
}

// Random weights amplify rounding errors. So a sequence is judged only for as long as it comes out
// the same in float and in double.
inline Expected plain_recurrence(const Sample& sample) {
  const Request& request = sample.request;
  const auto text = [&](const char* name) {
    const auto given = request.attributes.find(name);
    return given == request.attributes.end() ? std::string() : given->second.string;
  };
  const std::string activations = text("activations");
  if (!activations.empty() && activations.rfind("Sigmoid,Tanh", 0) != 0) return {};

  const int64_t size = request.input("weight")->shape[2];
  std::vector<double> hidden(request.input("projected")->shape[0] * size, kAnyValue);
  std::vector<double> last_hidden(sample.rows.size() * size, 0);
  std::vector<double> last_cell = last_hidden;
  for (int64_t sequence = 0; sequence < length_of(sample.rows); ++sequence) {
    std::vector<int64_t> rows = sample.rows[sequence];
    if (rows.empty()) continue;
    if (text("direction") == "reverse") std::reverse(rows.begin(), rows.end());
    PlainCell<double> exact(request, sequence);
    PlainCell<float> rounded(request, sequence);
    for (int64_t row : rows) {
      exact.step(row);
      rounded.step(row);
      // The kernel's activations are exact to about this much, even where their values are tiny.
      for (float& value : rounded.hidden) value += 1e-7f;
      for (float& value : rounded.cell) value += 1e-7f;
      if (have_drifted(exact.hidden, rounded.hidden) || have_drifted(exact.cell, rounded.cell)) {
        exact.hidden.assign(size, kAnyValue);
        exact.cell.assign(size, kAnyValue);
        break;
      }
      std::copy(exact.hidden.begin(), exact.hidden.end(), &hidden[row * size]);
    }
    std::copy(exact.hidden.begin(), exact.hidden.end(), &last_hidden[sequence * size]);
    std::copy(exact.cell.begin(), exact.cell.end(), &last_cell[sequence * size]);
  }
  Expected expected{/*overflows=*/false, {hidden, last_hidden, last_cell}, /*tolerance=*/5e-3};
  expected.outputs.resize(request.op->outputs.size());
  return expected;
}

}  // namespace ortops::test

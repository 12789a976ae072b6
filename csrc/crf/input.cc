#include "crf/input.h"

#include <cmath>

#include "core/limits.h"

namespace ortops::crf {
namespace {

Sequences check_shapes(const Call& call) {
  const Tensor& emission = call.input(kEmission);
  if (emission.rank() != 2 && emission.rank() != 3) emission.fail_shape("be [B,T,K] or [N,K]");
  const int64_t tags = emission.shape.back();
  if (tags < 1 || tags > kMaxTags) {
    fail("emission has ", tags, " tags, but must have 1 to ", kMaxTags);
  }
  call.input(kTransition).require_shape({kFirstMoveRow + tags, tags});

  const Layout layout = emission.rank() == 2 ? Layout::Packed : Layout::Padded;
  const Bounds bounds{call.optional_input(kLengths), call.optional_input(kOffsets),
                      call.optional_input(kMask)};
  return Sequences(emission, layout, bounds);
}

// Finite or -inf. NaN fails the comparison.
template <class Real>
bool is_score(Real value) {
  return value < static_cast<Real>(INFINITY);
}

}  // namespace

void declare_shared_inputs(Op& op, DType type) {
  // Few tags go in lanes, and many are pruned or sifted. A lone sequence has loops of its own.
  op.size("K", "1..20|1..20|1..20|1..20|1..72|1..72|1..72|1..200|180..230");
  op.size("B", "0..41|0..41|1..3|1");
  op.size("T", "0..39|30..70");
  op.input("emission", type, "rows,K").holding(Content::Scores);
  op.input("transition", type, "K+2,K").holding(Content::Scores);
  op.input("lengths", DType::Int64).optional().holding(Content::Lengths);
  op.input("offsets", DType::Int64).optional().holding(Content::Offsets);
  op.input("mask", DType::Bool).optional().holding(Content::Mask);
}

CrfInput::CrfInput(const Call& call, const KernelTable& table)
    : emission(call.input(kEmission)),
      transition(call.input(kTransition)),
      sequences(check_shapes(call)),
      tags(emission.shape.back()),
      table_(&table) {}

template <class Real>
void CrfInput::read(const Tensor& tensor, int64_t first, int64_t count, Real* to) const {
  if (tensor.type == DType::Double) {
    std::copy_n(tensor.as<double>() + first, count, to);
  } else if (tensor.type == DType::Float) {
    std::copy_n(tensor.as<float>() + first, count, to);
  } else if constexpr (std::is_same_v<Real, float>) {
    table_->widen_halves(tensor.as<uint16_t>() + first, to, count);
  } else {
    // Halves reach double by way of float.
    std::vector<float> floats(static_cast<size_t>(count));
    read(tensor, first, count, floats.data());
    std::copy(floats.begin(), floats.end(), to);
  }
}

template <class Real>
void CrfInput::stage(const Sequence& sequence, Real* staging) const {
  if (!sequence.holes) {
    read(emission, sequence.first_row * tags, sequence.length * tags, staging);
    return;
  }
  sequence.for_each_row(
      [&](int64_t step, int64_t row) { read(emission, row * tags, tags, staging + step * tags); });
}

template <class Real>
std::vector<Real> CrfInput::read_transition() const {
  const int64_t row_count = kFirstMoveRow + tags;
  std::vector<Real> values(static_cast<size_t>(row_count * tags));
  read(transition, 0, length_of(values), values.data());

  // An int and no early exit, so that the compiler vectorises the loop.
  int any_invalid = 0;
  for (Real value : values) any_invalid |= !is_score(value);
  if (any_invalid) {
    for (int64_t row = 0; row < row_count; ++row) check_row(transition, row, {row});
  }
  return values;
}

template void CrfInput::stage(const Sequence&, float*) const;
template void CrfInput::stage(const Sequence&, double*) const;
template std::vector<float> CrfInput::read_transition() const;
template std::vector<double> CrfInput::read_transition() const;

void CrfInput::check_row(const Tensor& tensor, int64_t row, Shape position) const {
  std::vector<double> values(static_cast<size_t>(tags));
  read(tensor, row * tags, tags, values.data());
  for (int64_t tag = 0; tag < tags; ++tag) {
    if (is_score(values[tag])) continue;
    position.push_back(tag);
    const char* value = std::isnan(values[tag]) ? "NaN" : "+inf";
    fail(tensor.name, position, " is ", value, ", but must be finite or -inf");
  }
}

void CrfInput::refuse(int64_t sequence) const {
  for (int64_t index = 0; index < sequences.count(); ++index) {
    sequences[index].for_each_row(
        [&](int64_t, int64_t row) { check_row(emission, row, sequences.position(index, row)); });
  }
  fail("the scores of sequence ", sequence, " add up to +inf, but must stay finite");
}

}  // namespace ortops::crf

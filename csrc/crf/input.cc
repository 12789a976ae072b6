#include "crf/input.h"

#include <cmath>

#include "core/limits.h"

namespace ortops {
namespace {

Sequences check_shapes(const Call& call) {
  const Tensor& emission = call.input(0);
  if (emission.rank() != 2 && emission.rank() != 3) emission.fail_shape("be [B,T,K] or [N,K]");
  const int64_t tags = emission.shape.back();
  if (tags < 1 || tags > kMaxTags) fail("emission has ", tags, " tags, but must have 1 to ", kMaxTags);
  call.input(1).require_shape({tags + 2, tags});
  return {emission, emission.rank() == 2, call.optional_input(2), call.optional_input(3), call.optional_input(4)};
}

}  // namespace

CrfInput::CrfInput(const Call& call, const simd::Target& selected)
    : target(selected),
      emission(call.input(0)),
      transition(call.input(1)),
      sequences(check_shapes(call)),
      tags(emission.shape.back()) {}

std::vector<Sequence> CrfInput::longest_first() const {
  std::vector<Sequence> found;
  if (sequences.rows() == 0) return found;
  found.reserve(static_cast<size_t>(std::min(sequences.count(), sequences.rows())));
  for (int64_t index = 0; index < sequences.count(); ++index) {
    if (const Sequence sequence = sequences[index]; sequence.length > 0) found.push_back(sequence);
  }
  const auto longer = [](const Sequence& a, const Sequence& b) { return a.length > b.length; };
  if (!std::is_sorted(found.begin(), found.end(), longer)) std::sort(found.begin(), found.end(), longer);
  return found;
}

void CrfInput::check_row(const Tensor& tensor, int64_t row, Shape position) const {
  std::vector<double> values(static_cast<size_t>(tags));
  read(tensor, row * tags, tags, values.data());
  const auto bad = std::find_if(values.begin(), values.end(), [](double value) { return !(value < HUGE_VAL); });
  if (bad == values.end()) return;
  position.push_back(bad - values.begin());
  fail(tensor.name, position, " is ", std::isnan(*bad) ? "NaN" : "+inf", ", but must be finite or -inf");
}

void CrfInput::refuse(int64_t sequence) const {
  for (int64_t index = 0; index < sequences.count(); ++index) {
    sequences[index].for_each_row([&](int64_t, int64_t row) {
      check_row(emission, row, sequences.packed() ? Shape{row} : Shape{index, row - sequences.origin(index)});
    });
  }
  fail("the scores of sequence ", sequence, " add up to +inf, but must stay finite");
}

}  // namespace ortops

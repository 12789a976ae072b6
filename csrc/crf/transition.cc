#include "crf/transition.h"

#include <cmath>

namespace ortops::crf {
namespace {

// For each column of a square matrix, the value that pick(a, b) prefers.
template <class Real, class Pick>
std::vector<Real> pick_in_columns(const Real* matrix, int64_t size, Pick pick) {
  std::vector<Real> picked(matrix, matrix + size);
  for (int64_t row = 1; row < size; ++row) {
    std::transform(picked.begin(), picked.end(), matrix + row * size, picked.begin(), pick);
  }
  return picked;
}

// Replaces each value by exp(value - shift), or by 0 below the floor, and returns the shift.
template <class Real>
double exponentiate(Real* values, int64_t count) {
  const double top = *std::max_element(values, values + count);
  const double shift = std::isinf(top) ? 0 : top;
  for (int64_t index = 0; index < count; ++index) {
    const double odds = std::exp(static_cast<double>(values[index]) - shift);
    values[index] = odds < Floor<Real>::kValue ? 0 : static_cast<Real>(odds);
  }
  return shift;
}

}  // namespace

template <class Real>
PackedWeights<Real>::PackedWeights(const CrfInput& input)
    : packer_(input.tags, input.kernels<Real>().lanes, /*capacity=*/3 * input.tags + 4,
              /*padding=*/-INFINITY) {
  const int64_t tags = input.tags;
  std::vector<Real> values = input.read_transition<Real>();
  Real* matrix = values.data() + kFirstMoveRow * tags;
  this->tags = tags;
  this->stride = packer_.stride();
  this->start = packer_.rows(values.data() + kStartRow * tags);
  this->moves = packer_.rows(matrix, tags);
  this->panels = packer_.panels(matrix, tags);

  simd::transpose_square(matrix, tags);
  this->into = packer_.rows(matrix, tags);
  packer_.rows(values.data() + kStopRow * tags);  // The last row of `into`.

  const auto lower = [](Real a, Real b) { return a < b ? a : b; };
  const auto higher = [](Real a, Real b) { return a > b ? a : b; };
  this->lowest = packer_.rows(pick_in_columns(matrix, tags, lower).data());
  this->highest = packer_.rows(pick_in_columns(matrix, tags, higher).data());
}

template <class Real>
PackedOdds<Real>::PackedOdds(const CrfInput& input)
    : packer_(input.tags, input.kernels<Real>().lanes, /*capacity=*/2 * input.tags + 2,
              /*padding=*/0) {
  const int64_t tags = input.tags;
  std::vector<Real> values = input.read_transition<Real>();
  Real* start = values.data() + kStartRow * tags;
  Real* stop = values.data() + kStopRow * tags;
  Real* matrix = values.data() + kFirstMoveRow * tags;
  const double start_shift = exponentiate(start, tags);
  const double stop_shift = exponentiate(stop, tags);
  this->move_shift = exponentiate(matrix, tags * tags);
  this->ends_shift = start_shift + stop_shift;

  this->tags = tags;
  this->stride = packer_.stride();
  this->start = packer_.rows(start);
  this->stop = packer_.rows(stop);
  this->forward_panels = packer_.panels(matrix, tags);
  simd::transpose_square(matrix, tags);
  this->backward_panels = packer_.panels(matrix, tags);
}

template class PackedWeights<float>;
template class PackedWeights<double>;
template class PackedOdds<float>;
template class PackedOdds<double>;

}  // namespace ortops::crf

#include "crf/transition.h"

#include <cmath>

namespace ortops::crf {
namespace {

constexpr int64_t kFewestTagsToSift = 192;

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
PackedWeights<Real>::PackedWeights(const TransitionSource& source)
    : Weights<Real>{},
      packer_(source.input.tags, source.input.kernels<Real>().lanes,
              /*capacity=*/3 * source.input.tags + 4, /*padding=*/-INFINITY) {
  const CrfInput& input = source.input;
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

  if (!source.is_worth_study()) return;
  simd::transpose_square(matrix, tags);
  study(matrix, input.kernels<Real>().lanes);
}

template <class Real>
void PackedWeights<Real>::study(const Real* matrix, int64_t lanes) {
  const int64_t tags = this->tags;
  sparse_ = simd::PackedSparse<Real>::find({matrix, tags, this->lowest, -INFINITY, lanes});
  this->sparse = sparse_.get();
  this->has_finite_floor = *std::max_element(this->lowest, this->lowest + tags) > -INFINITY;
  if (sparse_) {
    find_reaches(lanes);
  } else if (tags >= kFewestTagsToSift) {
    find_strip_highest(matrix, lanes);
  }
}

template <class Real>
void PackedWeights<Real>::find_reaches(int64_t lanes) {
  const int64_t tags = this->tags;
  int64_t total = 0;
  for (int64_t to = 0; to < tags; ++to) {
    const Real* into = this->into + to * this->stride;
    int64_t last = tags - 1;
    while (last > 0 && into[last] == this->lowest[last]) --last;
    int64_t first = 0;
    while (first < last && into[first] == this->lowest[first]) ++first;
    const int64_t begin = first / lanes * lanes;
    const int64_t end = (last / lanes + 1) * lanes;
    reaches_.push_back({static_cast<int32_t>(begin), static_cast<int32_t>(end - begin)});
    total += end - begin;
  }
  reaches_.push_back({0, static_cast<int32_t>(this->stride)});  // Any tag may stop.
  if (3 * total < 2 * tags * this->stride) this->reaches = reaches_.data();
}

template <class Real>
void PackedWeights<Real>::find_strip_highest(const Real* matrix, int64_t lanes) {
  const int64_t tags = this->tags;
  const int64_t width = kStripVectors * lanes;
  strip_highest_.assign(divide_up(tags, width) * this->stride, -INFINITY);
  for (int64_t from = 0; from < tags; ++from) {
    const Real* row = matrix + from * tags;
    for (int64_t first = 0; first < tags; first += width) {
      const Real highest = *std::max_element(row + first, row + std::min(first + width, tags));
      strip_highest_[first / width * this->stride + from] = highest;
    }
  }
  this->strip_highest = strip_highest_.data();
}

template <class Real>
PackedOdds<Real>::PackedOdds(const TransitionSource& source)
    : Odds<Real>{},
      packer_(source.input.tags, source.input.kernels<Real>().lanes,
              /*capacity=*/2 * (source.input.tags + 1 + std::min(source.input.tags, kMaxLaneTags)),
              /*padding=*/0) {
  const CrfInput& input = source.input;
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

  const bool fits_lanes = std::is_same_v<Real, float> && tags <= kMaxLaneTags;
  const auto pack = [&](std::unique_ptr<simd::PackedSparse<Real>>& sparse) {
    if (source.is_worth_study()) {
      const std::vector<Real> zeros(static_cast<size_t>(tags), 0);
      const int64_t lanes = input.kernels<Real>().lanes;
      sparse = simd::PackedSparse<Real>::find({matrix, tags, zeros.data(), 0, lanes});
    }
    return OddsMatrix<Real>{packer_.panels(matrix, tags), sparse.get()};
  };
  this->forward = pack(sparse_forward_);
  if (fits_lanes) this->moves = packer_.rows(matrix, tags);
  simd::transpose_square(matrix, tags);
  this->backward = pack(sparse_backward_);
  if (fits_lanes) this->into = packer_.rows(matrix, tags);
}

template class PackedWeights<float>;
template class PackedWeights<double>;
template class PackedOdds<float>;
template class PackedOdds<double>;

}  // namespace ortops::crf

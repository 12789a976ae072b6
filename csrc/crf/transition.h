// A transition, checked and laid out for the vector kernels.
#pragma once

#include <atomic>
#include <cmath>
#include <limits>
#include <mutex>
#include <utility>

#include "core/buffer.h"
#include "crf/input.h"

namespace ortops {

// Hands out the parts of one buffer, filled with `padding` wherever nothing else is written.
template <class Real>
class Layout {
 public:
  Layout(const CrfInput& input, int64_t row_count, Real padding)
      : tags(input.tags),
        lanes(simd::kernels_of<Real>(input.target).lanes),
        stride((tags + lanes - 1) / lanes * lanes),
        buffer_(row_count * stride * static_cast<int64_t>(sizeof(Real))),
        padding_(padding) {}

  const int64_t tags, lanes, stride;

  const Real* rows(const Real* values, int64_t count = 1) {
    Real* const first = take(count * stride);
    for (Real* to = first; to != first + count * stride; to += stride, values += tags) {
      std::fill(std::copy_n(values, tags, to), to + stride, padding_);
    }
    return first;
  }

  // `matrix` [tags][tags] as [vector of columns][row][lane].
  const Real* panels(const Real* matrix) {
    Real* const first = take(tags * stride);
    Real* to = first;
    for (int64_t column = 0; column < tags; column += lanes) {
      const int64_t width = std::min(lanes, tags - column);
      for (int64_t from = 0; from < tags; ++from, to += lanes) {
        for (int64_t lane = 0; lane < lanes; ++lane)
          to[lane] = lane < width ? matrix[from * tags + column + lane] : padding_;
      }
    }
    return first;
  }

  void transpose(Real* matrix) const {
    constexpr int64_t kBlock = 8;
    for (int64_t block = 0; block < tags; block += kBlock) {
      for (int64_t j = block; j < tags; ++j) {
        for (int64_t i = block; i < std::min(block + kBlock, j); ++i)
          std::swap(matrix[i * tags + j], matrix[j * tags + i]);
      }
    }
  }

 private:
  Real* take(int64_t count) { return buffer_.template as<Real>() + std::exchange(used_, used_ + count); }

  Buffer buffer_;
  Real padding_;
  int64_t used_ = 0;
};

template <class Real>
class PackedWeights : public simd::Weights<Real> {
 public:
  explicit PackedWeights(const CrfInput& input)
      : layout_(input, 3 * input.tags + 4, -std::numeric_limits<Real>::infinity()) {
    const int64_t count = input.tags;
    std::vector<Real> values = input.read_transition<Real>();
    Real* matrix = values.data() + 2 * count;
    this->tags = count;
    this->stride = layout_.stride;
    this->start = layout_.rows(values.data());
    this->moves = layout_.rows(matrix, count);
    this->panels = layout_.panels(matrix);
    layout_.transpose(matrix);
    this->into = layout_.rows(matrix, count);
    layout_.rows(values.data() + count);
    this->lowest = layout_.rows(fold_rows(matrix, count, [](Real a, Real b) { return a < b ? a : b; }).data());
    this->highest = layout_.rows(fold_rows(matrix, count, [](Real a, Real b) { return a > b ? a : b; }).data());
  }

 private:
  template <class Pick>
  static std::vector<Real> fold_rows(const Real* matrix, int64_t count, Pick pick) {
    std::vector<Real> result(matrix, matrix + count);
    for (int64_t row = 1; row < count; ++row) {
      std::transform(result.begin(), result.end(), matrix + row * count, result.begin(), pick);
    }
    return result;
  }

  Layout<Real> layout_;
};

template <class Real>
class PackedOdds : public simd::Odds<Real> {
 public:
  explicit PackedOdds(const CrfInput& input) : layout_(input, 2 * input.tags + 2, 0) {
    const int64_t count = input.tags;
    std::vector<Real> values = input.read_transition<Real>();
    Real* matrix = values.data() + 2 * count;
    this->tags = count;
    this->stride = layout_.stride;
    this->ends_shift = exponentiate(values.data(), count) + exponentiate(values.data() + count, count);
    this->move_shift = exponentiate(matrix, count * count);
    this->start = layout_.rows(values.data());
    this->stop = layout_.rows(values.data() + count);
    this->forward_panels = layout_.panels(matrix);
    layout_.transpose(matrix);
    this->backward_panels = layout_.panels(matrix);
  }

 private:
  // Replaces values by exp(value - shift), and returns the shift.
  static double exponentiate(Real* values, int64_t count) {
    constexpr double kFloor = sizeof(Real) == sizeof(float) ? simd::kFloatFloor : simd::kDoubleFloor;
    const double top = *std::max_element(values, values + count), shift = std::isinf(top) ? 0 : top;
    std::transform(values, values + count, values, [shift](double value) {
      const double odds = std::exp(value - shift);
      return static_cast<Real>(odds < kFloor ? 0 : odds);
    });
    return shift;
  }

  Layout<Real> layout_;
};

// Packs a constant transition once per kernel, and any other once per call.
template <class Packed>
class TransitionCache {
 public:
  explicit TransitionCache(const Node& node) : constant_(node.is_constant(1)) {}

  // `owner` keeps a result that is not cached alive.
  const Packed& get(const CrfInput& input, std::optional<Packed>& owner) const {
    if (!constant_) return owner.emplace(input);
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!packed_) packed_.emplace(input);
      ready_.store(true, std::memory_order_release);
    }
    return *packed_;
  }

 private:
  bool constant_;
  mutable std::atomic<bool> ready_{false};
  mutable std::mutex mutex_;
  mutable std::optional<Packed> packed_;
};

}  // namespace ortops

// Forward-backward on a long sequence, one part at a time, with memory for one part's history.
//
// A first forward pass keeps only the odds with which each part starts. The parts then go through
// both passes, last first, and each hands the odds of stopping to the one before it.
//
// Layout: `starts` has a row for each part. The move between two parts belongs to the earlier.
//
// Invariant: each step has the same alpha and beta as in one whole pass, but for a floor more.
#include "crf/long_marginals.h"

#include "crf/chains.h"

namespace ortops::crf {
namespace {

#ifdef ORTOPS_SANITIZED  // So that the fuzzer's short sequences have parts.
constexpr int64_t kMostValues = 1 << 9;
constexpr int64_t kStepsInAPart = 3;
#else
constexpr int64_t kMostValues = 1 << 21;  // Steps times tags. A history has twice as many.
constexpr int64_t kStepsInAPart = 256;
#endif

std::vector<Sequence> parts_of(const Sequence& whole) {
  std::vector<Sequence> parts;
  whole.for_each_row([&](int64_t step, int64_t row) {
    if (step % kStepsInAPart != 0) return;
    const int64_t length = std::min(kStepsInAPart, whole.length - step);
    const uint8_t* holes = whole.holes ? whole.holes + (row - whole.first_row) : nullptr;
    parts.push_back({whole.index, row, length, holes});
  });
  return parts;
}

// What the floors alone can explain becomes 0. Each part knew only its own share of the error.
template <class Real>
void remove_noise(const Sequence& sequence, int64_t tags, Real noise, Real* marginals) {
  if (noise == 0) return;
  sequence.for_each_row([&](int64_t, int64_t row) {
    Real* values = marginals + row * tags;
    std::replace_if(values, values + tags, [noise](Real value) { return value <= noise; }, Real{0});
  });
}

}  // namespace

bool is_long(const Sequence& sequence, const Odds<double>& odds) {
  return sequence.length > kStepsInAPart && sequence.length * odds.stride > kMostValues;
}

template <class Real>
std::optional<LongResult> long_marginals(const CrfInput& input, const Odds<double>& odds,
                                         const Sequence& sequence, Real* marginals) {
  const Kernels<double>& kernels = input.kernels<double>();
  const int64_t stride = odds.stride;
  const std::vector<Sequence> parts = parts_of(sequence);
  const int64_t last = length_of(parts) - 1;
  const auto history_rows = [&](int) {
    return kernels.forward_backward_rows(kStepsInAPart, stride);
  };
  std::vector<double> starts(odds.start, odds.start + stride);
  starts.resize(parts.size() * starts.size());
  std::vector<double> stop(odds.stop, odds.stop + stride);
  Odds<double> own = odds;
  own.stop = stop.data();
  LongResult result{0, 0};

  own.ends_shift = odds.move_shift;
  for (int64_t index = 0; index < last; ++index) {
    Chains<double> chain(input, {&parts[index], 1}, stride, history_rows);
    double* start = starts.data() + index * stride;
    own.start = start;
    if (!kernels.forward_only(own, chain[0], start + stride)) return std::nullopt;
    result.score += chain[0].score;
  }

  own.ends_shift = odds.ends_shift;
  for (int64_t index = last; index >= 0; --index) {
    Chains<double> chain(input, {&parts[index], 1}, stride, history_rows);
    own.start = starts.data() + index * stride;
    if (!kernels.forward_backward(own, chain.data(), 1, stop.data())) return std::nullopt;
    if (index == last) result.score += chain[0].score;
    result.error += chain[0].error;
    parts[index].for_each_row([&](int64_t step, int64_t row) {
      std::copy_n(chain[0].history + step * stride, odds.tags, marginals + row * odds.tags);
    });
  }
  if (result.error < 1)
    remove_noise(sequence, odds.tags, static_cast<Real>(result.error), marginals);
  return result;
}

template std::optional<LongResult> long_marginals(const CrfInput&, const Odds<double>&,
                                                  const Sequence&, float*);
template std::optional<LongResult> long_marginals(const CrfInput&, const Odds<double>&,
                                                  const Sequence&, double*);

}  // namespace ortops::crf

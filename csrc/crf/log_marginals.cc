// Forward-backward on logarithms: slow, but right for scores of any spread.
//
//   alpha[t][j] = emission[t][j] + log sum over i of exp(alpha[t-1][i] + move[i][j])
//   beta[t][i]  = log sum over j of exp(move[i][j] + emission[t+1][j] + beta[t+1][j])
//   marginal[t] = softmax(alpha[t] + beta[t])
//
// Layout: alpha is the chain's history, [steps][stride], and the marginals replace it. Only one
// row of beta is kept.
//
// Invariant: each row is shifted so that its largest value is 0, so long sequences lose no
// precision. The shifts of alpha add up in the chain's score.
#include "crf/log_marginals.h"

#include <cmath>

#include "crf/input.h"

namespace ortops::crf {
namespace {

// Of a[i] + b[i * b_step].
double log_sum_exp(const double* a, const double* b, int64_t b_step, int64_t count) {
  constexpr double kNegligible = -50;  // Beside the largest term, which is 1.
  double top = -HUGE_VAL;
  for (int64_t i = 0; i < count; ++i) top = std::max(top, a[i] + b[i * b_step]);
  if (std::isinf(top)) return top;
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double below_top = a[i] + b[i * b_step] - top;
    if (below_top > kNegligible) sum += std::exp(below_top);
  }
  return top + std::log(sum);
}

// Takes the largest value off each, and returns it.
double recentre(double* row, int64_t count) {
  const double top = *std::max_element(row, row + count);
  if (!std::isfinite(top)) return top;
  for (int64_t i = 0; i < count; ++i) row[i] -= top;
  return top;
}

void softmax(double* row, int64_t count) {
  recentre(row, count);
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    row[i] = std::exp(row[i]);
    total += row[i];
  }
  for (int64_t i = 0; i < count; ++i) row[i] = total > 0 ? row[i] / total : 0;
}

// Fills the history with alpha and returns the log partition. Stops once that cannot be finite.
double forward(const double* transition, int64_t tags, int64_t stride, const Chain<double>& chain) {
  const double* start = transition + kStartRow * tags;
  const double* stop = transition + kStopRow * tags;
  const double* moves = transition + kFirstMoveRow * tags;
  double shifts = 0;
  for (int64_t step = 0; step < chain.steps; ++step) {
    double* alpha = chain.history + step * stride;
    for (int64_t to = 0; to < tags; ++to) {
      const double arrival =
          step == 0 ? start[to] : log_sum_exp(alpha - stride, moves + to, /*b_step=*/tags, tags);
      alpha[to] = arrival + chain.emission[step * tags + to];
    }
    shifts += recentre(alpha, tags);
    if (!std::isfinite(shifts)) return shifts;
  }
  const double* last_alpha = chain.history + (chain.steps - 1) * stride;
  return shifts + log_sum_exp(last_alpha, stop, /*b_step=*/1, tags);
}

// Turns alpha into marginals.
void backward(const double* transition, int64_t tags, int64_t stride, const Chain<double>& chain) {
  const double* stop = transition + kStopRow * tags;
  const double* moves = transition + kFirstMoveRow * tags;
  std::vector<double> beta(stop, stop + tags);
  std::vector<double> ahead(beta.size());  // Beta with the step's own emission.
  for (int64_t step = chain.steps - 1; step >= 0; --step) {
    double* alpha = chain.history + step * stride;
    recentre(beta.data(), tags);
    for (int64_t tag = 0; tag < tags; ++tag) alpha[tag] += beta[tag];
    softmax(alpha, tags);

    const double* emission = chain.emission + step * tags;
    for (int64_t tag = 0; tag < tags; ++tag) ahead[tag] = beta[tag] + emission[tag];
    recentre(ahead.data(), tags);
    for (int64_t from = 0; from < tags; ++from) {
      beta[from] = log_sum_exp(ahead.data(), moves + from * tags, /*b_step=*/1, tags);
    }
  }
}

}  // namespace

void log_marginals(const double* transition, int64_t tags, int64_t stride, Chain<double>& chain) {
  chain.score = forward(transition, tags, stride, chain);
  if (std::isfinite(chain.score)) {
    backward(transition, tags, stride, chain);
  } else {
    std::fill_n(chain.history, chain.steps * stride, 0.0);
  }
}

}  // namespace ortops::crf

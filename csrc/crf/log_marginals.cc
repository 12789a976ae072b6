#include "crf/log_marginals.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace ortops {
namespace {

// Of a[i] + b[i * b_step].
double log_sum_exp(const double* a, const double* b, int64_t b_step, int64_t count) {
  constexpr double kNegligible = -50;  // Beside the largest term, which is 1.
  double top = -HUGE_VAL, sum = 0;
  for (int64_t i = 0; i < count; ++i) top = std::max(top, a[i] + b[i * b_step]);
  if (std::isinf(top)) return top;
  for (int64_t i = 0; i < count; ++i) {
    if (const double below = a[i] + b[i * b_step] - top; below > kNegligible) sum += std::exp(below);
  }
  return top + std::log(sum);
}

// Takes the largest value off each and returns it, so that long sequences lose no precision.
double recentre(double* row, int64_t count) {
  const double top = *std::max_element(row, row + count);
  for (int64_t i = 0; std::isfinite(top) && i < count; ++i) row[i] -= top;
  return top;
}

}  // namespace

void log_marginals(const double* transition, int64_t tags, int64_t stride, simd::Chain<double>& chain) {
  const double *stop = transition + tags, *moves = transition + 2 * tags;
  chain.score = 0;
  for (int64_t step = 0; step < chain.steps && std::isfinite(chain.score); ++step) {
    double* alpha = chain.history + step * stride;
    for (int64_t to = 0; to < tags; ++to) {
      const double emission = chain.emission[step * tags + to];
      const double arrival = step == 0 ? transition[to] : log_sum_exp(alpha - stride, moves + to, tags, tags);
      alpha[to] = arrival + emission;
    }
    chain.score += recentre(alpha, tags);
  }
  if (std::isfinite(chain.score)) chain.score += log_sum_exp(chain.history + (chain.steps - 1) * stride, stop, 1, tags);
  if (!std::isfinite(chain.score)) {
    std::fill_n(chain.history, chain.steps * stride, 0.0);
    return;
  }

  std::vector<double> rows(static_cast<size_t>(2 * tags));
  double *beta = rows.data(), *ahead = beta + tags;
  std::copy_n(stop, tags, beta);
  for (int64_t step = chain.steps - 1; step >= 0; --step) {
    double* alpha = chain.history + step * stride;
    recentre(beta, tags);
    for (int64_t tag = 0; tag < tags; ++tag) alpha[tag] += beta[tag];
    recentre(alpha, tags);
    double total = 0;
    for (int64_t tag = 0; tag < tags; ++tag) total += alpha[tag] = std::exp(alpha[tag]);
    for (int64_t tag = 0; tag < tags; ++tag) alpha[tag] = total > 0 ? alpha[tag] / total : 0;

    for (int64_t tag = 0; tag < tags; ++tag) ahead[tag] = beta[tag] + chain.emission[step * tags + tag];
    recentre(ahead, tags);
    for (int64_t from = 0; from < tags; ++from) beta[from] = log_sum_exp(ahead, moves + from * tags, 1, tags);
  }
}

}  // namespace ortops

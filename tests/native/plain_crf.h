// The CRF ops as the textbook has them, for one sequence. Shares no code with the kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

namespace ortops::test {

using Matrix = std::vector<std::vector<double>>;

struct PlainCrf {
  std::vector<double> start;
  std::vector<double> stop;
  Matrix moves;  // [from][to].
};

struct Path {
  double score;
  std::vector<int64_t> tags;
};

// A path up to one tag at one step. It extends entry `rank` of tag `from` at the step before.
template <class Real>
struct Entry {
  Real score;
  size_t from;
  size_t rank;
};

// Best first.
template <class Real>
using Ranking = std::vector<Entry<Real>>;

// The n best ways to extend the rankings of a step's tags, where move(from) is the cost of that.
// Of equal scores, the earlier stays ahead.
template <class Real, class Move>
Ranking<Real> extend(const std::vector<Ranking<Real>>& before, size_t n, Move move) {
  Ranking<Real> best;
  for (size_t from = 0; from < before.size(); ++from) {
    const auto added = static_cast<Real>(move(from));
    for (size_t rank = 0; rank < before[from].size(); ++rank) {
      const Real score = before[from][rank].score + added;
      if (best.size() == n && score <= best.back().score) break;
      const auto is_worse = [&](const Entry<Real>& entry) { return entry.score < score; };
      best.insert(std::find_if(best.begin(), best.end(), is_worse), {score, from, rank});
      if (best.size() > n) best.pop_back();
    }
  }
  return best;
}

// False if a sum is NaN or +inf.
template <class Real>
bool add_to_each(Ranking<Real>& ranking, double score) {
  for (Entry<Real>& entry : ranking) {
    entry.score += static_cast<Real>(score);
    if (std::isnan(entry.score) || entry.score == INFINITY) return false;
  }
  return true;
}

// The n best paths by list Viterbi, adding in Real. Nothing if a score is NaN or +inf.
template <class Real>
std::optional<std::vector<Path>> best_paths(const PlainCrf& crf, const Matrix& emission, size_t n) {
  const size_t steps = emission.size();
  const size_t tags = crf.start.size();
  std::vector<std::vector<Ranking<Real>>> rankings(steps, std::vector<Ranking<Real>>(tags));
  for (size_t step = 0; step < steps; ++step) {
    for (size_t to = 0; to < tags; ++to) {
      Ranking<Real>& ranking = rankings[step][to];
      if (step == 0) {
        ranking.push_back({static_cast<Real>(crf.start[to]), /*from=*/0, /*rank=*/0});
      } else {
        ranking = extend(rankings[step - 1], n, [&](size_t from) { return crf.moves[from][to]; });
      }
      if (!add_to_each(ranking, emission[step][to])) return std::nullopt;
    }
  }
  Ranking<Real> whole = extend(rankings.back(), n, [&](size_t from) { return crf.stop[from]; });
  if (!add_to_each(whole, 0)) return std::nullopt;

  std::vector<Path> paths;
  for (Entry<Real> entry : whole) {
    Path path{entry.score, std::vector<int64_t>(steps)};
    for (auto step = static_cast<int64_t>(steps) - 1; step >= 0; --step) {
      path.tags[step] = static_cast<int64_t>(entry.from);
      entry = rankings[step][entry.from][entry.rank];
    }
    paths.push_back(path);
  }
  return paths;
}

// log(exp(term(0)) + ... + exp(term(count - 1))).
template <class Term>
double log_sum(size_t count, Term term) {
  double top = -INFINITY;
  for (size_t index = 0; index < count; ++index) top = std::max(top, term(index));
  if (std::isinf(top)) return top;
  double sum = 0;
  for (size_t index = 0; index < count; ++index) sum += std::exp(term(index) - top);
  return top + std::log(sum);
}

struct Posterior {
  double log_partition;
  Matrix marginals;  // All 0 if no path is possible.
};

inline Posterior forward_backward(const PlainCrf& crf, const Matrix& emission) {
  const size_t steps = emission.size();
  const size_t tags = crf.start.size();

  Matrix alpha = emission;
  for (size_t tag = 0; tag < tags; ++tag) alpha[0][tag] += crf.start[tag];
  for (size_t step = 1; step < steps; ++step) {
    for (size_t to = 0; to < tags; ++to) {
      const auto via = [&](size_t from) { return alpha[step - 1][from] + crf.moves[from][to]; };
      alpha[step][to] += log_sum(tags, via);
    }
  }

  Matrix beta(steps, crf.stop);
  for (size_t step = steps - 1; step > 0; --step) {
    for (size_t from = 0; from < tags; ++from) {
      const auto via = [&](size_t to) {
        return crf.moves[from][to] + emission[step][to] + beta[step][to];
      };
      beta[step - 1][from] = log_sum(tags, via);
    }
  }

  const double total = log_sum(tags, [&](size_t tag) { return alpha.back()[tag] + crf.stop[tag]; });
  Posterior posterior{total, Matrix(steps, std::vector<double>(tags, 0))};
  if (std::isinf(total)) return posterior;
  for (size_t step = 0; step < steps; ++step) {
    for (size_t tag = 0; tag < tags; ++tag) {
      posterior.marginals[step][tag] = std::exp(alpha[step][tag] + beta[step][tag] - total);
    }
  }
  return posterior;
}

}  // namespace ortops::test

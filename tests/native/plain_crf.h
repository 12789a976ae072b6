// The CRF ops as the textbook has them, for one sequence. Shares no code with the kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

namespace ortops::test {

using Matrix = std::vector<std::vector<double>>;

struct Path {
  double score;
  std::vector<int64_t> tags;
};

// The n best paths by list Viterbi, adding in Real. Nothing if a score is NaN or +inf.
template <class Real>
std::optional<std::vector<Path>> best_paths(const Matrix& emission, const Matrix& transition, size_t n) {
  struct Entry {
    Real score;
    size_t from, rank;
  };
  const size_t tags = transition[0].size(), steps = emission.size();
  std::vector<std::vector<std::vector<Entry>>> lists(steps + 1);
  for (size_t step = 0; step <= steps; ++step) {
    for (size_t to = 0; to < (step < steps ? tags : 1); ++to) {
      std::vector<Entry> list;
      if (step == 0) list.push_back({static_cast<Real>(transition[0][to]), 0, 0});
      for (size_t from = 0; step > 0 && from < tags; ++from) {
        const auto move = static_cast<Real>(step < steps ? transition[2 + from][to] : transition[1][from]);
        for (size_t rank = 0; rank < lists[step - 1][from].size(); ++rank) {
          const Entry entry{lists[step - 1][from][rank].score + move, from, rank};
          if (list.size() == n && entry.score <= list.back().score) break;
          list.insert(std::find_if(list.begin(), list.end(), [&](auto& e) { return e.score < entry.score; }), entry);
          list.resize(std::min(n, list.size()));
        }
      }
      for (Entry& entry : list) {
        entry.score += step < steps ? static_cast<Real>(emission[step][to]) : 0;
        if (!(entry.score < INFINITY)) return std::nullopt;
      }
      lists[step].push_back(list);
    }
  }
  std::vector<Path> paths;
  for (Entry entry : lists[steps][0]) {
    paths.push_back({entry.score, std::vector<int64_t>(steps)});
    for (size_t step = steps; step-- > 0; entry = lists[step][entry.from][entry.rank]) {
      paths.back().tags[step] = static_cast<int64_t>(entry.from);
    }
  }
  return paths;
}

template <class Term>
double log_sum(size_t count, Term term) {
  double top = -INFINITY, sum = 0;
  for (size_t index = 0; index < count; ++index) top = std::max(top, term(index));
  if (std::isinf(top)) return top;
  for (size_t index = 0; index < count; ++index) sum += std::exp(term(index) - top);
  return top + std::log(sum);
}

// Returns the log partition.
inline double marginals(const Matrix& emission, const Matrix& transition, Matrix& result) {
  const size_t tags = transition[0].size(), steps = emission.size();
  Matrix alpha = emission, beta(steps, transition[1]);
  for (size_t step = 0, back = steps - 1; step < steps; ++step, --back) {
    for (size_t tag = 0; tag < tags; ++tag) {
      if (step == 0) {
        alpha[0][tag] += transition[0][tag];
        continue;
      }
      alpha[step][tag] += log_sum(tags, [&](size_t i) { return alpha[step - 1][i] + transition[2 + i][tag]; });
      beta[back][tag] =
          log_sum(tags, [&](size_t j) { return transition[2 + tag][j] + emission[back + 1][j] + beta[back + 1][j]; });
    }
  }
  const double total = log_sum(tags, [&](size_t tag) { return alpha[steps - 1][tag] + transition[1][tag]; });
  result = alpha;
  for (size_t step = 0; step < steps; ++step) {
    for (size_t tag = 0; tag < tags; ++tag) {
      result[step][tag] = std::isinf(total) ? 0 : std::exp(alpha[step][tag] + beta[step][tag] - total);
    }
  }
  return total;
}

}  // namespace ortops::test

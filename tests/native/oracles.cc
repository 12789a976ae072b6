#include "oracles.h"

#include "plain_attention.h"
#include "plain_crf.h"
#include "plain_recurrence.h"

namespace ortops::test {
namespace {

using Rows = std::vector<int64_t>;

Matrix rows_of(const Array& array, const Rows& rows) {
  const int64_t width = array.shape.back();
  Matrix matrix;
  for (int64_t row : rows) {
    std::vector<double>& values = matrix.emplace_back();
    for (int64_t column = 0; column < width; ++column) {
      values.push_back(array.get(row * width + column));
    }
  }
  return matrix;
}

PlainCrf crf_of(const Request& request) {
  const Array& transition = *request.input("transition");
  Rows move_rows;
  for (int64_t row = 2; row < transition.shape[0]; ++row) move_rows.push_back(row);
  const Matrix ends = rows_of(transition, {0, 1});
  return {/*start=*/ends[0], /*stop=*/ends[1], rows_of(transition, move_rows)};
}

int64_t row_count(const Array& emission) { return emission.size() / emission.shape.back(); }

// The n best paths of each sequence, and their scores. One that scores -inf is left as padding
// unless `writes_impossible`.
Expected ranked_paths(const Sample& sample, int64_t n, double padding, bool writes_impossible) {
  const Array& emission = *sample.request.input("emission");
  const PlainCrf crf = crf_of(sample.request);
  const auto solve = emission.type == DType::Double ? best_paths<double> : best_paths<float>;
  std::vector<double> tags(row_count(emission) * n, padding);
  std::vector<double> scores(sample.rows.size() * n, -INFINITY);
  for (int64_t index = 0; index < length_of(sample.rows); ++index) {
    const Rows& rows = sample.rows[index];
    if (rows.empty()) {
      scores[index * n] = 0;
      continue;
    }
    const auto paths = solve(crf, rows_of(emission, rows), n);
    if (!paths) return {/*overflows=*/true};
    for (int64_t rank = 0; rank < length_of(*paths); ++rank) {
      const Path& path = (*paths)[rank];
      scores[index * n + rank] = path.score;
      if (path.score == -INFINITY && !writes_impossible) continue;
      for (size_t step = 0; step < rows.size(); ++step) {
        tags[rows[step] * n + rank] = static_cast<double>(path.tags[step]);
      }
    }
  }
  return {/*overflows=*/false, {tags, scores}};
}

Expected decoding(const Sample& sample) {
  const Array* label = sample.request.input("label");
  const double padding = label ? 0 : sample.request.integer("pad_value");
  Expected expected = ranked_paths(sample, /*n=*/1, padding, /*writes_impossible=*/true);
  if (!label || expected.overflows) return expected;
  std::vector<double>& path = expected.outputs[0];
  for (const Rows& rows : sample.rows) {
    for (int64_t row : rows) path[row] = path[row] == label->get(row) ? 1 : 0;
  }
  return expected;
}

Expected n_best(const Sample& sample) {
  const Request& request = sample.request;
  return ranked_paths(sample, request.integer("n"), request.integer("pad_value"),
                      /*writes_impossible=*/false);
}

Expected marginals(const Sample& sample) {
  const Array& emission = *sample.request.input("emission");
  const PlainCrf crf = crf_of(sample.request);
  std::vector<double> probabilities(emission.size(), 0);
  std::vector<double> log_partitions(sample.rows.size(), 0);
  for (size_t index = 0; index < sample.rows.size(); ++index) {
    const Rows& rows = sample.rows[index];
    if (rows.empty()) continue;
    const Posterior posterior = forward_backward(crf, rows_of(emission, rows));
    log_partitions[index] = posterior.log_partition;
    for (size_t step = 0; step < rows.size(); ++step) {
      const std::vector<double>& row = posterior.marginals[step];
      std::copy(row.begin(), row.end(), &probabilities[rows[step] * row.size()]);
    }
  }
  const double tolerance = emission.type == DType::Double ? 1e-9 : 2e-5;
  return {/*overflows=*/false, {probabilities, log_partitions}, tolerance};
}

struct Oracle {
  std::string_view op;
  Expected (*expect)(const Sample&);
};

constexpr Oracle kOracles[] = {
    {"CrfDecoding", decoding},
    {"CrfMarginals", marginals},
    {"CrfNBest", n_best},
    {"MaskedAttention", plain_attention},
    {"PackedAttention", plain_attention},
    {"PackedGru", plain_recurrence},
    {"PackedLstm", plain_recurrence},
};

}  // namespace

std::optional<Expected> expected_for(const Sample& sample) {
  for (const Oracle& oracle : kOracles) {
    if (oracle.op == sample.request.op->name) return oracle.expect(sample);
  }
  return std::nullopt;
}

}  // namespace ortops::test

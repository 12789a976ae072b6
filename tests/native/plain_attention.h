// Textbook attention, one query at a time and in double.
#pragma once

#include <algorithm>
#include <cmath>

#include "oracles.h"

namespace ortops::test {

class PlainAttention {
 public:
  explicit PlainAttention(const Request& request)
      : query_(*request.input("query")),
        key_(*request.input("key")),
        value_(*request.input("value")),
        key_bias_(request.input("key_bias")),
        bias_(request.input("bias")),
        positions_(request.input("positions")),
        heads_(request.integer("num_heads")),
        key_size_(query_.shape[1] / heads_),
        value_size_(value_.shape[1] / heads_),
        context_(value_.size(), 0) {
    const auto given = request.attributes.find("scale");
    if (given != request.attributes.end()) scale_ = given->second.floats[0];
    if (scale_ == 0) scale_ = 1 / std::sqrt(key_size_);
  }

  void attend(const std::vector<int64_t>& rows) {
    for (int64_t head = 0; head < heads_; ++head) {
      for (int64_t row : rows) attend(rows, head, row);
    }
  }

  // An error in a score is a relative error in a weight, so it counts times the largest value.
  Expected expected() const {
    double largest_value = 0;
    for (int64_t index = 0; index < value_.size(); ++index) {
      largest_value = std::max(largest_value, std::fabs(value_.get(index)));
    }
    const double tolerance = largest_value * (2e-6 + 2e-7 * largest_terms_);
    return {/*overflows=*/false, {context_}, tolerance};
  }

 private:
  int64_t position(int64_t row, int64_t first_row) const {
    return positions_ ? static_cast<int64_t>(positions_->get(row)) : row - first_row;
  }

  double score(int64_t head, int64_t query, int64_t key, int64_t first_row) {
    double sum = 0;
    double terms = 0;
    const auto add = [&](double term) {
      sum += term;
      terms += std::fabs(term);
    };
    for (int64_t column = head * key_size_; column < (head + 1) * key_size_; ++column) {
      const int64_t stride = query_.shape[1];
      add(scale_ * query_.get(query * stride + column) * key_.get(key * stride + column));
    }
    if (bias_) {
      const int64_t size = bias_->shape[1];
      const int64_t bias_row = head % bias_->shape[0] * size + position(query, first_row);
      add(bias_->get(bias_row * size + position(key, first_row)));
    }
    if (key_bias_) add(key_bias_->get(key));
    if (std::isfinite(terms)) largest_terms_ = std::max(largest_terms_, terms);
    return sum;
  }

  void attend(const std::vector<int64_t>& rows, int64_t head, int64_t query) {
    std::vector<double> scores;
    for (int64_t key : rows) scores.push_back(score(head, query, key, rows[0]));
    const double top = *std::max_element(scores.begin(), scores.end());
    if (top == -INFINITY) return;
    double total = 0;
    for (double each : scores) total += std::exp(each - top);

    const int64_t stride = value_.shape[1];
    for (size_t step = 0; step < rows.size(); ++step) {
      const double weight = std::exp(scores[step] - top) / total;
      for (int64_t column = head * value_size_; column < (head + 1) * value_size_; ++column) {
        context_[query * stride + column] += weight * value_.get(rows[step] * stride + column);
      }
    }
  }

  const Array& query_;
  const Array& key_;
  const Array& value_;
  const Array* key_bias_;
  const Array* bias_;
  const Array* positions_;
  int64_t heads_;
  int64_t key_size_;
  int64_t value_size_;
  double scale_ = 0;
  double largest_terms_ = 0;  // Of any score: the sum of the sizes of its terms.
  std::vector<double> context_;
};

inline Expected plain_attention(const Sample& sample) {
  PlainAttention attention(sample.request);
  for (const std::vector<int64_t>& rows : sample.rows) attention.attend(rows);
  return attention.expected();
}

}  // namespace ortops::test

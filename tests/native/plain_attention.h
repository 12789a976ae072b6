// Textbook attention, one query at a time and in double.
#pragma once

#include <algorithm>
#include <cmath>

#include "oracles.h"

namespace ortops::test {

class PlainAttention {
 public:
  explicit PlainAttention(const Request& request)
      : request_(request),
        query_(*request.input("query")),
        key_(*request.input("key")),
        value_(*request.input("value")),
        is_masked_(std::string_view(request.op->name) == "MaskedAttention"),
        heads_(request.integer("num_heads")),
        key_size_(query_.shape[1] / heads_),
        key_heads_(key_.shape[1] / key_size_),
        value_size_(value_.shape[1] / key_heads_),
        scale_(real("scale", 0)),
        fill_(real("fill", -INFINITY)),
        context_(query_.shape[0] * heads_ * value_size_, 0) {
    if (scale_ == 0) scale_ = 1 / std::sqrt(key_size_);
  }

  void attend(int64_t sequence, const std::vector<int64_t>& rows) {
    sequence_ = sequence;
    for (head_ = 0; head_ < heads_; ++head_) {
      for (int64_t row : rows) attend_from(rows, row);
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
  double real(const char* attribute, double otherwise) const {
    const auto given = request_.attributes.find(attribute);
    return given == request_.attributes.end() ? otherwise : given->second.floats[0];
  }

  // Null also for an input that only the other op has.
  const Array* input(std::string_view name) const {
    for (const Port& port : request_.op->inputs) {
      if (port.name == name) return request_.input(port.name);
    }
    return nullptr;
  }

  int64_t position(int64_t row) const {
    const Array* positions = input("positions");
    return positions ? static_cast<int64_t>(positions->get(row)) : row - first_row_;
  }

  // With indexes for the last axes, as NumPy broadcasts.
  static double at(const Array& array, const std::vector<int64_t>& indexes) {
    const size_t skipped = indexes.size() - array.shape.size();
    int64_t flat = 0;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      flat = flat * array.shape[axis] + indexes[skipped + axis] % array.shape[axis];
    }
    return array.get(flat);
  }

  double of_pair(const char* name, int64_t query, int64_t key, double otherwise) const {
    const Array* grid = input(name);
    return grid ? at(*grid, {sequence_, head_, position(query), position(key)}) : otherwise;
  }

  float term(int64_t query, int64_t key) const {
    const double fill = of_pair("mask", query, key, 1) != 0 ? 0 : fill_;
    return static_cast<float>(fill + of_pair("bias", query, key, 0));
  }

  double score(int64_t query, int64_t key) {
    double sum = 0;
    double terms = 0;
    const auto add = [&](double term) {
      sum += term;
      terms += std::fabs(term);
    };
    const auto add_relative = [&](const char* name, int64_t plane, int64_t row) {
      if (!input(name)) return;
      const double column = at(*input("relative_index"), {plane, position(query), position(key)});
      add(at(*input(name), {row, head_, static_cast<int64_t>(column)}));
    };
    if (of_pair("mask", query, key, 1) != 0) {
      const int64_t query_start = (query * heads_ + head_) * key_size_;
      const int64_t key_start = (key * key_heads_ + group()) * key_size_;
      for (int64_t column = 0; column < key_size_; ++column) {
        add(scale_ * query_.get(query_start + column) * key_.get(key_start + column));
      }
      add_relative("query_table", 0, query);
      add_relative("key_table", 1, key);
    }
    add(term(query, key));
    if (const Array* key_bias = input("key_bias")) add(key_bias->get(key));
    if (std::isfinite(terms)) largest_terms_ = std::max(largest_terms_, terms);
    return sum;
  }

  int64_t group() const { return head_ * key_heads_ / heads_; }

  void attend_from(const std::vector<int64_t>& rows, int64_t query) {
    first_row_ = rows[0];
    float best = -INFINITY;
    for (int64_t key : rows) best = std::max(best, term(query, key));
    std::vector<double> scores;
    for (int64_t key : rows) {
      const bool is_dropped = is_masked_ && term(query, key) < best - 1000;
      scores.push_back(is_dropped ? -INFINITY : score(query, key));
    }
    if (const Array* sink = input("sink")) scores.push_back(sink->get(head_));
    const double top = *std::max_element(scores.begin(), scores.end());
    if (top == -INFINITY) return;
    double total = 0;
    for (double each : scores) total += std::exp(each - top);

    for (size_t step = 0; step < rows.size(); ++step) {
      const double weight = std::exp(scores[step] - top) / total;
      for (int64_t column = 0; column < value_size_; ++column) {
        context_[(query * heads_ + head_) * value_size_ + column] +=
            weight * value_.get((rows[step] * key_heads_ + group()) * value_size_ + column);
      }
    }
  }

  const Request& request_;
  const Array& query_;
  const Array& key_;
  const Array& value_;
  bool is_masked_;
  int64_t heads_;
  int64_t key_size_;
  int64_t key_heads_;
  int64_t value_size_;
  double scale_;
  double fill_;
  // What is being computed.
  int64_t sequence_ = 0;
  int64_t head_ = 0;
  int64_t first_row_ = 0;
  double largest_terms_ = 0;  // Of any score: the sum of the sizes of its terms.
  std::vector<double> context_;
};

inline Expected plain_attention(const Sample& sample) {
  PlainAttention attention(sample.request);
  for (int64_t index = 0; index < length_of(sample.rows); ++index) {
    attention.attend(index, sample.rows[index]);
  }
  return attention.expected();
}

}  // namespace ortops::test

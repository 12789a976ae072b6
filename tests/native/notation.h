// Reads the expressions, shapes and values of an op's declaration. csrc/core/op.h defines them.
#pragma once

#include <cctype>

#include "host.h"

namespace ortops::test {

// Both ends are included.
struct Range {
  int64_t lowest;
  int64_t highest;

  int64_t count() const { return highest - lowest + 1; }
};

// The names that have a value so far. Each function throws Error for a faulty declaration.
class Symbols {
 public:
  void set(const std::string& name, int64_t value) { values_[name] = value; }
  bool has(const std::string& name) const { return values_.count(name) > 0; }

  int64_t evaluate(const std::string& expression) const {
    // Splitting at the last sign makes sums run from left to right, and bind less than products.
    const size_t sign = expression.find_last_of("+-");
    if (sign != std::string::npos) {
      const int64_t left = sign == 0 ? 0 : evaluate(expression.substr(0, sign));
      const int64_t right = evaluate(expression.substr(sign + 1));
      return expression[sign] == '+' ? left + right : left - right;
    }
    int64_t product = 1;
    for (const std::string& factor : split(expression, "*")) product *= value_of(factor);
    return product;
  }

  std::vector<Range> choices(const char* values) const {
    std::vector<Range> ranges;
    for (const std::string& choice : split(values, "|")) {
      const std::vector<std::string> ends = split(choice, "..");
      const Range range{evaluate(ends.front()), evaluate(ends.back())};
      if (range.count() < 1) fail("the declared range ", choice, " is empty");
      ranges.push_back(range);
    }
    return ranges;
  }

  // `rows` is what "rows" stands for.
  Shape shape(const char* declared, const Shape& rows) const {
    Shape sizes;
    for (const std::string& dimension : split(declared, ",")) {
      if (dimension == "rows") {
        sizes.insert(sizes.end(), rows.begin(), rows.end());
      } else {
        sizes.push_back(evaluate(dimension));
      }
    }
    return sizes;
  }

 private:
  int64_t value_of(const std::string& word) const {
    if (std::isdigit(word[0])) return std::stoll(word);
    if (!has(word)) fail("a declaration uses ", word, ", which has no value yet");
    return values_.at(word);
  }

  std::map<std::string, int64_t> values_;
};

}  // namespace ortops::test

// Independent answers to valid requests. An op needs none, but the fuzzer finds more with one.
#pragma once

#include <cmath>

#include "requests.h"

namespace ortops::test {

// In place of an element that the oracle cannot vouch for.
constexpr double kAnyValue = NAN;

struct Expected {
  bool overflows = false;                      // Then the op must refuse the request.
  std::vector<std::vector<double>> outputs{};  // Each flattened.
  double tolerance = 0;
};

// Nothing if the op has no oracle.
std::optional<Expected> expected_for(const Sample& sample);

}  // namespace ortops::test

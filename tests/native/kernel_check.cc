// The fuzz target. A valid request must succeed on every instruction set, and match the op's
// oracle if it has one. A damaged one may fail, but every instruction set must fail alike.
#include <cmath>

#include "expect.h"
#include "oracles.h"

namespace ortops::test {
namespace {

bool is_close(double got, double wanted, double tolerance) {
  if (std::isnan(wanted)) return true;  // kAnyValue.
  if (!std::isfinite(wanted)) return got == wanted;
  return std::fabs(got - wanted) <= tolerance * (1 + std::fabs(wanted));
}

void check_against(const Op& op, const Expected& expected, const Answer& got) {
  EXPECT(expected.overflows == !got.error.empty());
  for (size_t output = 0; output < expected.outputs.size(); ++output) {
    const Array& actual = got.outputs.at(output);
    const std::vector<double>& wanted = expected.outputs[output];
    EXPECT(actual.size() == length_of(wanted));
    for (int64_t index = 0; index < actual.size(); ++index) {
      if (is_close(actual.get(index), wanted[index], expected.tolerance)) continue;
      std::fprintf(stderr, "%s: %s%s has %.9g at %s, not %.9g\n", op.name, op.outputs[output].name,
                   text(actual.shape).c_str(), actual.get(index), text(index).c_str(),
                   wanted[index]);
      EXPECT(!"equal to the oracle");
    }
  }
}

// These hold whatever the request.
void check_declared_contents(const Op& op, const Answer& got) {
  for (const auto& [output, array] : got.outputs) {
    if (op.outputs[output].content != Content::Probabilities) continue;
    for (int64_t index = 0; index < array.size(); ++index) {
      const double probability = array.get(index);
      EXPECT(probability >= 0 && probability <= 1);
    }
  }
}

void check(const Sample& sample) {
  const Op& op = *sample.request.op;
  // Near overflow, rounding decides an inexact op's results altogether, and whether it has any.
  const bool is_predictable = op.is_exact || !sample.is_extreme;
  std::optional<Expected> expected;
  if (is_predictable && !sample.is_damaged) expected = expected_for(sample);
  const bool must_succeed = !sample.is_damaged && !sample.is_extreme;

  std::optional<Answer> first;
  for (const std::string& instruction_set : instruction_sets()) {
    use_instruction_set(instruction_set);
    const Answer got = answer(sample.request);
    if (must_succeed && !got.error.empty()) fail("a valid request failed: ", got.error);
    if (expected) check_against(op, *expected, got);
    check_declared_contents(op, got);

    if (!first) first = got;
    if (is_predictable) EXPECT(got.error == first->error);
    if (op.is_exact) EXPECT(got.outputs == first->outputs);
  }
}

}  // namespace
}  // namespace ortops::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ortops::test;
  Dice dice(data, size);
  Sample sample = valid_sample(pick_op(dice), dice);
  while (dice.one_in(4)) damage(sample, dice);
  check(sample);
  return 0;
}

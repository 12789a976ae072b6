// The fuzz target. A valid request must match the plain CRF on every instruction set. A damaged one may fail, but
// every instruction set must fail alike.
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "plain_crf.h"
#include "requests.h"
#include "simd/dispatch.h"

namespace ortops::test {
namespace {

#define EXPECT(condition)                                                                                   \
  if (!(condition)) {                                                                                       \
    std::fprintf(stderr, "line %d, on %s: %s is false\n", __LINE__, std::getenv("ORTOPS_ISA"), #condition); \
    std::abort();                                                                                           \
  }

Matrix rows_of(Array& array, const std::vector<int64_t>& rows) {
  Matrix matrix;
  for (int64_t row : rows) {
    matrix.emplace_back();
    for (int64_t tag = 0; tag < array.shape.back(); ++tag)
      matrix.back().push_back(value_at(array, row * array.shape.back() + tag));
  }
  return matrix;
}

// The expected outputs of a valid CRF request, or nothing if its scores overflow.
std::optional<std::pair<std::vector<double>, std::vector<double>>> expect(RequestMaker& maker) {
  Request& request = maker.request;
  const std::string name = request.op->name;
  Array &emission = *request.inputs[0], &weights = *request.inputs[1];
  const int64_t tags = emission.shape.back(), n = name == "CrfNBest" ? *request.integer("n") : 1;
  std::vector<int64_t> all_rows;
  for (int64_t row = 0; row < tags + 2; ++row) all_rows.push_back(row);
  const Matrix transition = rows_of(weights, all_rows);

  const bool marginal = name == "CrfMarginals", labelled = request.inputs[5].has_value();
  const auto width = static_cast<size_t>(marginal ? tags : n);
  const auto padding = static_cast<double>(marginal || labelled ? 0 : *request.integer("pad_value"));
  std::vector<double> by_step(static_cast<size_t>(emission.size() / tags) * width, padding), totals;
  for (const std::vector<int64_t>& rows : maker.rows) {
    const size_t first = totals.size();
    totals.resize(first + static_cast<size_t>(n), -INFINITY);
    totals[first] = 0;
    if (rows.empty()) continue;
    const auto cell = [&](size_t step) { return &by_step[static_cast<size_t>(rows[step]) * width]; };
    if (marginal) {
      Matrix result;
      totals[first] = marginals(rows_of(emission, rows), transition, result);
      for (size_t step = 0; step < rows.size(); ++step) std::copy(result[step].begin(), result[step].end(), cell(step));
      continue;
    }
    const auto solve = emission.type == DType::Double ? best_paths<double> : best_paths<float>;
    const auto paths = solve(rows_of(emission, rows), transition, width);
    if (!paths) return std::nullopt;
    for (size_t rank = 0; rank < paths->size(); ++rank) {
      const Path& path = (*paths)[rank];
      totals[first + rank] = path.score;
      for (size_t step = 0; step < rows.size() && (name == "CrfDecoding" || path.score > -INFINITY); ++step) {
        const int64_t tag = path.tags[step];
        cell(step)[rank] = static_cast<double>(labelled ? tag == request.inputs[5]->at<int64_t>(rows[step]) : tag);
      }
    }
  }
  return std::pair(by_step, totals);
}

void compare(Array& actual, const std::vector<double>& expected, double tolerance) {
  EXPECT(actual.size() == static_cast<int64_t>(expected.size()));
  for (int64_t index = 0; index < actual.size(); ++index) {
    const double got =
        actual.type == DType::Int64 ? static_cast<double>(actual.at<int64_t>(index)) : value_at(actual, index);
    const double wanted = expected[static_cast<size_t>(index)];
    EXPECT(got == wanted || (std::isfinite(wanted) && std::fabs(got - wanted) <= tolerance * (1 + std::fabs(wanted))));
  }
}

// With threads, a second call shares the kernel, and so its packed transition.
Answer answer(const Request& request) {
  Kernel kernel;
  try {
    kernel = request.op->create(request);
  } catch (const Error& error) {
    kernel = [error](Call&) { throw error; };
  }
  std::optional<Answer> rival;
  std::thread thread;
  if (request.threads > 1) thread = std::thread([&] { rival.emplace(request, kernel); });
  const Answer result(request, kernel);
  if (thread.joinable()) thread.join();
  EXPECT(!rival || (rival->error == result.error && rival->outputs == result.outputs));
  return result;
}

void check(RequestMaker& maker) {
  const Request& request = maker.request;
  const std::string name = request.op->name;
  // Near overflow, rounding decides marginals altogether.
  const bool marginal = name == "CrfMarginals", is_valid = !maker.damaged && !(marginal && maker.extreme);
  const bool has_oracle = is_valid && name.rfind("Crf", 0) == 0;
  const auto expected = has_oracle ? expect(maker) : std::nullopt;

  std::optional<Answer> first;
  std::istringstream targets(simd::available_targets());
  for (std::string target; std::getline(targets, target, ',');) {
    setenv("ORTOPS_ISA", target.c_str(), 1);
    Answer got = answer(request);
    if (is_valid) EXPECT(got.error.empty() == (!has_oracle || expected));
    if (expected) {
      const double tolerance = !marginal ? 0 : request.inputs[0]->type == DType::Double ? 1e-9 : 2e-5;
      compare(got.outputs.at(0), expected->first, tolerance);
      compare(got.outputs.at(1), expected->second, tolerance);
    }
    if (marginal && got.error.empty()) {
      for (int64_t index = 0; index < got.outputs.at(0).size(); ++index) {
        const double probability = value_at(got.outputs.at(0), index);
        EXPECT(probability >= 0 && probability <= 1);
      }
    }
    if (!first) first.emplace(got);
    EXPECT(got.error == first->error || (marginal && maker.extreme));
    EXPECT(marginal || got.outputs == first->outputs);
  }
}

}  // namespace
}  // namespace ortops::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ortops::test::RequestMaker maker(data, size);
  maker.make();
  ortops::test::check(maker);
  return 0;
}

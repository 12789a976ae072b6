// Shows that the CRF's ops take each of their shortcuts where they should, and nowhere else.
// None changes a result, so no other test would notice if they were never used.
//
// This program defines select_kernels itself, so the linker leaves the library's own out. Its
// table wraps the real one, and notes what runs.
#include <cmath>

#include "crf/input.h"
#include "dice.h"
#include "expect.h"
#include "host.h"
#include "simd/dispatch.h"

namespace ortops::test {
namespace {

using crf::Chain;
using crf::KernelTable;
using crf::Weights;

struct Usage {
  int sequences_in_lanes = 0;
  int sequences_with_few_tags = 0;
  int marginals_in_lanes = 0;
  bool has_sparse_odds = false;
  bool has_reaches = false;
  bool took_dense_step = false;
  bool took_pruned_step = false;
};

Usage usage;

const KernelTable& real_table() { return simd::select_table<KernelTable>(); }

bool spy_on_lanes(const Weights<float>& weights, Chain<float>* chains, int count) {
  usage.sequences_in_lanes += count;
  return real_table().floats.viterbi_in_lanes(weights, chains, count);
}

bool spy_on_few_tags(const Weights<float>& weights, Chain<float>* chains, int count) {
  usage.sequences_with_few_tags += count;
  return real_table().floats.viterbi_of_few_tags(weights, chains, count);
}

bool spy_on_marginal_lanes(const crf::Odds<float>& odds, Chain<float>* chains, int count) {
  usage.marginals_in_lanes += count;
  return real_table().floats.forward_backward_in_lanes(odds, chains, count);
}

bool spy_on_marginals(const crf::Odds<float>& odds, Chain<float>* chains, int count,
                      float* before) {
  usage.has_sparse_odds = odds.forward.sparse && odds.backward.sparse;
  return real_table().floats.forward_backward(odds, chains, count, before);
}

// Only a dense step reads `panels`, and only a pruned, sifted or lone one `moves`. With +inf in
// place of one of them, the pass fails exactly if it takes such a step.
bool spy_on_forward(const Weights<float>& weights, Chain<float>* chains, int count) {
  const auto forward = real_table().floats.forward;
  const std::vector<float> poison(weights.tags * weights.stride, INFINITY);

  usage.has_reaches = weights.reaches != nullptr;

  Weights<float> without_panels = weights;
  without_panels.panels = poison.data();
  if (!forward(without_panels, chains, count)) usage.took_dense_step = true;

  Weights<float> without_moves = weights;
  without_moves.moves = poison.data();
  if (!forward(without_moves, chains, count)) usage.took_pruned_step = true;

  return forward(weights, chains, count);
}

// How far a step's best emission stands above the rest. Moves score from 0 to 1.
enum class Emissions { Flat, Spread, Peaked };

// Whether the move from one tag to another keeps its score. The rest score `outside`.
struct Structure {
  bool (*keeps)(int64_t from, int64_t to) = nullptr;
  double outside = -INFINITY;
};

const Op& float_op(const char* name) {
  for (const Op& op : all_ops()) {
    if (text(op.name) == name && op.inputs[crf::kEmission].type == DType::Float) return op;
  }
  fail("there is no ", name, " for float");
}

Usage decode(const std::vector<int64_t>& lengths, int64_t tags, Emissions kind,
             Structure structure = {}, const char* op = "CrfDecoding") {
  const int64_t batch = length_of(lengths);
  const int64_t steps = *std::max_element(lengths.begin(), lengths.end());
  Dice dice(nullptr, 0);
  Request request(float_op(op));
  request.inputs_are_constant = true;

  Array emission(DType::Float, {batch, steps, tags});
  for (int64_t index = 0; index < emission.size(); ++index) emission.set_real(index, 0);
  for (int64_t index = 0; kind == Emissions::Spread && index < emission.size(); ++index) {
    emission.set_real(index, dice.uniform());
  }
  if (kind == Emissions::Peaked) {
    for (int64_t row = 0; row < batch * steps; ++row) {
      emission.set_real(row * tags + dice.below(tags), 10);
    }
  }
  Array transition(DType::Float, {tags + 2, tags});
  for (int64_t index = 0; index < transition.size(); ++index) {
    transition.set_real(index, dice.uniform());
  }
  for (int64_t move = 0; structure.keeps && move < tags * tags; ++move) {
    if (!structure.keeps(move / tags, move % tags))
      transition.set_real(2 * tags + move, structure.outside);
  }
  Array length_array(DType::Int64, {batch});
  for (int64_t index = 0; index < batch; ++index) length_array.set_integer(index, lengths[index]);
  request.inputs[crf::kEmission] = emission;
  request.inputs[crf::kTransition] = transition;
  request.inputs[crf::kLengths] = length_array;

  usage = Usage{};
  EXPECT(answer(request).error.empty());
  return usage;
}

void check_lanes() {
  const std::vector<int64_t> even_batch(32, 20);
  EXPECT(decode(even_batch, /*tags=*/5, Emissions::Flat).sequences_in_lanes == 32);
  EXPECT(decode(even_batch, /*tags=*/9, Emissions::Flat).sequences_in_lanes == 32);
  EXPECT(decode(even_batch, /*tags=*/57, Emissions::Flat).sequences_in_lanes == 0);
  // Most lanes would be idle.
  EXPECT(decode({20}, /*tags=*/9, Emissions::Flat).sequences_in_lanes == 0);
  EXPECT(decode({500, 2, 2, 2}, /*tags=*/9, Emissions::Flat).sequences_in_lanes == 0);
}

void check_pruning() {
  const Usage peaked = decode({20, 15}, /*tags=*/100, Emissions::Peaked);
  EXPECT(peaked.took_pruned_step);
  EXPECT(!peaked.took_dense_step);

  const Usage flat = decode({20, 20}, /*tags=*/100, Emissions::Flat);
  EXPECT(!flat.took_pruned_step);
  EXPECT(flat.took_dense_step);

  const Usage few_tags = decode({500, 500, 2, 2}, /*tags=*/9, Emissions::Peaked);
  EXPECT(!few_tags.took_pruned_step);
  EXPECT(few_tags.took_dense_step);
}

void check_few_tags() {
  EXPECT(decode({20}, /*tags=*/7, Emissions::Flat).sequences_with_few_tags == 1);
  EXPECT(decode({20}, /*tags=*/19, Emissions::Flat).sequences_with_few_tags == 0);
}

void check_sifting() {
  // These scores are too close for pruning, but not a bar that rises.
  const Usage large = decode({20}, /*tags=*/400, Emissions::Spread);
  EXPECT(large.took_pruned_step);
  EXPECT(!large.took_dense_step);
}

void check_structure() {
  const auto band = [](int64_t from, int64_t to) { return std::abs(to - from) <= 5; };
  for (double outside : {-HUGE_VAL, -30.0}) {
    const Usage banded = decode({20}, /*tags=*/150, Emissions::Flat, {band, outside});
    EXPECT(!banded.took_dense_step);
    EXPECT(banded.has_reaches);
  }
  // BIO: an even tag but 0 follows only itself and the one before it.
  const auto scheme = [](int64_t from, int64_t to) {
    return to == 0 || to % 2 == 1 || from == to || from == to - 1;
  };
  EXPECT(!decode({20, 20}, /*tags=*/201, Emissions::Flat, {scheme}).took_dense_step);
  EXPECT(decode({20}, /*tags=*/150, Emissions::Flat, {band}, "CrfMarginals").has_sparse_odds);
  EXPECT(!decode({20}, /*tags=*/150, Emissions::Flat, {}, "CrfMarginals").has_sparse_odds);
}

void check_marginals() {
  const std::vector<int64_t> even_batch(32, 20);
  const auto in_lanes = [](const std::vector<int64_t>& lengths, int64_t tags) {
    return decode(lengths, tags, Emissions::Flat, {}, "CrfMarginals").marginals_in_lanes;
  };
  EXPECT(in_lanes(even_batch, /*tags=*/9) == 32);
  EXPECT(in_lanes(even_batch, /*tags=*/57) == 0);
  EXPECT(in_lanes({20}, /*tags=*/9) == 0);
}

}  // namespace
}  // namespace ortops::test

const ortops::crf::KernelTable& ortops::crf::select_kernels() {
  static KernelTable spies;
  spies = test::real_table();
  spies.floats.forward = test::spy_on_forward;
  spies.floats.viterbi_in_lanes = test::spy_on_lanes;
  spies.floats.viterbi_of_few_tags = test::spy_on_few_tags;
  spies.floats.forward_backward = test::spy_on_marginals;
  spies.floats.forward_backward_in_lanes = test::spy_on_marginal_lanes;
  return spies;
}

const ortops::crf::KernelTable* ortops::crf::select_narrow_kernels() { return nullptr; }

int main() {
  using namespace ortops::test;
  for (const std::string& instruction_set : instruction_sets()) {
    use_instruction_set(instruction_set);
    check_lanes();
    check_pruning();
    check_few_tags();
    check_sifting();
    check_structure();
    check_marginals();
  }
  std::printf("every shortcut is used on %s\n", ortops::simd::available_targets());
}

// Shows that CrfDecoding prunes, and puts sequences in lanes, where it should and nowhere else.
// Neither changes a result, so no other test would notice if they were never used.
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
  bool took_dense_step = false;
  bool took_pruned_step = false;
};

Usage usage;

const KernelTable& real_table() { return simd::select_table<KernelTable>(); }

bool spy_on_lanes(const Weights<float>& weights, Chain<float>* chains, int count) {
  usage.sequences_in_lanes += count;
  return real_table().floats.viterbi_in_lanes(weights, chains, count);
}

// Only a dense step reads `panels`, and only a pruned one `moves`. With +inf in place of one of
// them, the pass fails exactly if it takes such a step.
bool spy_on_forward(const Weights<float>& weights, Chain<float>* chains, int count) {
  const auto forward = real_table().floats.forward;
  const std::vector<float> poison(weights.tags * weights.stride, INFINITY);

  Weights<float> without_panels = weights;
  without_panels.panels = poison.data();
  if (!forward(without_panels, chains, count)) usage.took_dense_step = true;

  Weights<float> without_moves = weights;
  without_moves.moves = poison.data();
  if (!forward(without_moves, chains, count)) usage.took_pruned_step = true;

  return forward(weights, chains, count);
}

// How far a step's best emission stands above the rest. Moves score from 0 to 1.
enum class Emissions { Flat, Peaked };

const Op& float_decoding() {
  for (const Op& op : all_ops()) {
    if (text(op.name) == "CrfDecoding" && op.inputs[crf::kEmission].type == DType::Float) return op;
  }
  fail("there is no CrfDecoding for float");
}

Usage decode(const std::vector<int64_t>& lengths, int64_t tags, Emissions kind) {
  const int64_t batch = length_of(lengths);
  const int64_t steps = *std::max_element(lengths.begin(), lengths.end());
  Dice dice(nullptr, 0);
  Request request(float_decoding());

  Array emission(DType::Float, {batch, steps, tags});
  for (int64_t index = 0; index < emission.size(); ++index) emission.set_real(index, 0);
  if (kind == Emissions::Peaked) {
    for (int64_t row = 0; row < batch * steps; ++row) {
      emission.set_real(row * tags + dice.below(tags), 10);
    }
  }
  Array transition(DType::Float, {tags + 2, tags});
  for (int64_t index = 0; index < transition.size(); ++index) {
    transition.set_real(index, dice.uniform());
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

  const Usage flat = decode({20, 15}, /*tags=*/100, Emissions::Flat);
  EXPECT(!flat.took_pruned_step);
  EXPECT(flat.took_dense_step);

  const Usage few_tags = decode({20}, /*tags=*/9, Emissions::Peaked);
  EXPECT(!few_tags.took_pruned_step);
  EXPECT(few_tags.took_dense_step);
}

}  // namespace
}  // namespace ortops::test

const ortops::crf::KernelTable& ortops::crf::select_kernels() {
  static KernelTable spies;
  spies = test::real_table();
  spies.floats.forward = test::spy_on_forward;
  spies.floats.viterbi_in_lanes = test::spy_on_lanes;
  return spies;
}

int main() {
  using namespace ortops::test;
  for (const std::string& instruction_set : instruction_sets()) {
    use_instruction_set(instruction_set);
    check_lanes();
    check_pruning();
  }
  std::printf("lanes and pruning are used on %s\n", ortops::simd::available_targets());
}

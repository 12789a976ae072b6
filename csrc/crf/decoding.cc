// CrfDecoding: emission, transition, lengths?, offsets?, mask?, label? -> path, score?.
//
// Viterbi's algorithm. With a label, `path` says instead where the best path agrees with it.
// This file plans which loops decode each group of sequences: those with a tag in each lane
// (loops/viterbi.h, loops/few_tags.h), or those with a sequence in each (loops/viterbi_lanes.h).
// All add in the same order and break ties alike, so the plan changes no bit of the result.
#include <cmath>

#include "core/constant_cache.h"
#include "crf/chains.h"
#include "crf/transition.h"

namespace ortops::crf {
namespace {

enum Input { kLabel = kSharedInputCount };
enum Output { kPath, kScore };

// Whether a sequence in each lane beats a tag in each, by rough counts of vector operations.
template <class Real>
bool lanes_pay(const Group& group, int64_t tags, const Kernels<Real>& kernels) {
  const int64_t lanes = kernels.lanes;
  // This takes as long as the longest sequence, however few lanes are busy.
  const int64_t with_sequences = group.longest() * (tags * tags + 10 * tags + 2 * lanes);
  const int64_t with_tags = group.total_steps() * (divide_up(tags, lanes) * (tags + 6) + 22);
  return with_sequences < with_tags;
}

// The loops take two vectors of sequences at once.
std::vector<Group> paired(std::vector<Group> groups, int lanes) {
  size_t kept = 0;
  for (const Group group : groups) {
    Group* last = kept > 0 ? &groups[kept - 1] : nullptr;
    const bool awaits_second = last && last->method == kSequencesInLanes && last->count == lanes;
    if (awaits_second && group.method == kSequencesInLanes) {
      last->count += group.count;
    } else {
      groups[kept] = group;
      ++kept;
    }
  }
  groups.resize(kept);
  return groups;
}

template <class Real>
std::vector<Group> plan(const CrfInput& input, const std::vector<Sequence>& sorted) {
  const Kernels<Real>& kernels = input.kernels<Real>();
  const int size = group_size(input.tags, length_of(sorted));
  if (!kernels.viterbi_in_lanes || input.tags > kMaxLaneTags) return split_evenly(sorted, size);
  const auto pays = [&](const Group& group) { return lanes_pay(group, input.tags, kernels); };
  return paired(plan_groups(sorted, kernels.lanes, size, pays), kernels.lanes);
}

// Whether chains that take turns would still be slower than each with its back-pointers.
template <class Real>
bool has_few_tags(const Group& group, int64_t tags, const Kernels<Real>& kernels) {
  return tags <= kernels.few_tags && group.count <= 3;
}

// Whether vectors of half the width do better, since the wide ones would be mostly empty.
bool suits_narrow(const CrfInput& input) {
  const int64_t lanes = input.kernels<float>().lanes;
  const int64_t half = lanes / 2;
  const int64_t count = input.sequences.count();
  if (input.emission.type == DType::Double || input.tags > lanes + half) return false;
  const bool has_tags_in_lanes = count <= half / 2;
  if (has_tags_in_lanes) return input.tags <= half || input.tags > lanes;
  return count <= half || (count > lanes && count <= lanes + half);
}

// Writes the group's rows of `path`, and its scores unless `score` is null. False if a score is
// NaN or +inf.
template <class Real>
bool decode(const CrfInput& input, const Weights<Real>& weights, const Group& group, int64_t* path,
            Real* score) {
  const Kernels<Real>& kernels = input.kernels<Real>();
  const bool in_lanes = group.method == kSequencesInLanes;
  const int64_t width = in_lanes ? input.tags * kernels.lanes : weights.stride;
  Chains<Real> chains(input, group, width, [&](int c) {
    // The chains of one vector share the history of its first.
    const bool has_history = !in_lanes || c % kernels.lanes == 0;
    return has_history ? group[c].length : 0;
  });
  for (int c = 0; c < group.count; ++c) {
    if (!group[c].holes) chains[c].path = path + group[c].first_row;
  }

  if (in_lanes) {
    if (!kernels.viterbi_in_lanes(weights, chains.data(), group.count)) return false;
  } else if (has_few_tags(group, input.tags, kernels)) {
    if (!kernels.viterbi_of_few_tags(weights, chains.data(), group.count)) return false;
  } else {
    if (!kernels.forward(weights, chains.data(), group.count)) return false;
    kernels.walk_back(weights, chains.data(), group.count);
  }

  for (int c = 0; c < group.count; ++c) {
    const Sequence& sequence = group[c];
    const Chain<Real>& chain = chains[c];
    if (chain.score == HUGE_VAL) return false;  // Adding the stop score overflowed.
    if (score) score[sequence.index] = reported(static_cast<Real>(chain.score));
    if (sequence.holes) {
      sequence.for_each_row([&](int64_t step, int64_t row) { path[row] = chain.path[step]; });
    }
  }
  return true;
}

void check_label(const Tensor& label, const Sequences& sequences) {
  const Shape flat = sequences.step_shape();
  const Shape column = sequences.step_shape({1});
  if (label.shape != flat && label.shape != column) label.fail_shape("be ", flat, " or ", column);
}

// Replaces each of the group's tags by 1 if it is the label's, and by 0 if not.
void mark_agreement(const Group& group, const int64_t* label, int64_t* path) {
  for (const Sequence& sequence : group) {
    sequence.for_each_row(
        [&](int64_t, int64_t row) { path[row] = path[row] == label[row] ? 1 : 0; });
  }
}

template <class Real>
class Decoding final : public Kernel {
 public:
  explicit Decoding(const Node& node)
      : is_constant_(node.is_constant(kTransition)),
        weights_(is_constant_),
        narrow_weights_(is_constant_),
        pad_value_(node.integer("pad_value")) {}

  void run(Call& call) const override {
    CrfInput input(call, table_);
    const bool is_narrow = narrow_table_ && suits_narrow(input);
    if (is_narrow) input.use_table(*narrow_table_);
    const Sequences& sequences = input.sequences;
    const Tensor* label = call.optional_input(kLabel);
    if (label) check_label(*label, sequences);
    std::optional<PackedWeights<Real>> owner;
    const auto& cache = is_narrow ? narrow_weights_ : weights_;
    const Weights<Real>& weights = cache.get(TransitionSource{input, is_constant_}, owner);

    const Shape shape = sequences.packed() ? sequences.step_shape({1}) : sequences.step_shape();
    int64_t* path = call.output<int64_t>(kPath, shape);
    Real* score = call.output<Real>(kScore, {sequences.count()});
    if (score) std::fill_n(score, sequences.count(), Real{0});  // For empty sequences.
    const std::vector<Sequence> sorted = longest_first(sequences);
    const int64_t padding = label ? 0 : pad_value_;
    fill_padding(sequences, sorted, path, /*width=*/1, padding);

    solve_groups(call, input, plan<Real>(input, sorted), /*cost=*/1, [&](const Group& group) {
      if (!decode(input, weights, group, path, score)) return false;
      if (label) mark_agreement(group, label->as<int64_t>(), path);
      return true;
    });
  }

 private:
  const KernelTable& table_ = select_kernels();
  const KernelTable* narrow_table_ = select_narrow_kernels();
  bool is_constant_;
  ConstantCache<PackedWeights<Real>> weights_;
  ConstantCache<PackedWeights<Real>> narrow_weights_;
  int64_t pad_value_;
};

}  // namespace

void add_decoding(std::vector<Op>& ops) {
  for (DType type : kEmissionTypes) {
    Op& op = ops.emplace_back("CrfDecoding", /*since_version=*/1, kernel_for<Decoding>(type));
    declare_shared_inputs(op, type);
    op.input("label", DType::Int64, "rows").optional().within("0..K-1");
    op.output("path", DType::Int64);
    op.output("score", score_type(type)).optional();
    op.attribute("pad_value", AttributeValue::of_int(0)).within("-1..1");
  }
}

}  // namespace ortops::crf

// CrfDecoding: emission, transition, lengths?, offsets?, mask?, label? -> path, score?.
#include "crf/groups.h"
#include "crf/transition.h"
#include "ops/ops.h"

namespace ortops {
namespace {

constexpr int64_t kMaxLaneTags = 40;  // Beyond this, a step's scores and weights outgrow the first-level cache.

// Whether a lane each beats a tag in each lane, by rough counts of vector operations.
// A group in lanes takes as long as its longest sequence, however few lanes are busy.
bool lanes_pay(const Group& group, int64_t tags, int64_t lanes) {
  const int64_t vectors = (tags + lanes - 1) / lanes;
  return group.first->length * (tags * tags + 10 * tags + 2 * lanes) < group.steps() * (vectors * (tags + 6) + 22);
}

template <class Real>
std::vector<Group> plan(const CrfInput& input, const std::vector<Sequence>& sorted) {
  const simd::Kernels<Real>& kernels = simd::kernels_of<Real>(input.target);
  const int size = group_size(input, static_cast<int64_t>(sorted.size()));
  if (!kernels.viterbi_in_lanes || input.tags > kMaxLaneTags) return split_evenly(sorted, size);
  std::vector<Group> groups;
  for (const Sequence *next = sorted.data(), *end = next + sorted.size(); next != end;) {
    Group group{next, static_cast<int>(std::min<int64_t>(kernels.lanes, end - next))};
    group.in_lanes = lanes_pay(group, input.tags, kernels.lanes);
    if (!group.in_lanes) group.count = std::min(group.count, size);
    next += group.count;
    if (group.in_lanes && !groups.empty() && groups.back().in_lanes && groups.back().count == kernels.lanes) {
      groups.back().count += group.count;
    } else {
      groups.push_back(group);
    }
  }
  return groups;
}

void check_label(const Tensor& label, const Sequences& sequences) {
  const Shape flat = sequences.step_shape(), column = sequences.step_shape({1});
  if (label.shape != flat && label.shape != column) label.fail_shape("be ", flat, " or ", column);
}

template <class Real>
class Decoder {
 public:
  explicit Decoder(const Node& node) : cache_(node), pad_value_(node.integer("pad_value").value_or(0)) {}

  void operator()(Call& call) const {
    const CrfInput input(call, target_);
    const Sequences& sequences = input.sequences;
    const Tensor* label = call.optional_input(5);
    if (label) check_label(*label, sequences);
    std::optional<PackedWeights<Real>> owner;
    const PackedWeights<Real>& weights = cache_.get(input, owner);

    int64_t* path = call.output<int64_t>(0, sequences.packed() ? sequences.step_shape({1}) : sequences.step_shape());
    Real* score = call.output<Real>(1, {sequences.count()});
    if (score) std::fill_n(score, sequences.count(), Real{0});
    const std::vector<Sequence> sorted = input.longest_first();
    fill_padding(sequences, sorted, path, 1, label ? 0 : pad_value_);

    solve_groups(call, input, plan<Real>(input, sorted), 1, [&](const Group& group) {
      if (!decode(input, weights, group, path, score)) return false;
      if (!label) return true;
      for (const Sequence& sequence : group) {
        sequence.for_each_row([&](int64_t, int64_t row) { path[row] = path[row] == label->as<int64_t>()[row]; });
      }
      return true;
    });
  }

 private:
  bool decode(const CrfInput& input, const PackedWeights<Real>& weights, const Group& group, int64_t* path,
              Real* score) const {
    const simd::Kernels<Real>& kernels = simd::kernels_of<Real>(target_);
    Chains<Real> chains(input, group, group.in_lanes ? input.tags * kernels.lanes : weights.stride,
                        [&](int c) { return group.in_lanes && c % kernels.lanes ? 0 : group.first[c].length; });
    for (int c = 0; c < group.count; ++c) {
      if (!group.first[c].holes) chains[c].path = path + group.first[c].first_row;
    }
    if (!(group.in_lanes ? kernels.viterbi_in_lanes : kernels.forward)(weights, chains.data(), group.count))
      return false;
    if (!group.in_lanes) kernels.walk_back(weights, chains.data(), group.count);
    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group.first[c];
      if (chains[c].score == HUGE_VAL) return false;
      if (score) score[sequence.index] = reported(static_cast<Real>(chains[c].score));
      if (sequence.holes) sequence.for_each_row([&](int64_t step, int64_t row) { path[row] = chains[c].path[step]; });
    }
    return true;
  }

  const simd::Target& target_ = simd::select_target();
  TransitionCache<PackedWeights<Real>> cache_;
  int64_t pad_value_;
};

}  // namespace

void add_crf_decoding(std::vector<Op>& ops) {
  for (DType type : kCrfTypes) {
    ops.push_back({"CrfDecoding",
                   crf_ports(type),
                   {{"path", DType::Int64}, {"score", score_type(type), true}},
                   type == DType::Double ? make_kernel<Decoder<double>> : make_kernel<Decoder<float>>});
    ops.back().inputs.push_back({"label", DType::Int64, true});
  }
}

}  // namespace ortops

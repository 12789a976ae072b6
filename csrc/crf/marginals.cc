// CrfMarginals: emission, transition, lengths?, offsets?, mask? -> marginals, log_partition.
//
// The forward-backward algorithm. A sequence gets the fastest method that is provably accurate
// for it: odds in float (loops/forward_backward.h, or loops/marginals_lanes.h for few tags), odds
// in double (the same, by way of long_marginals.cc for a long one), or logarithms
// (log_marginals.cc). A result on odds stays only if its error bound is within kTolerance.
#include <cmath>

#include "core/constant_cache.h"
#include "crf/chains.h"
#include "crf/log_marginals.h"
#include "crf/long_marginals.h"
#include "crf/transition.h"

namespace ortops::crf {
namespace {

enum Output { kMarginals, kLogPartition };

// Rounding errors in float odds can add up along a sequence.
constexpr int64_t kLongestInFloat = 1024;

// The transition in double, which most calls never need.
struct DoubleTransition {
  explicit DoubleTransition(const TransitionSource& source)
      : odds(source), values(source.input.read_transition<double>()) {}

  PackedOdds<double> odds;
  std::vector<double> values;
};

// Gets it when the first of a call's threads asks.
class LazyDoubleTransition {
 public:
  LazyDoubleTransition(const ConstantCache<DoubleTransition>& cache, const TransitionSource& source)
      : cache_(cache), source_(source) {}

  const DoubleTransition& get() {
    const std::lock_guard lock(mutex_);
    if (!transition_) transition_ = &cache_.get(source_, owner_);
    return *transition_;
  }

 private:
  const ConstantCache<DoubleTransition>& cache_;
  const TransitionSource source_;
  std::mutex mutex_;
  std::optional<DoubleTransition> owner_;
  const DoubleTransition* transition_ = nullptr;
};

// Whether a sequence in each lane beats a tag in each, by rough counts of vector operations.
bool lanes_pay(const Group& group, int64_t tags, int64_t lanes) {
  if (group.longest() > kLongestInFloat) return false;
  const int64_t with_sequences = group.longest() * (tags * tags + 24 * tags + 40);
  const int64_t with_tags = group.total_steps() * (divide_up(tags, lanes) * (tags + 30) + 80);
  return with_sequences < with_tags;
}

template <class Real>
std::vector<Group> plan(const CrfInput& input, const std::vector<Sequence>& sorted) {
  const Kernels<Real>& kernels = input.kernels<Real>();
  const int size = group_size(input.tags, length_of(sorted));
  const bool fits_lanes = kernels.forward_backward_in_lanes && input.tags <= kMaxLaneTags;
  if (!fits_lanes) return split_evenly(sorted, size);
  return plan_groups(sorted, kernels.lanes, size, [&](const Group& group) {
    return lanes_pay(group, input.tags, kernels.lanes);
  });
}

// Solves the groups of one call. Its functions return false if they meet NaN or +inf.
template <class Real>
struct Solver {
  static constexpr double kTolerance = std::is_same_v<Real, float> ? 1e-12 : 1e-24;

  const CrfInput& input;
  const Odds<float>* float_odds;  // Null if Real is double.
  LazyDoubleTransition& double_transition;
  Real* marginals;
  Real* log_partition;

  bool solve(const Group& group) const {
    if (!float_odds || group.longest() > kLongestInFloat) return solve_in_double(group);
    Sequence doubtful[kMaxGroup];
    int doubtful_count = 0;
    const auto note_doubt = [&](const Sequence& sequence, Chain<float>&) {
      doubtful[doubtful_count] = sequence;
      ++doubtful_count;
      return true;
    };
    const bool valid = group.method == kSequencesInLanes ? attempt_in_lanes(group, note_doubt)
                                                         : attempt(*float_odds, group, note_doubt);
    if (!valid) return false;
    return doubtful_count == 0 || solve_in_double(Group{doubtful, doubtful_count});
  }

  bool solve_in_double(Group group) const {
    const DoubleTransition& transition = double_transition.get();
    const Odds<double>& odds = transition.odds;
    const auto in_logarithms = [&](const Sequence& sequence, Chain<double>& chain) {
      log_marginals(transition.values.data(), odds.tags, odds.stride, chain);
      return write(sequence, chain, odds.stride);
    };
    while (group.count > 0 && is_long(group[0], odds)) {
      const Sequence& sequence = group[0];
      group = {group.first + 1, group.count - 1};
      const std::optional<LongResult> result = long_marginals(input, odds, sequence, marginals);
      if (!result) return false;
      if (holds(*result)) {
        if (!write_total(sequence, result->score)) return false;
        continue;
      }
      Chains<double> chain(input, {&sequence, 1}, odds.stride,
                           [&](int) { return sequence.length; });
      if (!in_logarithms(sequence, chain[0])) return false;
    }
    return group.count == 0 || attempt(odds, group, in_logarithms);
  }

  // As `attempt`, in float with a sequence in each lane.
  template <class FallBack>
  bool attempt_in_lanes(const Group& group, FallBack fall_back) const {
    const Kernels<float>& kernels = input.kernels<float>();
    const int64_t shared = kernels.vectors_in_lanes(group.longest(), input.tags);
    // Rows with holes between them are staged, at the end of their chain's history.
    const auto shared_part = [&](int c) { return c == 0 ? shared : 0; };
    Chains<float> chains(input, group, kernels.lanes, [&](int c) {
      const int64_t staged = group[c].holes ? group[c].length * input.tags : 0;
      return shared_part(c) + divide_up(staged, kernels.lanes);
    });
    for (int c = 0; c < group.count; ++c) {
      chains[c].marginals = chains[c].history + shared_part(c) * kernels.lanes;
      if constexpr (std::is_same_v<Real, float>) {
        if (!group[c].holes) chains[c].marginals = marginals + group[c].first_row * input.tags;
      }
    }
    if (!kernels.forward_backward_in_lanes(*float_odds, chains.data(), group.count)) return false;

    for (int c = 0; c < group.count; ++c) {
      Chain<float>& chain = chains[c];
      if (group[c].holes) copy_rows(group[c], chain.marginals, input.tags);
      const bool valid =
          holds(chain) ? write_total(group[c], chain.score) : fall_back(group[c], chain);
      if (!valid) return false;
    }
    return true;
  }

  // Writes the results that hold on odds in `Work`, and hands each other sequence to `fall_back`.
  template <class Work, class FallBack>
  bool attempt(const Odds<Work>& odds, const Group& group, FallBack fall_back) const {
    const Kernels<Work>& kernels = input.kernels<Work>();
    Chains<Work> chains(input, group, odds.stride, [&](int c) {
      return kernels.forward_backward_rows(group[c].length, odds.stride);
    });
    if (!kernels.forward_backward(odds, chains.data(), group.count, /*before=*/nullptr)) {
      return false;
    }

    for (int c = 0; c < group.count; ++c) {
      Chain<Work>& chain = chains[c];
      const bool is_accurate = holds(chain);
      const bool valid =
          is_accurate ? write(group[c], chain, odds.stride) : fall_back(group[c], chain);
      if (!valid) return false;
    }
    return true;
  }

  template <class Work>
  bool write(const Sequence& sequence, const Chain<Work>& chain, int64_t stride) const {
    copy_rows(sequence, chain.history, stride);
    return write_total(sequence, chain.score);
  }

  template <class Work>
  void copy_rows(const Sequence& sequence, const Work* rows, int64_t stride) const {
    sequence.for_each_row([&](int64_t step, int64_t row) {
      std::copy_n(rows + step * stride, input.tags, marginals + row * input.tags);
    });
  }

  bool write_total(const Sequence& sequence, double score) const {
    const auto total = static_cast<Real>(score);
    log_partition[sequence.index] = total;
    return !std::isnan(total) && total != INFINITY;
  }

  template <class Result>
  static bool holds(const Result& result) {
    return result.error < kTolerance && std::isfinite(result.score);
  }
};

template <class Real>
class Marginals final : public Kernel {
 public:
  explicit Marginals(const Node& node)
      : is_constant_(node.is_constant(kTransition)),
        float_odds_(is_constant_),
        double_transition_(is_constant_) {}

  void run(Call& call) const override {
    const CrfInput input(call, table_);
    const Sequences& sequences = input.sequences;

    // Packing the transition checks it, which must happen even if no sequence needs it.
    const TransitionSource source{input, is_constant_};
    std::optional<PackedOdds<float>> owner;
    const Odds<float>* float_odds = nullptr;
    LazyDoubleTransition double_transition(double_transition_, source);
    if constexpr (std::is_same_v<Real, float>) {
      float_odds = &float_odds_.get(source, owner);
    } else {
      double_transition.get();
    }

    Real* marginals = call.output<Real>(kMarginals, input.emission.shape);
    Real* log_partition = call.output<Real>(kLogPartition, {sequences.count()});
    std::fill_n(log_partition, sequences.count(), Real{0});  // For empty sequences.
    const std::vector<Sequence> sorted = longest_first(sequences);
    fill_padding(sequences, sorted, marginals, input.tags, Real{0});

    const Solver<Real> solver{input, float_odds, double_transition, marginals, log_partition};
    solve_groups(call, input, plan<Real>(input, sorted), /*cost=*/3,
                 [&](const Group& group) { return solver.solve(group); });
  }

 private:
  const KernelTable& table_ = select_kernels();
  bool is_constant_;
  ConstantCache<PackedOdds<float>> float_odds_;
  ConstantCache<DoubleTransition> double_transition_;
};

}  // namespace

void add_marginals(std::vector<Op>& ops) {
  for (DType type : kEmissionTypes) {
    Op& op = ops.emplace_back("CrfMarginals", /*since_version=*/1, kernel_for<Marginals>(type));
    op.is_exact = false;
    declare_shared_inputs(op, type);
    op.output("marginals", score_type(type)).holding(Content::Probabilities);
    op.output("log_partition", score_type(type));
  }
}

}  // namespace ortops::crf

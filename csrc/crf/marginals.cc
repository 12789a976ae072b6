// CrfMarginals: emission, transition, lengths?, offsets?, mask? -> marginals, log_partition.
//
// The forward-backward algorithm. A sequence gets the fastest method that is provably accurate
// for it: odds in float, odds in double (both in loops/forward_backward.h), or logarithms
// (log_marginals.cc). A result on odds is written only if its error bound is within kTolerance.
#include <cmath>

#include "core/constant_cache.h"
#include "crf/chains.h"
#include "crf/log_marginals.h"
#include "crf/transition.h"

namespace ortops::crf {
namespace {

enum Output { kMarginals, kLogPartition };

// Rounding errors in float odds can add up along a sequence.
constexpr int64_t kLongestInFloat = 1024;

// The transition in double, which most calls never need.
struct DoubleTransition {
  explicit DoubleTransition(const CrfInput& input)
      : odds(input), values(input.read_transition<double>()) {}

  PackedOdds<double> odds;
  std::vector<double> values;
};

// Gets it when the first of a call's threads asks.
class LazyDoubleTransition {
 public:
  LazyDoubleTransition(const ConstantCache<DoubleTransition>& cache, const CrfInput& input)
      : cache_(cache), input_(input) {}

  const DoubleTransition& get() {
    const std::lock_guard lock(mutex_);
    if (!transition_) transition_ = &cache_.get(input_, owner_);
    return *transition_;
  }

 private:
  const ConstantCache<DoubleTransition>& cache_;
  const CrfInput& input_;
  std::mutex mutex_;
  std::optional<DoubleTransition> owner_;
  const DoubleTransition* transition_ = nullptr;
};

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
    const bool valid = attempt(*float_odds, group, [&](const Sequence& sequence, Chain<float>&) {
      doubtful[doubtful_count] = sequence;
      ++doubtful_count;
      return true;
    });
    if (!valid) return false;
    return doubtful_count == 0 || solve_in_double(Group{doubtful, doubtful_count});
  }

  bool solve_in_double(const Group& group) const {
    const DoubleTransition& transition = double_transition.get();
    const Odds<double>& odds = transition.odds;
    return attempt(odds, group, [&](const Sequence& sequence, Chain<double>& chain) {
      log_marginals(transition.values.data(), odds.tags, odds.stride, chain);
      return write(sequence, chain, odds.stride);
    });
  }

  // Writes the results that hold on odds in `Work`, and hands each other sequence to `fall_back`.
  template <class Work, class FallBack>
  bool attempt(const Odds<Work>& odds, const Group& group, FallBack fall_back) const {
    const Kernels<Work>& kernels = input.kernels<Work>();
    Chains<Work> chains(input, group, odds.stride, [&](int c) {
      return kernels.forward_backward_rows(group[c].length, odds.stride);
    });
    if (!kernels.forward_backward(odds, chains.data(), group.count)) return false;

    for (int c = 0; c < group.count; ++c) {
      Chain<Work>& chain = chains[c];
      const bool holds = chain.error < kTolerance && std::isfinite(chain.score);
      const bool valid = holds ? write(group[c], chain, odds.stride) : fall_back(group[c], chain);
      if (!valid) return false;
    }
    return true;
  }

  template <class Work>
  bool write(const Sequence& sequence, const Chain<Work>& chain, int64_t stride) const {
    const auto total = static_cast<Real>(chain.score);
    if (std::isnan(total) || total == INFINITY) return false;
    log_partition[sequence.index] = total;
    sequence.for_each_row([&](int64_t step, int64_t row) {
      std::copy_n(chain.history + step * stride, input.tags, marginals + row * input.tags);
    });
    return true;
  }
};

template <class Real>
class Marginals final : public Kernel {
 public:
  explicit Marginals(const Node& node)
      : float_odds_(node.is_constant(kTransition)),
        double_transition_(node.is_constant(kTransition)) {}

  void run(Call& call) const override {
    const CrfInput input(call, table_);
    const Sequences& sequences = input.sequences;

    // Packing the transition checks it, which must happen even if no sequence needs it.
    std::optional<PackedOdds<float>> owner;
    const Odds<float>* float_odds = nullptr;
    LazyDoubleTransition double_transition(double_transition_, input);
    if constexpr (std::is_same_v<Real, float>) {
      float_odds = &float_odds_.get(input, owner);
    } else {
      double_transition.get();
    }

    Real* marginals = call.output<Real>(kMarginals, input.emission.shape);
    Real* log_partition = call.output<Real>(kLogPartition, {sequences.count()});
    std::fill_n(log_partition, sequences.count(), Real{0});  // For empty sequences.
    const std::vector<Sequence> sorted = longest_first(sequences);
    fill_padding(sequences, sorted, marginals, input.tags, Real{0});

    const Solver<Real> solver{input, float_odds, double_transition, marginals, log_partition};
    const auto groups = split_evenly(sorted, group_size(input.tags, length_of(sorted)));
    solve_groups(call, input, groups, /*cost=*/3,
                 [&](const Group& group) { return solver.solve(group); });
  }

 private:
  const KernelTable& table_ = select_kernels();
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

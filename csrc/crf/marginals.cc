// CrfMarginals: emission, transition, lengths?, offsets?, mask? -> marginals, log_partition.
// A sequence gets the fastest method that is provably accurate for it: odds in float, odds in double, logarithms.
#include "crf/groups.h"
#include "crf/log_marginals.h"
#include "crf/transition.h"
#include "ops/ops.h"

namespace ortops {
namespace {

// Rounding errors in float odds can add up along a sequence.
constexpr int64_t kLongestInFloat = 1024;

// The transition in double, which most calls never need.
struct DoubleTransition {
  explicit DoubleTransition(const CrfInput& input) : odds(input), values(input.read_transition<double>()) {}
  PackedOdds<double> odds;
  std::vector<double> values;
};

template <class Real>
class Marginals {
 public:
  explicit Marginals(const Node& node) : float_cache_(node), double_cache_(node) {}

  void operator()(Call& call) const {
    const CrfInput input(call, target_);
    Job job{input};
    std::optional<PackedOdds<float>> owner;
    const PackedOdds<float>* float_odds = kSingle ? &float_cache_.get(input, owner) : nullptr;
    if (!kSingle) in_double(job);

    job.marginals = call.output<Real>(0, input.emission.shape);
    job.log_partition = call.output<Real>(1, {input.sequences.count()});
    std::fill_n(job.log_partition, input.sequences.count(), Real{0});
    const std::vector<Sequence> sorted = input.longest_first();
    fill_padding(input.sequences, sorted, job.marginals, input.tags, Real{0});

    const auto groups = split_evenly(sorted, group_size(input, static_cast<int64_t>(sorted.size())));
    solve_groups(call, input, groups, 3, [&](const Group& group) {
      Sequence doubtful[simd::kMaxGroup];
      Group left = group;
      if (kSingle && group.first->length <= kLongestInFloat && !attempt(job, *float_odds, left, doubtful)) return false;
      return left.count == 0 || attempt(job, in_double(job).odds, left, nullptr);
    });
  }

 private:
  static constexpr bool kSingle = sizeof(Real) == sizeof(float);
  static constexpr double kTolerance = kSingle ? 1e-12 : 1e-24;

  struct Job {
    const CrfInput& input;
    Real* marginals = nullptr;
    Real* log_partition = nullptr;
    std::mutex mutex{};
    std::optional<DoubleTransition> owner{};
    const DoubleTransition* transition = nullptr;
  };

  const DoubleTransition& in_double(Job& job) const {
    const std::lock_guard lock(job.mutex);
    if (!job.transition) job.transition = &double_cache_.get(job.input, job.owner);
    return *job.transition;
  }

  // Writes the results that hold in `Work`, and leaves the other sequences in `left`, stored in `doubtful`.
  template <class Work>
  bool attempt(Job& job, const PackedOdds<Work>& odds, Group& left, Sequence* doubtful) const {
    const Group group = std::exchange(left, Group{doubtful, 0});
    Chains<Work> chains(job.input, group, odds.stride, [&](int c) {
      const int64_t steps = group.first[c].length;
      return 2 * steps + 2 + (steps + odds.stride - 1) / odds.stride;
    });
    if (!simd::kernels_of<Work>(target_).forward_backward(odds, chains.data(), group.count)) return false;

    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group.first[c];
      if (!(chains[c].error < kTolerance) || !std::isfinite(chains[c].score)) {
        if constexpr (sizeof(Work) == sizeof(float)) {
          doubtful[left.count++] = sequence;
          continue;
        } else {
          log_marginals(in_double(job).values.data(), odds.tags, odds.stride, chains[c]);
        }
      }
      const auto log_partition = static_cast<Real>(chains[c].score);
      if (!(log_partition < INFINITY)) return false;
      job.log_partition[sequence.index] = log_partition;
      sequence.for_each_row([&](int64_t step, int64_t row) {
        std::copy_n(chains[c].history + step * odds.stride, odds.tags, job.marginals + row * odds.tags);
      });
    }
    return true;
  }

  const simd::Target& target_ = simd::select_target();
  TransitionCache<PackedOdds<float>> float_cache_;
  TransitionCache<DoubleTransition> double_cache_;
};

}  // namespace

void add_crf_marginals(std::vector<Op>& ops) {
  for (DType type : kCrfTypes) {
    ops.push_back({"CrfMarginals",
                   crf_ports(type),
                   {{"marginals", score_type(type)}, {"log_partition", score_type(type)}},
                   type == DType::Double ? make_kernel<Marginals<double>> : make_kernel<Marginals<float>>});
  }
}

}  // namespace ortops

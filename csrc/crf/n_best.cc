// CrfNBest: emission, transition, lengths?, offsets?, mask? -> paths [B,T,n] or [N,n], scores
// [B,n].
//
// Viterbi's forward pass (loops/viterbi.h), and then path_ranker.h for each sequence. Ranks for
// which there is no path keep pad_value and a score of -inf.
#include "core/constant_cache.h"
#include "core/limits.h"
#include "crf/chains.h"
#include "crf/path_ranker.h"
#include "crf/transition.h"

namespace ortops::crf {
namespace {

enum Output { kPaths, kScores };

template <class Real>
class NBest final : public Kernel {
 public:
  explicit NBest(const Node& node)
      : is_constant_(node.is_constant(kTransition)),
        weights_(is_constant_),
        n_(node.integer("n")),
        pad_value_(node.integer("pad_value")) {
    if (n_ < 1 || n_ > kMaxPaths) fail("n is ", n_, ", but must be 1 to ", kMaxPaths);
  }

  void run(Call& call) const override {
    const CrfInput input(call, table_);
    const Sequences& sequences = input.sequences;
    std::optional<PackedWeights<Real>> owner;
    const Weights<Real>& weights = weights_.get(TransitionSource{input, is_constant_}, owner);

    int64_t* paths = call.output<int64_t>(kPaths, sequences.step_shape({n_}));
    Real* scores = call.output<Real>(kScores, {sequences.count(), n_});
    std::fill_n(paths, sequences.rows() * n_, pad_value_);
    std::fill_n(scores, sequences.count() * n_, -INFINITY);
    // An empty sequence has one path, the empty one.
    for (int64_t index = 0; index < sequences.count(); ++index) scores[index * n_] = 0;

    const Kernels<Real>& kernels = input.kernels<Real>();
    const std::vector<Sequence> sorted = longest_first(sequences);
    const auto groups = split_evenly(sorted, group_size(input.tags, length_of(sorted)));
    solve_groups(call, input, groups, /*cost=*/static_cast<double>(n_), [&](const Group& group) {
      Chains<Real> chains(input, group, weights.stride, [&](int c) { return group[c].length; });
      if (!kernels.forward(weights, chains.data(), group.count)) return false;
      for (int c = 0; c < group.count; ++c) {
        PathRanker<Real> ranker(kernels, weights, chains[c], n_);
        if (!write_paths(ranker, group[c], paths, scores + group[c].index * n_)) return false;
      }
      return true;
    });
  }

 private:
  // `scores` are the sequence's own. False if one is +inf.
  bool write_paths(PathRanker<Real>& ranker, const Sequence& sequence, int64_t* paths,
                   Real* scores) const {
    // A step's ranks lie side by side, so a cache line's worth of paths is written at once.
    const int64_t most = std::min<int64_t>(n_, 8);
    std::vector<int32_t> tags(static_cast<size_t>(sequence.length * most));
    for (int64_t first = 0; first < n_; first += most) {
      int64_t found = 0;
      for (; found < std::min(most, n_ - first); ++found) {
        const Real score = reported(ranker.advance());
        if (score == INFINITY) return false;
        scores[first + found] = score;
        if (score == -INFINITY) break;
        ranker.read_path(tags.data() + found, most);
      }
      sequence.for_each_row([&](int64_t step, int64_t row) {
        std::copy_n(tags.data() + step * most, found, paths + row * n_ + first);
      });
      if (found < most) break;
    }
    return true;
  }

  const KernelTable& table_ = select_kernels();
  bool is_constant_;
  ConstantCache<PackedWeights<Real>> weights_;
  int64_t n_;
  int64_t pad_value_;
};

}  // namespace

void add_n_best(std::vector<Op>& ops) {
  for (DType type : kEmissionTypes) {
    Op& op = ops.emplace_back("CrfNBest", /*since_version=*/1, kernel_for<NBest>(type));
    declare_shared_inputs(op, type);
    op.output("paths", DType::Int64);
    op.output("scores", score_type(type));
    op.required_attribute("n", AttributeType::Int).within("1..9");
    op.attribute("pad_value", AttributeValue::of_int(0)).within("-1..1");
  }
}

}  // namespace ortops::crf

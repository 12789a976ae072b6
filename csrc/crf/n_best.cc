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
      : weights_(node.is_constant(kTransition)),
        n_(node.integer("n")),
        pad_value_(node.integer("pad_value")) {
    if (n_ < 1 || n_ > kMaxPaths) fail("n is ", n_, ", but must be 1 to ", kMaxPaths);
  }

  void run(Call& call) const override {
    const CrfInput input(call, table_);
    const Sequences& sequences = input.sequences;
    std::optional<PackedWeights<Real>> owner;
    const Weights<Real>& weights = weights_.get(input, owner);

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
    std::vector<int64_t> tags(static_cast<size_t>(sequence.length));
    for (int64_t rank = 0; rank < n_; ++rank) {
      scores[rank] = reported(ranker.advance());
      if (scores[rank] == INFINITY) return false;
      if (scores[rank] == -INFINITY) break;
      ranker.read_path(tags.data());
      sequence.for_each_row(
          [&](int64_t step, int64_t row) { paths[row * n_ + rank] = tags[step]; });
    }
    return true;
  }

  const KernelTable& table_ = select_kernels();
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

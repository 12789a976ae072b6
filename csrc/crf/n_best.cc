// CrfNBest: emission, transition, lengths?, offsets?, mask? -> paths [B,T,n] or [N,n], scores [B,n].
#include "core/limits.h"
#include "crf/groups.h"
#include "crf/path_ranker.h"
#include "crf/transition.h"
#include "ops/ops.h"

namespace ortops {
namespace {

template <class Real>
class NBest {
 public:
  explicit NBest(const Node& node)
      : cache_(node), n_(node.required_integer("n")), pad_value_(node.integer("pad_value").value_or(0)) {
    if (n_ < 1 || n_ > kMaxPaths) fail("n is ", n_, ", but must be 1 to ", kMaxPaths);
  }

  void operator()(Call& call) const {
    const CrfInput input(call, target_);
    const Sequences& sequences = input.sequences;
    std::optional<PackedWeights<Real>> owner;
    const PackedWeights<Real>& weights = cache_.get(input, owner);

    int64_t* paths = call.output<int64_t>(0, sequences.step_shape({n_}));
    Real* scores = call.output<Real>(1, {sequences.count(), n_});
    std::fill_n(paths, sequences.rows() * n_, pad_value_);
    std::fill_n(scores, sequences.count() * n_, -INFINITY);
    // An empty sequence has one path, the empty one.
    for (int64_t index = 0; index < sequences.count(); ++index) scores[index * n_] = 0;

    const simd::Kernels<Real>& kernels = simd::kernels_of<Real>(target_);
    const std::vector<Sequence> sorted = input.longest_first();
    const auto groups = split_evenly(sorted, group_size(input, static_cast<int64_t>(sorted.size())));
    solve_groups(call, input, groups, static_cast<double>(n_), [&](const Group& group) {
      Chains<Real> chains(input, group, weights.stride, [&](int c) { return group.first[c].length; });
      if (!kernels.forward(weights, chains.data(), group.count)) return false;
      for (int c = 0; c < group.count; ++c) {
        PathRanker<Real> ranker(kernels, weights, chains[c], n_);
        if (!write_paths(ranker, group.first[c], paths, scores + group.first[c].index * n_)) return false;
      }
      return true;
    });
  }

 private:
  bool write_paths(PathRanker<Real>& ranker, const Sequence& sequence, int64_t* paths, Real* scores) const {
    std::vector<int64_t> tags(static_cast<size_t>(sequence.length));
    for (int64_t rank = 0; rank < n_; ++rank) {
      scores[rank] = reported(ranker.advance());
      if (std::isinf(scores[rank])) return scores[rank] < 0;
      ranker.read_path(tags.data());
      sequence.for_each_row(
          [&](int64_t step, int64_t row) { paths[row * n_ + rank] = tags[static_cast<size_t>(step)]; });
    }
    return true;
  }

  const simd::Target& target_ = simd::select_target();
  TransitionCache<PackedWeights<Real>> cache_;
  int64_t n_;
  int64_t pad_value_;
};

}  // namespace

void add_crf_n_best(std::vector<Op>& ops) {
  for (DType type : kCrfTypes) {
    ops.push_back({"CrfNBest",
                   crf_ports(type),
                   {{"paths", DType::Int64}, {"scores", score_type(type)}},
                   type == DType::Double ? make_kernel<NBest<double>> : make_kernel<NBest<float>>});
  }
}

}  // namespace ortops

// From the scheduler's groups of sequences to the chains that the vector loops take.
#pragma once

#include "core/scheduler.h"
#include "core/scratch.h"
#include "crf/input.h"

namespace ortops::crf {

// How many sequences share each pass over the transition. More save on loads where it outgrows
// the caches; fewer make more tasks for the threads.
inline int group_size(int64_t tags, int64_t sequences) {
  if (tags < 128 || sequences < 32) return 4;
  if (sequences < 64) return 8;
  return 16;
}

// What each lane of a vector holds: a Group's method.
enum Method { kTagsInLanes, kSequencesInLanes };

// Takes a vector's worth of sequences at a time: in lanes if lanes_pay(group), and otherwise only
// `size` of them.
template <class LanesPay>
std::vector<Group> plan_groups(const std::vector<Sequence>& sorted, int lanes, int size,
                               LanesPay lanes_pay) {
  std::vector<Group> groups;
  int64_t planned = 0;
  while (planned < length_of(sorted)) {
    const int64_t count = std::min<int64_t>(lanes, length_of(sorted) - planned);
    Group group{sorted.data() + planned, static_cast<int>(count), kSequencesInLanes};
    if (!lanes_pay(group)) {
      group.method = kTagsInLanes;
      group.count = std::min(group.count, size);
    }
    groups.push_back(group);
    planned += group.count;
  }
  return groups;
}

// Runs solve(group), which returns false if it met NaN or +inf, and refuses the call if any did.
// `cost` is the work of one step, relative to Viterbi's.
inline void solve_groups(Call& call, const CrfInput& input, const std::vector<Group>& groups,
                         double cost, FunctionRef<bool(const Group&)> solve) {
  const double viterbi_nanoseconds = 3 + static_cast<double>(input.tags * input.tags) / 40;
  const auto culprit = run_groups(call, groups, viterbi_nanoseconds * cost, solve);
  if (culprit) input.refuse(*culprit);
}

// A group's chains, with their emissions and their scratch memory. Only a chain with holes gets a
// `path`; the others can write straight to an output.
template <class Real>
class Chains {
 public:
  // history_rows(c) says how many rows of `width` values the history of chain c needs.
  template <class HistoryRows>
  Chains(const CrfInput& input, const Group& group, int64_t width, HistoryRows history_rows) {
    struct Parts {
      int64_t history;
      int64_t spare;
      int64_t staging;
      int64_t path;
    };
    const bool may_be_sparse =
        input.tags >= simd::kFewestSparseVectors * input.kernels<Real>().lanes;
    Parts parts[kMaxGroup];
    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group[c];
      const int64_t staged_rows = input.in_place<Real>(sequence) ? 0 : sequence.length;
      const int64_t path_length = sequence.holes ? sequence.length : 0;
      parts[c].history = scratch_.reserve<Real>(history_rows(c), width);
      parts[c].spare = may_be_sparse ? scratch_.reserve<Real>(2, width) : 0;
      parts[c].staging = scratch_.reserve<Real>(staged_rows, input.tags);
      parts[c].path = scratch_.reserve<int64_t>(path_length, 1);
    }
    scratch_.allocate();
    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group[c];
      Chain<Real>& chain = chains_[c];
      chain.emission = input.rows(sequence, scratch_.part<Real>(parts[c].staging));
      chain.steps = sequence.length;
      chain.history = scratch_.part<Real>(parts[c].history);
      chain.spare = scratch_.part<Real>(parts[c].spare);
      chain.marginals = nullptr;
      chain.path = sequence.holes ? scratch_.part<int64_t>(parts[c].path) : nullptr;
      chain.score = 0;
      chain.error = 0;
    }
  }

  Chain<Real>* data() { return chains_; }
  Chain<Real>& operator[](int index) { return chains_[index]; }

 private:
  Scratch scratch_;
  Chain<Real> chains_[kMaxGroup];
};

// A best total as it is reported. Adding 0 turns -0 into 0; which of them came out would depend on
// the order of the maxima.
template <class Real>
Real reported(Real score) {
  return score + Real{0};
}

}  // namespace ortops::crf

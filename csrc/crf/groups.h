// Splits a batch into groups of sequences that are decoded side by side, and runs them on the host's threads.
#pragma once

#include <atomic>
#include <limits>

#include "core/buffer.h"
#include "crf/input.h"

namespace ortops {

// Neighbours in the longest-first order.
struct Group {
  const Sequence* first;
  int count;
  bool in_lanes = false;

  const Sequence* begin() const { return first; }
  const Sequence* end() const { return first + count; }
  int64_t steps() const {
    int64_t total = 0;
    for (const Sequence& sequence : *this) total += sequence.length;
    return total;
  }
};

// How many sequences share each pass over the transition. More save on loads where it outgrows the caches;
// fewer make more tasks for the threads.
inline int group_size(const CrfInput& input, int64_t sequences) {
  return input.tags < 128 || sequences < 32 ? 4 : sequences < 64 ? 8 : 16;
}

inline std::vector<Group> split_evenly(const std::vector<Sequence>& sorted, int size) {
  std::vector<Group> groups;
  for (size_t at = 0; at < sorted.size(); at += static_cast<size_t>(size)) {
    groups.push_back({&sorted[at], static_cast<int>(std::min(static_cast<size_t>(size), sorted.size() - at))});
  }
  return groups;
}

// A group's chains, with their emissions and their scratch memory.
template <class Real>
class Chains {
 public:
  // history_rows(index) says how many rows of `width` values a chain's history needs.
  template <class HistoryRows>
  Chains(const CrfInput& input, const Group& group, int64_t width, HistoryRows history_rows) {
    int64_t history[simd::kMaxGroup], staging[simd::kMaxGroup], path[simd::kMaxGroup];
    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group.first[c];
      history[c] = scratch_.reserve<Real>(history_rows(c), width);
      staging[c] = scratch_.reserve<Real>(input.in_place<Real>(sequence) ? 0 : sequence.length, input.tags);
      path[c] = scratch_.reserve<int64_t>(sequence.holes ? sequence.length : 0, 1);
    }
    scratch_.allocate();
    for (int c = 0; c < group.count; ++c) {
      const Sequence& sequence = group.first[c];
      chains_[c] = {input.rows(sequence, scratch_.part<Real>(staging[c])),
                    sequence.length,
                    scratch_.part<Real>(history[c]),
                    sequence.holes ? scratch_.part<int64_t>(path[c]) : nullptr,
                    0,
                    0};
    }
  }

  simd::Chain<Real>* data() { return chains_; }
  simd::Chain<Real>& operator[](int index) { return chains_[index]; }

 private:
  Scratch scratch_;
  simd::Chain<Real> chains_[simd::kMaxGroup];
};

// Runs solve(group), which returns false if it met NaN or +inf, and then reports the first sequence at fault.
// `cost` is the work of one step, relative to Viterbi's.
template <class Solve>
void solve_groups(Call& call, const CrfInput& input, const std::vector<Group>& groups, double cost, Solve solve) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  double steps = 0;
  for (const Group& group : groups) steps += static_cast<double>(group.steps());
  const double step_nanoseconds = 3 + static_cast<double>(input.tags * input.tags) / 40;

  std::atomic<bool> failed{false};
  call.run_tasks(static_cast<int64_t>(groups.size()), steps * step_nanoseconds * cost, [&](int64_t task) {
    if (!solve(groups[static_cast<size_t>(task)])) failed = true;
  });
  if (!failed) return;

  int64_t culprit = kNone;
  for (const Group& group : groups) {
    for (const Sequence& sequence : group) {
      if (sequence.index < culprit && !solve(Group{&sequence, 1})) culprit = sequence.index;
    }
  }
  input.refuse(culprit);
}

// Sets `width` outputs for each row that is in no sequence. Rows that are in one may be set too.
template <class T>
void fill_padding(const Sequences& sequences, const std::vector<Sequence>& kept, T* output, int64_t width, T value) {
  if (sequences.packed() || sequences.rows() == 0) return;
  const int64_t steps = sequences.rows() / sequences.count();
  const auto fill = [&](int64_t from, int64_t to) { std::fill(output + from * width, output + to * width, value); };
  // Empty sequences are not in the list, and seldom occur.
  if (static_cast<int64_t>(kept.size()) < sequences.count()) return fill(0, sequences.rows());
  for (const Sequence& sequence : kept) {
    const int64_t origin = sequence.index * steps;
    fill(origin, sequence.first_row);
    fill(sequence.first_row + (sequence.holes ? 0 : sequence.length), origin + steps);
  }
}

// A best total as it is reported. Adding 0 turns -0 into 0, which would depend on the order of the maxima.
template <class Real>
Real reported(Real score) {
  return score + Real{0};
}

}  // namespace ortops

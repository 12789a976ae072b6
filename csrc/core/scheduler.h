// Splits a batch into groups of sequences that a kernel works on side by side, and runs them on
// the host's threads. The longest go first, so that the threads finish together and the sequences
// of a group are of about one length.
#pragma once

#include <algorithm>

#include "core/call.h"
#include "core/sequences.h"

namespace ortops {

// The sequences that are not empty, longest first.
std::vector<Sequence> longest_first(const Sequences& sequences);

// Neighbours in the longest-first order.
struct Group {
  const Sequence* first;
  int count;
  int method = 0;  // For a kernel that has several, the one that it chose for this group.

  const Sequence* begin() const { return first; }
  const Sequence* end() const { return first + count; }
  const Sequence& operator[](int index) const { return first[index]; }
  int64_t longest() const { return first->length; }
  int64_t total_steps() const;
};

// Groups of `size` sequences, and a last one of those that remain. They point into `sorted`.
std::vector<Group> split_evenly(const std::vector<Sequence>& sorted, int size);

// Runs solve(group) for each group. `step_nanoseconds` is the rough cost of one sequence's step.
//
// If solve returns false, for a group that it cannot solve, it gets the sequences one at a time,
// with method 0. The result is then the lowest index of one that fails, whatever the grouping and
// the number of threads. It is nothing if all went well.
std::optional<int64_t> run_groups(Call& call, const std::vector<Group>& groups,
                                  double step_nanoseconds, FunctionRef<bool(const Group&)> solve);

// Sets `width` outputs for each row that is in no sequence. Rows that are in one may be set too.
template <class T>
void fill_padding(const Sequences& sequences, const std::vector<Sequence>& sorted, T* output,
                  int64_t width, T value) {
  if (sequences.packed() || sequences.rows() == 0) return;
  const auto fill_rows = [&](int64_t begin, int64_t end) {
    std::fill(output + begin * width, output + end * width, value);
  };
  // Empty sequences are not in the list, and seldom occur.
  if (length_of(sorted) < sequences.count()) {
    fill_rows(0, sequences.rows());
    return;
  }
  const int64_t steps = sequences.rows() / sequences.count();
  for (const Sequence& sequence : sorted) {
    const int64_t origin = sequence.index * steps;
    if (sequence.holes) {
      fill_rows(origin, origin + steps);
    } else {
      fill_rows(origin, sequence.first_row);
      fill_rows(sequence.first_row + sequence.length, origin + steps);
    }
  }
}

}  // namespace ortops

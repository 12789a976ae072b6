#include "core/scheduler.h"

#include <atomic>

namespace ortops {

std::vector<Sequence> longest_first(const Sequences& sequences) {
  std::vector<Sequence> found;
  if (sequences.rows() == 0) return found;
  found.reserve(static_cast<size_t>(std::min(sequences.count(), sequences.rows())));
  for (int64_t index = 0; index < sequences.count(); ++index) {
    const Sequence sequence = sequences[index];
    if (sequence.length > 0) found.push_back(sequence);
  }
  const auto longer = [](const Sequence& a, const Sequence& b) { return a.length > b.length; };
  if (!std::is_sorted(found.begin(), found.end(), longer)) {
    std::sort(found.begin(), found.end(), longer);
  }
  return found;
}

int64_t Group::total_steps() const {
  int64_t total = 0;
  for (const Sequence& sequence : *this) total += sequence.length;
  return total;
}

std::vector<Group> split_evenly(const std::vector<Sequence>& sorted, int size) {
  std::vector<Group> groups;
  for (int64_t first = 0; first < length_of(sorted); first += size) {
    const int64_t count = std::min<int64_t>(size, length_of(sorted) - first);
    groups.push_back({sorted.data() + first, static_cast<int>(count)});
  }
  return groups;
}

std::optional<int64_t> run_groups(Call& call, const std::vector<Group>& groups,
                                  double step_nanoseconds, FunctionRef<bool(const Group&)> solve) {
  double steps = 0;
  for (const Group& group : groups) steps += static_cast<double>(group.total_steps());

  std::atomic<bool> failed{false};
  call.run_tasks(length_of(groups), steps * step_nanoseconds, [&](int64_t task) {
    if (!solve(groups[task])) failed = true;
  });
  if (!failed) return std::nullopt;

  int64_t culprit = INT64_MAX;
  for (const Group& group : groups) {
    for (const Sequence& sequence : group) {
      if (sequence.index > culprit) continue;
      if (!solve(Group{&sequence, 1})) culprit = sequence.index;
    }
  }
  return culprit;
}

}  // namespace ortops

#pragma once

#include <algorithm>

#include "core/call.h"

namespace ortops::ragged {

// Calls copy(begin, end) over ranges of `count` items that together move `bytes`.
template <class Copy>
void copy_in_ranges(Call& call, int64_t count, int64_t bytes, Copy copy) {
  constexpr int64_t kBytesPerTask = int64_t{1} << 19;
  constexpr double kBytesPerNanosecond = 25;
  if (bytes == 0) return;
  const int64_t most_tasks = std::min(count, bytes / kBytesPerTask + 1);
  const int64_t items_per_task = divide_up(count, most_tasks);
  const double nanoseconds = static_cast<double>(bytes) / kBytesPerNanosecond;
  call.run_tasks(divide_up(count, items_per_task), nanoseconds, [&](int64_t task) {
    const int64_t begin = task * items_per_task;
    copy(begin, std::min(count, begin + items_per_task));
  });
}

}  // namespace ortops::ragged

#pragma once

#include <algorithm>

#include "core/op.h"

namespace ortops {

// Calls copy(first, last) over ranges of `count` items that together move `bytes`.
template <class Copy>
void copy_in_ranges(Call& call, int64_t count, int64_t bytes, Copy copy) {
  constexpr int64_t kBytesPerTask = int64_t{1} << 19;
  constexpr double kBytesPerNanosecond = 25;
  if (bytes == 0) return;
  const int64_t tasks = std::min(count, bytes / kBytesPerTask + 1);
  const int64_t items = (count + tasks - 1) / tasks;
  call.run_tasks((count + items - 1) / items, static_cast<double>(bytes) / kBytesPerNanosecond,
                 [&](int64_t task) { copy(task * items, std::min(count, (task + 1) * items)); });
}

}  // namespace ortops

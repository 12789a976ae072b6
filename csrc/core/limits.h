// Far above real use. They stop a small request from asking for unbounded work.
// The Python declarations in ortops/_ops hold the same numbers.
#pragma once

#include <cstdint>

namespace ortops {

constexpr int64_t kMaxTags = 16384;
constexpr int64_t kMaxSequences = int64_t{1} << 24;
constexpr int64_t kMaxPaddedLength = int64_t{1} << 24;
constexpr int64_t kMaxPaths = 1024;
constexpr int64_t kMaxLodLevels = 64;

}  // namespace ortops

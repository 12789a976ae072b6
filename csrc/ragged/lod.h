#pragma once

#include "core/op.h"

namespace ortops {

// A run of absolute row offsets inside a `lod` tensor.
struct Level {
  const int64_t* begin;
  const int64_t* end;
  int64_t size() const { return end - begin; }
};

// Checks inputs 0 and 1, `lod` and `splits`, and returns their levels.
std::vector<Level> read_lod(const Call& call);
// Writes outputs 0 and 1, with `base` taken off every offset.
void write_lod(Call& call, const std::vector<Level>& levels, int64_t base);

}  // namespace ortops

// Levels of detail: nested sequences, as Paddle describes them.
//
// `lod` holds every level's row offsets end to end, coarsest first, and `splits` says where each
// level starts. A level never falls, spans the same rows as the one above it, and has every offset
// of that one.
#pragma once

#include "core/op.h"

namespace ortops::ragged {

// A run of absolute row offsets inside a `lod` tensor.
struct Level {
  const int64_t* begin;
  const int64_t* end;

  int64_t size() const { return end - begin; }
  int64_t front() const { return *begin; }
  int64_t back() const { return *(end - 1); }
};

// The first two inputs and outputs of an op on a LoD.
enum LodInput { kLod, kSplits, kLodInputCount };
enum LodOutput { kSlicedLod, kSlicedSplits, kLodOutputCount };

// Declares those, and the sizes L (levels) and B (sequences in the coarsest).
void declare_lod(Op& op);
// Checks those inputs, and returns their levels.
std::vector<Level> read_lod(const Call& call);
// Writes those outputs, with `base` taken off every offset.
void write_lod(Call& call, const std::vector<Level>& levels, int64_t base);

}  // namespace ortops::ragged

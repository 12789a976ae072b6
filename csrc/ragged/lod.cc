#include "ragged/lod.h"

#include <algorithm>

#include "core/limits.h"

namespace ortops {
namespace {

std::vector<Level> split_levels(const Tensor& lod, const Tensor& splits) {
  lod.require_rank(1);
  splits.require_rank(1);
  const int64_t depth = splits.shape[0] - 1;
  if (depth < 1 || depth > kMaxLodLevels) splits.fail_shape("describe 1 to ", kMaxLodLevels, " levels");
  const int64_t* starts = splits.as<int64_t>();
  if (starts[0] != 0) fail("splits[0] is ", starts[0], ", but must be 0");
  for (int64_t index = 1; index <= depth; ++index) {
    if (starts[index] <= starts[index - 1]) {
      fail("splits[", index, "] is ", starts[index], ", but must exceed ", starts[index - 1]);
    }
  }
  if (starts[depth] != lod.shape[0]) {
    fail("splits[", depth, "] is ", starts[depth], ", but lod has ", lod.shape[0], " entries");
  }
  std::vector<Level> levels;
  for (int64_t index = 0; index < depth; ++index) {
    levels.push_back({lod.as<int64_t>() + starts[index], lod.as<int64_t>() + starts[index + 1]});
  }
  return levels;
}

}  // namespace

std::vector<Level> read_lod(const Call& call) {
  const std::vector<Level> levels = split_levels(call.input(0), call.input(1));
  const auto refuse = [&](const int64_t* entry, const auto&... expected) {
    fail("lod[", entry - levels[0].begin, "] is ", *entry, ", but must ", expected...);
  };
  for (const Level& level : levels) {
    if (*level.begin < 0) refuse(level.begin, "not be negative");
    const int64_t* fall = std::is_sorted_until(level.begin, level.end);
    if (fall != level.end) refuse(fall, "not fall below ", fall[-1]);
  }
  for (size_t index = 1; index < levels.size(); ++index) {
    const Level &coarse = levels[index - 1], &fine = levels[index];
    const int64_t* match = fine.begin;
    for (const int64_t* entry = coarse.begin; entry != coarse.end; ++entry) {
      while (match != fine.end && *match < *entry) ++match;
      if (match == fine.end || *match != *entry) refuse(entry, "also occur in level ", static_cast<int64_t>(index));
    }
    if (*fine.begin != *coarse.begin) refuse(fine.begin, "be ", *coarse.begin, ", where the level above starts");
    if (fine.end[-1] != coarse.end[-1]) refuse(fine.end - 1, "be ", coarse.end[-1], ", where the level above ends");
  }
  return levels;
}

void write_lod(Call& call, const std::vector<Level>& levels, int64_t base) {
  int64_t* splits = call.output<int64_t>(1, {static_cast<int64_t>(levels.size()) + 1});
  splits[0] = 0;
  for (size_t index = 0; index < levels.size(); ++index) splits[index + 1] = splits[index] + levels[index].size();
  int64_t* lod = call.output<int64_t>(0, {splits[levels.size()]});
  for (const Level& level : levels) {
    lod = std::transform(level.begin, level.end, lod, [base](int64_t offset) { return offset - base; });
  }
}

}  // namespace ortops

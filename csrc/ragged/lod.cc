#include "ragged/lod.h"

#include <algorithm>

#include "core/limits.h"

namespace ortops::ragged {
namespace {

std::vector<Level> split_levels(const Tensor& lod, const Tensor& splits) {
  lod.require_rank(1);
  splits.require_rank(1);
  const int64_t depth = splits.shape[0] - 1;
  if (depth < 1 || depth > kMaxLodLevels) {
    splits.fail_shape("describe 1 to ", kMaxLodLevels, " levels");
  }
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

template <class... Parts>
[[noreturn]] void refuse(const Tensor& lod, const int64_t* entry, const Parts&... expected) {
  fail("lod[", entry - lod.as<int64_t>(), "] is ", *entry, ", but must ", expected...);
}

void check_order(const Tensor& lod, const Level& level) {
  if (level.front() < 0) refuse(lod, level.begin, "not be negative");
  const int64_t* fall = std::is_sorted_until(level.begin, level.end);
  if (fall != level.end) refuse(lod, fall, "not fall below ", *(fall - 1));
}

void check_nesting(const Tensor& lod, const Level& coarse, const Level& fine, int64_t fine_index) {
  const int64_t* match = fine.begin;
  for (const int64_t* entry = coarse.begin; entry != coarse.end; ++entry) {
    while (match != fine.end && *match < *entry) ++match;
    const bool found = match != fine.end && *match == *entry;
    if (!found) refuse(lod, entry, "also occur in level ", fine_index);
  }
  if (fine.front() != coarse.front()) {
    refuse(lod, fine.begin, "be ", coarse.front(), ", where the level above starts");
  }
  if (fine.back() != coarse.back()) {
    refuse(lod, fine.end - 1, "be ", coarse.back(), ", where the level above ends");
  }
}

}  // namespace

void declare_lod(Op& op) {
  op.size("L", "1..3");
  op.size("B", "0..4");
  op.input("lod", DType::Int64).holding(Content::Lod);
  op.input("splits", DType::Int64).holding(Content::LodSplits);
  op.output("sliced_lod", DType::Int64);
  op.output("sliced_splits", DType::Int64);
}

std::vector<Level> read_lod(const Call& call) {
  const Tensor& lod = call.input(kLod);
  std::vector<Level> levels = split_levels(lod, call.input(kSplits));
  for (const Level& level : levels) check_order(lod, level);
  for (int64_t index = 1; index < length_of(levels); ++index) {
    check_nesting(lod, levels[index - 1], levels[index], index);
  }
  return levels;
}

void write_lod(Call& call, const std::vector<Level>& levels, int64_t base) {
  const int64_t depth = length_of(levels);
  int64_t* splits = call.output<int64_t>(kSlicedSplits, {depth + 1});
  splits[0] = 0;
  for (int64_t index = 0; index < depth; ++index) {
    splits[index + 1] = splits[index] + levels[index].size();
  }
  int64_t* lod = call.output<int64_t>(kSlicedLod, {splits[depth]});
  const auto rebase = [base](int64_t offset) { return offset - base; };
  for (int64_t index = 0; index < depth; ++index) {
    std::transform(levels[index].begin, levels[index].end, lod + splits[index], rebase);
  }
}

}  // namespace ortops::ragged

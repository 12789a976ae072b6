// SliceLodElements: lod, splits, begin, end -> lod, splits, rows of sequences [begin, end) of one level.
#include <algorithm>

#include "ragged/lod.h"
#include "ops/ops.h"

namespace ortops {
namespace {

int64_t read_scalar(const Tensor& tensor) {
  tensor.require_rank(0);
  return *tensor.as<int64_t>();
}

void slice(Call& call, int64_t level, bool tensor_shared) {
  const int64_t begin = read_scalar(call.input(2)), end = read_scalar(call.input(3));
  std::vector<Level> levels = read_lod(call);
  const auto depth = static_cast<int64_t>(levels.size());
  if (level >= depth) fail("level is ", level, ", but lod has ", depth, " levels");
  levels.erase(levels.begin(), levels.begin() + level);

  const Level cut = levels[0];
  const int64_t count = cut.size() - 1;
  if (begin < 0) fail("begin is ", begin, ", but must not be negative");
  if (end < begin) fail("end is ", end, ", but must not fall below begin, which is ", begin);
  if (end > count) fail("end is ", end, ", but level ", level, " has ", count, " sequences");

  for (Level& finer : levels) {
    const auto locate = [&](int64_t boundary) {
      return boundary == count ? finer.end - 1 : std::lower_bound(finer.begin, finer.end, cut.begin[boundary]);
    };
    finer = {locate(begin), locate(end) + 1};
  }
  levels[0] = {cut.begin + begin, cut.begin + end + 1};
  write_lod(call, levels, tensor_shared ? 0 : cut.begin[begin]);

  int64_t* rows = call.output<int64_t>(2, {2});
  rows[0] = cut.begin[begin];
  rows[1] = cut.begin[end];
}

Kernel create(const Node& node) {
  const int64_t level = node.integer("level").value_or(0), shared = node.integer("tensor_shared").value_or(0);
  if (level < 0) fail("level is ", level, ", but must not be negative");
  if (shared != 0 && shared != 1) fail("tensor_shared is ", shared, ", but must be 0 or 1");
  return [=](Call& call) { slice(call, level, shared == 1); };
}

}  // namespace

void add_slice_lod_elements(std::vector<Op>& ops) {
  constexpr DType type = DType::Int64;
  ops.push_back({"SliceLodElements",
                 {{"lod", type}, {"splits", type}, {"begin", type}, {"end", type}},
                 {{"lod", type}, {"splits", type}, {"rows", type}},
                 create});
}

}  // namespace ortops

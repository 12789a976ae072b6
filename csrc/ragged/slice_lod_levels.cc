// SliceLodLevels: lod, splits -> lod, splits of levels [level_begin, level_end).
#include "ragged/lod.h"
#include "ops/ops.h"

namespace ortops {
namespace {

Kernel create(const Node& node) {
  const int64_t begin = node.required_integer("level_begin"), end = node.required_integer("level_end");
  if (begin < 0) fail("level_begin is ", begin, ", but must not be negative");
  if (end <= begin) fail("level_end is ", end, ", but must exceed level_begin, which is ", begin);
  return [=](Call& call) {
    const std::vector<Level> levels = read_lod(call);
    const auto depth = static_cast<int64_t>(levels.size());
    if (end > depth) fail("level_end is ", end, ", but lod has ", depth, " levels");
    write_lod(call, {levels.begin() + begin, levels.begin() + end}, 0);
  };
}

}  // namespace

void add_slice_lod_levels(std::vector<Op>& ops) {
  const std::vector<Port> lod = {{"lod", DType::Int64}, {"splits", DType::Int64}};
  ops.push_back({"SliceLodLevels", lod, lod, create});
}

}  // namespace ortops

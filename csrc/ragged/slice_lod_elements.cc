// SliceLodElements: lod, splits, begin, end -> sliced_lod, sliced_splits, rows.
//
// Keeps sequences [begin, end) of one level, and of each finer level the part that covers the same
// rows. So the result is a valid LoD again. lod.h has the layout.
#include <algorithm>

#include "ragged/lod.h"

namespace ortops::ragged {
namespace {

enum Input { kBegin = kLodInputCount, kEnd };
enum Output { kRows = kLodOutputCount };

int64_t read_scalar(const Tensor& tensor) {
  tensor.require_rank(0);
  return *tensor.as<int64_t>();
}

// The entry of `finer` that matches entry `index` of `coarse`. Where empty sequences repeat an
// offset, they go with what follows them, or at the very end with what precedes them.
const int64_t* matching_entry(const Level& coarse, int64_t index, const Level& finer) {
  if (index == coarse.size() - 1) return finer.end - 1;
  return std::lower_bound(finer.begin, finer.end, coarse.begin[index]);
}

class SliceLodElements final : public Kernel {
 public:
  explicit SliceLodElements(const Node& node) : level_(node.integer("level")) {
    if (level_ < 0) fail("level is ", level_, ", but must not be negative");
    const int64_t shared = node.integer("tensor_shared");
    if (shared != 0 && shared != 1) fail("tensor_shared is ", shared, ", but must be 0 or 1");
    keeps_offsets_ = shared == 1;
  }

  void run(Call& call) const override {
    const int64_t begin = read_scalar(call.input(kBegin));
    const int64_t end = read_scalar(call.input(kEnd));
    const std::vector<Level> levels = read_lod(call);
    const int64_t depth = length_of(levels);
    if (level_ >= depth) fail("level is ", level_, ", but lod has ", depth, " levels");

    const Level& cut = levels[level_];
    const int64_t count = cut.size() - 1;
    if (begin < 0) fail("begin is ", begin, ", but must not be negative");
    if (end < begin) fail("end is ", end, ", but must not fall below begin, which is ", begin);
    if (end > count) fail("end is ", end, ", but level ", level_, " has ", count, " sequences");

    std::vector<Level> sliced;
    sliced.reserve(levels.size());
    sliced.push_back({cut.begin + begin, cut.begin + end + 1});
    for (int64_t finer = level_ + 1; finer < depth; ++finer) {
      const int64_t* first = matching_entry(cut, begin, levels[finer]);
      const int64_t* last = matching_entry(cut, end, levels[finer]);
      sliced.push_back({first, last + 1});
    }
    const int64_t base = keeps_offsets_ ? 0 : cut.begin[begin];
    write_lod(call, sliced, base);

    int64_t* rows = call.output<int64_t>(kRows, {2});
    rows[0] = cut.begin[begin];
    rows[1] = cut.begin[end];
  }

 private:
  int64_t level_;
  bool keeps_offsets_;
};

}  // namespace

void add_slice_lod_elements(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("SliceLodElements", /*since_version=*/1, make_kernel<SliceLodElements>);
  declare_lod(op);
  op.input("begin", DType::Int64, "").within("0..B");
  op.input("end", DType::Int64, "").within("begin..B");
  op.output("rows", DType::Int64);
  op.attribute("level", AttributeValue::of_int(0)).within("0..L-1");
  op.attribute("tensor_shared", AttributeValue::of_int(0)).within("0..1");
}

}  // namespace ortops::ragged

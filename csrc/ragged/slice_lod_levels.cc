// SliceLodLevels: lod, splits -> sliced_lod, sliced_splits.
//
// Keeps levels [level_begin, level_end), with their offsets unchanged. lod.h has the layout.
#include "ragged/lod.h"

namespace ortops::ragged {
namespace {

class SliceLodLevels final : public Kernel {
 public:
  explicit SliceLodLevels(const Node& node)
      : begin_(node.integer("level_begin")), end_(node.integer("level_end")) {
    if (begin_ < 0) fail("level_begin is ", begin_, ", but must not be negative");
    if (end_ <= begin_) {
      fail("level_end is ", end_, ", but must exceed level_begin, which is ", begin_);
    }
  }

  void run(Call& call) const override {
    const std::vector<Level> levels = read_lod(call);
    const int64_t depth = length_of(levels);
    if (end_ > depth) fail("level_end is ", end_, ", but lod has ", depth, " levels");
    const std::vector<Level> kept(levels.begin() + begin_, levels.begin() + end_);
    write_lod(call, kept, /*base=*/0);
  }

 private:
  int64_t begin_;
  int64_t end_;
};

}  // namespace

void add_slice_lod_levels(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("SliceLodLevels", /*since_version=*/1, make_kernel<SliceLodLevels>);
  declare_lod(op);
  op.required_attribute("level_begin", AttributeType::Int).within("0..L-1");
  op.required_attribute("level_end", AttributeType::Int).within("level_begin+1..L");
}

}  // namespace ortops::ragged

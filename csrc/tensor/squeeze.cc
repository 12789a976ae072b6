// Squeeze: x -> y without the dimensions in `axis`, or without every dimension of size 1.
//
// Only the shape changes: y has the bytes of x.
#include "core/op.h"

namespace ortops::tensor {
namespace {

enum Input { kX };
enum Output { kY };

class Squeeze final : public Kernel {
 public:
  explicit Squeeze(const Node& node) : axes_(node.integers("axis")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(kX);
    const std::vector<bool> droppable = droppable_dimensions(x);
    Shape shape;
    for (int64_t dimension = 0; dimension < x.rank(); ++dimension) {
      const bool is_dropped = droppable[dimension] && x.shape[dimension] == 1;
      if (!is_dropped) shape.push_back(x.shape[dimension]);
    }
    copy_bytes(call.output<char>(kY, shape), x.data, byte_count(shape, x.type));
  }

 private:
  // Those that `axis` names, which must have size 1; or all, if it is empty.
  std::vector<bool> droppable_dimensions(const Tensor& x) const {
    std::vector<bool> droppable(x.shape.size(), axes_.empty());
    for (int64_t index = 0; index < length_of(axes_); ++index) {
      const int64_t axis = axes_[index];
      if (axis < -x.rank() || axis >= x.rank()) {
        fail("axis[", index, "] is ", axis, ", but x has rank ", x.rank());
      }
      const int64_t dimension = axis < 0 ? axis + x.rank() : axis;
      if (x.shape[dimension] != 1) {
        fail("axis[", index, "] is ", axis, ", but that dimension of x has size ",
             x.shape[dimension], ", not 1");
      }
      droppable[dimension] = true;
    }
    return droppable;
  }

  std::vector<int64_t> axes_;
};

}  // namespace

void add_squeeze(std::vector<Op>& ops) {
  for (DType type : kAnyType) {
    Op& op = ops.emplace_back("Squeeze", /*since_version=*/1, make_kernel<Squeeze>);
    op.size("W", "0..4");
    op.input("x", type, "1,W,1");
    op.output("y", type);
    op.attribute("axis", AttributeValue::of_ints({})).within("-3|-1|0|2").of_length("0..2");
  }
}

}  // namespace ortops::tensor

// Squeeze: x -> y without the dimensions in `axis`, or without every dimension of size 1.
#include "ops/ops.h"

namespace ortops {
namespace {

void squeeze(Call& call, const std::vector<int64_t>& axes) {
  const Tensor& x = call.input(0);
  std::vector<bool> droppable(x.shape.size(), axes.empty());
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t axis = axes[index];
    const auto refuse = [&](const auto&... reason) {
      fail("axis[", static_cast<int64_t>(index), "] is ", axis, ", but ", reason...);
    };
    if (axis < -x.rank() || axis >= x.rank()) refuse("x has rank ", x.rank());
    const auto dimension = static_cast<size_t>(axis < 0 ? axis + x.rank() : axis);
    if (x.shape[dimension] != 1) refuse("that dimension of x has size ", x.shape[dimension], ", not 1");
    droppable[dimension] = true;
  }
  Shape shape;
  for (size_t dimension = 0; dimension < x.shape.size(); ++dimension) {
    if (!droppable[dimension] || x.shape[dimension] != 1) shape.push_back(x.shape[dimension]);
  }
  copy_bytes(call.output<char>(0, shape), x.data, bytes_from(shape, 0, x.type));
}

Kernel create(const Node& node) {
  return [axes = node.integers("axis")](Call& call) { squeeze(call, axes); };
}

}  // namespace

void add_squeeze(std::vector<Op>& ops) {
  for (DType type : kAnyType) ops.push_back({"Squeeze", {{"x", type}}, {{"y", type}}, create});
}

}  // namespace ortops

#include "adapters/ort_kernel.h"

#include "adapters/ort_attributes.h"
#include "adapters/ort_status.h"

namespace ortops::ort {
namespace {

Shape shape_of(const Api& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  check(api, api.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  if (rank > 0) check(api, api.GetDimensions(info, shape.data(), rank));
  return shape;
}

class OrtNode final : public Node {
 public:
  OrtNode(const Api& api, const Op& op, const OrtKernelInfo* info)
      : Node(op), api_(api), info_(info) {}

  bool is_constant(size_t input) const override { return constant(input) != nullptr; }

  // Null unless the input is a constant.
  const OrtValue* constant(size_t input) const {
    // ONNX Runtime does not check the index, and a node may leave out its last inputs.
    size_t count = 0;
    check(api_, api_.KernelInfo_GetInputCount(info_, &count));
    if (input >= count) return nullptr;

    int found = 0;
    const OrtValue* value = nullptr;
    OrtStatus* status = api_.KernelInfoGetConstantInput_tensor(info_, input, &found, &value);
    if (!succeeded(api_, status)) return nullptr;
    return found ? value : nullptr;
  }

 private:
  std::optional<AttributeValue> find(const Attribute& attribute) const override {
    return find_attribute(api_, info_, attribute);
  }

  const Api& api_;
  const OrtKernelInfo* info_;
};

class OrtCall final : public Call {
 public:
  OrtCall(const Api& api, const Op& op, const std::vector<std::optional<Shape>>& known_shapes,
          OrtKernelContext* context)
      : Call(op), api_(api), context_(context) {
    size_t count = 0;
    check(api_, api_.KernelContext_GetInputCount(context_, &count));
    for (size_t index = 0; index < op.inputs.size(); ++index) {
      const Port& port = op.inputs[index];
      const OrtValue* value = nullptr;
      if (index < count) check(api_, api_.KernelContext_GetInput(context_, index, &value));
      if (value) {
        const std::optional<Shape>& known = known_shapes[index];
        Shape shape = known ? *known : shape_of(api_, value);
        set_input(index, std::move(shape), data_of(value));
      } else if (!port.is_optional) {
        fail("input ", port.name, " is required");
      }
    }
  }

 private:
  void* data_of(const OrtValue* value) const {
    void* data = nullptr;
    check(api_, api_.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
    return data;
  }

  void* allocate(size_t index, const Shape& shape) override {
    const Port& port = op_.outputs[index];
    size_t count = 0;
    check(api_, api_.KernelContext_GetOutputCount(context_, &count));
    OrtValue* value = nullptr;
    if (index < count) {
      OrtStatus* status =
          api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value);
      if (status) {
        const std::string context = "cannot get memory for " + text(port.name) + text(shape) + ": ";
        check(api_, status, context.c_str());
      }
    }
    if (value) return data_of(value);
    if (!port.is_optional) fail("output ", port.name, " is required");
    return nullptr;
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    check(api_, api_.KernelContext_ParallelFor(context_, task, count, /*num_batch=*/0, state));
  }

  const Api& api_;
  OrtKernelContext* context_;
};

}  // namespace

SessionKernel::SessionKernel(const Api& api, const Op& op, const OrtKernelInfo* info)
    : api_(api), op_(op), known_shapes_(op.inputs.size()) {
  OrtNode node(api, op, info);
  kernel_ = node.create_kernel();
  for (size_t index = 0; index < op.inputs.size(); ++index) {
    if (const OrtValue* value = node.constant(index)) known_shapes_[index] = shape_of(api, value);
  }
}

OrtStatus* SessionKernel::compute(OrtKernelContext* context) const noexcept {
  return as_status(api_, op_.name, [&] {
    OrtCall call(api_, op_, known_shapes_, context);
    kernel_->run(call);
  });
}

}  // namespace ortops::ort

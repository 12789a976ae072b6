#include "adapters/c_api.h"

#include <cstdio>

#include "adapters/signatures.h"
#include "core/op.h"
#include "simd/dispatch.h"

namespace ortops {
namespace {

AttributeValue value_from(const OrtopsAttribute& given) {
  const auto* integers = static_cast<const int64_t*>(given.values);
  const auto* floats = static_cast<const float*>(given.values);
  const auto* bytes = static_cast<const char*>(given.values);
  switch (static_cast<AttributeType>(given.type)) {
    case AttributeType::Int:
      if (given.count != 1) break;
      return AttributeValue::of_int(*integers);
    case AttributeType::Float:
      if (given.count != 1) break;
      return AttributeValue::of_float(*floats);
    case AttributeType::String:
      return AttributeValue::of_string(std::string(bytes, bytes + given.count));
    case AttributeType::Ints:
      return AttributeValue::of_ints(std::vector<int64_t>(integers, integers + given.count));
    case AttributeType::Floats:
      return AttributeValue::of_floats(std::vector<float>(floats, floats + given.count));
    default:
      break;
  }
  return AttributeValue{AttributeType::Other};
}

class PlainNode final : public Node {
 public:
  PlainNode(const Op& op, const OrtopsAttribute* attributes, size_t count)
      : Node(op), attributes_(attributes), count_(count) {}

  bool is_constant(size_t) const override { return false; }

 private:
  std::optional<AttributeValue> find(const Attribute& attribute) const override {
    for (size_t index = 0; index < count_; ++index) {
      const OrtopsAttribute& given = attributes_[index];
      if (std::string_view(given.name) == attribute.name) return value_from(given);
    }
    return std::nullopt;
  }

  const OrtopsAttribute* attributes_;
  size_t count_;
};

class PlainCall final : public Call {
 public:
  PlainCall(const Op& op, const OrtopsInput* inputs, size_t count, OrtopsAllocate allocator)
      : Call(op), allocator_(allocator) {
    for (size_t index = 0; index < count; ++index) {
      const OrtopsInput& given = inputs[index];
      if (given.type == 0) continue;
      set_input(index, Shape(given.shape, given.shape + given.rank), given.data);
    }
  }

 private:
  void* allocate(size_t index, const Shape& shape) override {
    const Port& port = op_.outputs[index];
    void* data = nullptr;
    allocator_(index, static_cast<int32_t>(port.type), shape.data(), shape.size(), &data);
    if (!data) fail("cannot get memory for ", port.name, shape);
    return data;
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    for (size_t index = 0; index < count; ++index) task(state, index);
  }

  OrtopsAllocate allocator_;
};

bool takes(const Op& op, const OrtopsInput* inputs, size_t count) {
  if (count > op.inputs.size()) return false;
  for (size_t index = 0; index < op.inputs.size(); ++index) {
    const Port& port = op.inputs[index];
    const bool is_given = index < count && inputs[index].type != 0;
    if (!is_given && !port.is_optional) return false;
    if (is_given && inputs[index].type != static_cast<int32_t>(port.type)) return false;
  }
  return true;
}

const Op& find_overload(std::string_view name, const OrtopsInput* inputs, size_t count) {
  for (const Op& op : all_ops()) {
    if (name == op.name && takes(op, inputs, count)) return op;
  }
  fail("no kernel takes these input types");
}

}  // namespace
}  // namespace ortops

int OrtopsRun(const char* op_name, const OrtopsInput* inputs, size_t input_count,
              const OrtopsAttribute* attributes, size_t attribute_count, OrtopsAllocate allocate,
              char* message, size_t message_size) {
  using namespace ortops;
  try {
    try {
      const Op& op = find_overload(op_name, inputs, input_count);
      PlainNode node(op, attributes, attribute_count);
      PlainCall call(op, inputs, input_count, allocate);
      node.create_kernel()->run(call);
      return 0;
    } catch (...) {
      std::snprintf(message, message_size, "%s", describe_failure(op_name).c_str());
    }
  } catch (...) {  // Describing the failure takes memory too.
    std::snprintf(message, message_size, "%s: out of memory", op_name);
  }
  return 1;
}

const char* OrtopsInstructionSets() { return ortops::simd::available_targets(); }

const char* OrtopsSignatures() {
  static const auto* const json = new std::string(ortops::signatures_as_json(ortops::all_ops()));
  return json->c_str();
}

#include "adapters/c_api.h"

#include <cstdio>

#include "core/op.h"
#include "simd/dispatch.h"

namespace ortops {
namespace {

class PlainNode final : public Node {
 public:
  PlainNode(const OrtopsAttribute* attributes, size_t count) : attributes_(attributes), count_(count) {}

  std::optional<int64_t> integer(const char* attribute) const override {
    const std::vector<int64_t> values = integers(attribute);
    return values.empty() ? std::nullopt : std::optional(values[0]);
  }

  std::vector<int64_t> integers(const char* attribute) const override {
    for (const OrtopsAttribute* given = attributes_; given != attributes_ + count_; ++given) {
      if (std::string_view(given->name) == attribute) return {given->values, given->values + given->count};
    }
    return {};
  }

  bool is_constant(size_t) const override { return false; }

 private:
  const OrtopsAttribute* attributes_;
  size_t count_;
};

class PlainCall final : public Call {
 public:
  PlainCall(const Op& op, const OrtopsInput* given, size_t count, OrtopsAllocate allocator)
      : op_(op), allocator_(allocator) {
    for (size_t index = 0; index < count; ++index) {
      const auto& [type, rank, shape, data] = given[index];
      if (type) inputs[index] = Tensor{op.inputs[index].name, op.inputs[index].type, {shape, shape + rank}, data};
    }
  }

 private:
  void* allocate(size_t index, const Shape& shape) override {
    const Port& port = op_.outputs[index];
    bytes_from(shape, 0, port.type);  // Refuses a size that overflows.
    void* data = nullptr;
    allocator_(index, static_cast<int32_t>(port.type), shape.data(), shape.size(), &data);
    if (!data) fail("cannot get memory for ", port.name, shape);
    return data;
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    for (size_t index = 0; index < count; ++index) task(state, index);
  }

  const Op& op_;
  OrtopsAllocate allocator_;
};

const Op& find_overload(std::string_view name, const OrtopsInput* inputs, size_t count) {
  for (const Op& op : all_ops()) {
    bool fits = name == op.name && count <= op.inputs.size();
    for (size_t index = 0; fits && index < op.inputs.size(); ++index) {
      const int32_t type = index < count ? inputs[index].type : 0;
      fits = type ? type == static_cast<int32_t>(op.inputs[index].type) : op.inputs[index].optional;
    }
    if (fits) return op;
  }
  fail("no kernel takes these input types");
}

}  // namespace
}  // namespace ortops

int OrtopsRun(const char* op_name, const OrtopsInput* inputs, size_t input_count, const OrtopsAttribute* attributes,
              size_t attribute_count, OrtopsAllocate allocate, char* message, size_t message_size) {
  using namespace ortops;
  try {
    try {
      const Op& op = find_overload(op_name, inputs, input_count);
      PlainCall call(op, inputs, input_count, allocate);
      op.create(PlainNode(attributes, attribute_count))(call);
      return 0;
    } catch (...) {
      std::snprintf(message, message_size, "%s", describe_failure(op_name).c_str());
    }
  } catch (...) {
    std::snprintf(message, message_size, "%s: out of memory", op_name);
  }
  return 1;
}

const char* OrtopsInstructionSets() { return ortops::simd::available_targets(); }

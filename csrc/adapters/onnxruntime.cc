// RegisterCustomOps: offers every op to ONNX Runtime.
#include <map>
#include <mutex>

#include "adapters/ort_abi.h"
#include "core/op.h"

namespace ortops {
namespace {

constexpr const char* kDomain = "ai.ortops";
constexpr int kDomainVersion = 1;

void check(const ort::Api& api, OrtStatus* status, const char* context = "") {
  if (!status) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, api.ReleaseStatus);
  fail(context, api.GetErrorMessage(status));
}

bool succeeded(const ort::Api& api, OrtStatus* status) {
  if (status) api.ReleaseStatus(status);
  return !status;
}

template <class Action>
OrtStatus* as_status(const ort::Api& api, const char* op, Action action) noexcept {
  try {
    try {
      action();
      return nullptr;
    } catch (...) {
      return api.CreateStatus(ort::kInvalidArgument, describe_failure(op).c_str());
    }
  } catch (...) {
    return api.CreateStatus(ort::kInvalidArgument, "ortops: out of memory");
  }
}

Shape shape_of(const ort::Api& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owner(
      info, api.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  check(api, api.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  if (rank > 0) check(api, api.GetDimensions(info, shape.data(), rank));
  return shape;
}

// Those of constant inputs. Asking ONNX Runtime for a shape is a good part of a small call.
using KnownShapes = std::array<std::optional<Shape>, kMaxInputs>;

class OrtNode final : public Node {
 public:
  OrtNode(const ort::Api& api, const OrtKernelInfo* info) : api_(api), info_(info) {}

  std::optional<int64_t> integer(const char* attribute) const override {
    int64_t value = 0;
    if (!succeeded(api_, api_.KernelInfoGetAttribute_int64(info_, attribute, &value))) return std::nullopt;
    return value;
  }

  std::vector<int64_t> integers(const char* attribute) const override {
    size_t count = 0;
    if (!succeeded(api_, api_.KernelInfoGetAttributeArray_int64(info_, attribute, nullptr, &count))) count = 0;
    if (count == 0 && integer(attribute)) fail("attribute ", attribute, " must be a list of integers");
    std::vector<int64_t> values(count);
    if (count > 0) check(api_, api_.KernelInfoGetAttributeArray_int64(info_, attribute, values.data(), &count));
    return values;
  }

  bool is_constant(size_t input) const override { return constant(input) != nullptr; }

  KnownShapes known_shapes(const Op& op) const {
    KnownShapes shapes;
    for (size_t index = 0; index < op.inputs.size() && !op.inputs[index].optional; ++index) {
      if (const OrtValue* value = constant(index)) shapes[index] = shape_of(api_, value);
    }
    return shapes;
  }

 private:
  const OrtValue* constant(size_t input) const {
    int found = 0;
    const OrtValue* value = nullptr;
    return succeeded(api_, api_.KernelInfoGetConstantInput_tensor(info_, input, &found, &value)) && found ? value
                                                                                                          : nullptr;
  }

  const ort::Api& api_;
  const OrtKernelInfo* info_;
};

class OrtCall final : public Call {
 public:
  OrtCall(const ort::Api& api, const Op& op, const KnownShapes& known, OrtKernelContext* context)
      : api_(api), op_(op), context_(context) {
    size_t count = 0;
    check(api_, api_.KernelContext_GetInputCount(context_, &count));
    for (size_t index = 0; index < op.inputs.size(); ++index) {
      const Port& port = op.inputs[index];
      const OrtValue* value = nullptr;
      if (index < count) check(api_, api_.KernelContext_GetInput(context_, index, &value));
      if (!value && !port.optional) fail("input ", port.name, " is required");
      if (value)
        inputs[index] =
            Tensor{port.name, port.type, known[index] ? *known[index] : shape_of(api_, value), data_of(value)};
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
    bytes_from(shape, 0, port.type);  // Refuses a size that overflows.
    size_t count = 0;
    check(api_, api_.KernelContext_GetOutputCount(context_, &count));
    OrtValue* value = nullptr;
    if (index < count) {
      OrtStatus* status = api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value);
      if (status) check(api_, status, ("cannot get memory for " + text(port.name) + text(shape) + ": ").c_str());
    }
    if (!value && !port.optional) fail("output ", port.name, " is required");
    return value ? data_of(value) : nullptr;
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    check(api_, api_.KernelContext_ParallelFor(context_, task, count, 0, state));
  }

  const ort::Api& api_;
  const Op& op_;
  OrtKernelContext* context_;
};

struct Registered : ort::CustomOp {
  const ort::Api* api;
  const Op* op;
};

struct Instance {
  const Registered& registered;
  Kernel kernel;
  KnownShapes shapes;
};

const Registered& self(const OrtCustomOp* op) { return *reinterpret_cast<const Registered*>(op); }

Registered describe(const ort::Api& api, const Op& op) {
  Registered entry{{}, &api, &op};
  entry.version = ort::kApiVersion;
  entry.GetName = [](auto* o) { return self(o).op->name; };
  entry.GetExecutionProviderType = [](auto*) { return "CPUExecutionProvider"; };
  entry.GetInputTypeCount = [](auto* o) { return self(o).op->inputs.size(); };
  entry.GetOutputTypeCount = [](auto* o) { return self(o).op->outputs.size(); };
  entry.GetInputType = [](auto* o, size_t i) { return static_cast<int>(self(o).op->inputs[i].type); };
  entry.GetOutputType = [](auto* o, size_t i) { return static_cast<int>(self(o).op->outputs[i].type); };
  entry.GetInputCharacteristic = [](auto* o, size_t i) {
    return self(o).op->inputs[i].optional ? ort::kOptional : ort::kRequired;
  };
  entry.GetOutputCharacteristic = [](auto* o, size_t i) {
    return self(o).op->outputs[i].optional ? ort::kOptional : ort::kRequired;
  };
  entry.GetInputMemoryType = [](auto*, size_t) { return ort::kDefaultMemory; };
  entry.GetStartVersion = [](auto*) { return kDomainVersion; };
  entry.GetEndVersion = [](auto*) { return kDomainVersion; };
  entry.CreateKernelV2 = [](const OrtCustomOp* o, const OrtApi*, const OrtKernelInfo* info, void** out) {
    const Registered& registered = self(o);
    return as_status(*registered.api, registered.op->name, [&] {
      const OrtNode node(*registered.api, info);
      *out = new Instance{registered, registered.op->create(node), node.known_shapes(*registered.op)};
    });
  };
  entry.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    const Instance& instance = *static_cast<Instance*>(kernel);
    const Registered& registered = instance.registered;
    return as_status(*registered.api, registered.op->name, [&] {
      OrtCall call(*registered.api, *registered.op, instance.shapes, context);
      instance.kernel(call);
    });
  };
  entry.KernelDestroy = [](void* kernel) { delete static_cast<Instance*>(kernel); };
  return entry;
}

// Sessions point into it, so it lives as long as the process.
struct Domain {
  explicit Domain(const OrtApi* table) : api(table) {
    for (const Op& op : all_ops()) ops.push_back(describe(api, op));
    check(api, api.CreateCustomOpDomain(kDomain, &handle));
    for (const Registered& op : ops) {
      check(api, api.CustomOpDomain_Add(handle, reinterpret_cast<const OrtCustomOp*>(&op)));
    }
  }
  ort::Api api;
  std::vector<Registered> ops;
  OrtCustomOpDomain* handle = nullptr;
};

// One for each copy of ONNX Runtime in the process.
const Domain& domain_for(const OrtApi* table) {
  static std::mutex mutex;
  static auto* const domains = new std::map<const OrtApi*, Domain>;
  const std::lock_guard lock(mutex);
  return domains->try_emplace(table, table).first->second;
}

}  // namespace
}  // namespace ortops

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  using namespace ortops;
  const auto get_api = reinterpret_cast<const ort::ApiBase*>(base)->GetApi;
  const OrtApi* table = get_api(ort::kApiVersion);
  if (!table) {
    const auto create_status = *reinterpret_cast<const decltype(ort::Api::CreateStatus)*>(get_api(1));
    return create_status(ort::kInvalidArgument, "ortops needs ONNX Runtime 1.18 or newer");
  }
  const ort::Api api(table);
  return as_status(api, "ortops", [&] {
    // Adding a domain twice would spoil the options for every later session.
    constexpr const char* kMarker = "ortops.registered";
    int registered = 0;
    check(api, api.HasSessionConfigEntry(options, kMarker, &registered));
    if (registered) return;
    check(api, api.AddCustomOpDomain(options, domain_for(table).handle));
    check(api, api.AddSessionConfigEntry(options, kMarker, "1"));
  });
}

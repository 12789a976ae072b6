// RegisterCustomOps: offers every op to ONNX Runtime.
#include <map>
#include <mutex>
#include <string>

#include "adapters/ort_kernel.h"
#include "adapters/ort_status.h"
#include "core/platform.h"

namespace ortops::ort {
namespace {

constexpr const char* kDomain = "ai.ortops";

// ONNX Runtime hands this back to each of its functions, as an OrtCustomOp.
struct Registered : CustomOp {
  const Api* api;
  const Op* op;
};

const Registered& registered(const OrtCustomOp* self) {
  return *reinterpret_cast<const Registered*>(self);
}

const Op& op_of(const OrtCustomOp* self) { return *registered(self).op; }

int type_of(const Port& port) { return static_cast<int>(port.type); }

int characteristic_of(const Port& port) { return port.is_optional ? kOptional : kRequired; }

OrtStatus* create_kernel(const OrtCustomOp* self, const OrtApi*, const OrtKernelInfo* info,
                         void** kernel) {
  const Api& api = *registered(self).api;
  const Op& op = op_of(self);
  return as_status(api, op.name, [&] { *kernel = new SessionKernel(api, op, info); });
}

Registered describe(const Api& api, const Op& op) {
  Registered entry{{}, &api, &op};
  entry.version = kApiVersion;
  entry.GetName = [](auto* self) { return op_of(self).name; };
  entry.GetExecutionProviderType = [](auto*) { return "CPUExecutionProvider"; };

  entry.GetInputTypeCount = [](auto* self) { return op_of(self).inputs.size(); };
  entry.GetInputType = [](auto* self, size_t index) { return type_of(op_of(self).inputs[index]); };
  entry.GetInputCharacteristic = [](auto* self, size_t index) {
    return characteristic_of(op_of(self).inputs[index]);
  };
  entry.GetInputMemoryType = [](auto*, size_t) { return kDefaultMemory; };

  entry.GetOutputTypeCount = [](auto* self) { return op_of(self).outputs.size(); };
  entry.GetOutputType = [](auto* self, size_t index) {
    return type_of(op_of(self).outputs[index]);
  };
  entry.GetOutputCharacteristic = [](auto* self, size_t index) {
    return characteristic_of(op_of(self).outputs[index]);
  };

  // A node gets the newest schema that its model's version has, and then the kernel whose range
  // holds that schema's version. So this one version serves models of every later one.
  entry.GetStartVersion = [](auto* self) { return op_of(self).since_version; };
  entry.GetEndVersion = entry.GetStartVersion;

  entry.CreateKernelV2 = create_kernel;
  entry.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return static_cast<const SessionKernel*>(kernel)->compute(context);
  };
  entry.KernelDestroy = [](void* kernel) { delete static_cast<SessionKernel*>(kernel); };
  return entry;
}

// Sessions point into it, so it lives as long as the process.
struct Domain {
  explicit Domain(const OrtApi* table) : api(table) {
    if (!platform::keep_library_loaded()) fail("the system would not keep the library loaded");
    for (const Op& op : all_ops()) ops.push_back(describe(api, op));
    check(api, api.CreateCustomOpDomain(kDomain, &handle));
    for (const Registered& op : ops) {
      check(api, api.CustomOpDomain_Add(handle, reinterpret_cast<const OrtCustomOp*>(&op)));
    }
  }

  Api api;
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

// Adding a domain twice would spoil the options for every later session, so they are marked. An odd
// number of marks says that they have it. Options that Python takes from a session keep their marks
// but lose the domain, and no mark can be removed, so ortops.session then adds one.
void add_domain_once(const Api& api, const OrtApi* table, OrtSessionOptions* options) {
  const auto mark = [](int number) { return "ortops.mark." + std::to_string(number); };
  int count = 0;
  for (int is_set = 1; is_set; count += is_set) {
    check(api, api.HasSessionConfigEntry(options, mark(count).c_str(), &is_set));
  }
  if (count % 2 == 1) return;
  check(api, api.AddCustomOpDomain(options, domain_for(table).handle));
  check(api, api.AddSessionConfigEntry(options, mark(count).c_str(), "1"));
}

OrtStatus* refuse_old_runtime(const ApiBase& base) {
  // CreateStatus is the first slot of every version.
  const auto create_status = *reinterpret_cast<const decltype(Api::CreateStatus)*>(base.GetApi(1));
  return create_status(kInvalidArgument, "ortops needs ONNX Runtime 1.18 or newer");
}

}  // namespace
}  // namespace ortops::ort

extern "C" ORTOPS_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                      const OrtApiBase* api_base) {
  using namespace ortops::ort;
  const auto& base = *reinterpret_cast<const ApiBase*>(api_base);
  const OrtApi* table = base.GetApi(kApiVersion);
  if (!table) return refuse_old_runtime(base);
  const Api api(table);
  return as_status(api, "ortops", [&] { add_domain_once(api, table, options); });
}

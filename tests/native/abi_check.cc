// Compiles only if csrc/adapters/ort_abi.h agrees with ONNX Runtime's own header.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "adapters/ort_abi.h"
#include "core/tensor.h"

namespace {
namespace ort = ortops::ort;

// A type as the calling convention sees it: enumerations are int, and noexcept does not matter.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
  static_assert(sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
};
template <class Result, class... Arguments, bool kNoexcept>
struct Plain<Result (*)(Arguments...) noexcept(kNoexcept)> {
  using type = typename Plain<Result>::type (*)(typename Plain<Arguments>::type...);
};
template <class Official, class Ours>
constexpr bool kSame = std::is_same_v<typename Plain<Official>::type, Ours>;

#define CHECK_SLOT(slot, name, type)                             \
  static_assert(offsetof(OrtApi, name) == slot * sizeof(void*)); \
  static_assert(kSame<decltype(OrtApi::name), ort::Pointer<type>>);
ORTOPS_ORT_FUNCTIONS(CHECK_SLOT)

#define CHECK_PLACE(name) \
  static_assert(offsetof(OrtCustomOp, name) == offsetof(ort::CustomOp, name))
#define CHECK_FIELD(name) \
  CHECK_PLACE(name);      \
  static_assert(kSame<decltype(OrtCustomOp::name), decltype(ort::CustomOp::name)>)
CHECK_FIELD(version);
CHECK_FIELD(GetName);
CHECK_FIELD(GetExecutionProviderType);
CHECK_FIELD(GetInputType);
CHECK_FIELD(GetInputTypeCount);
CHECK_FIELD(GetOutputType);
CHECK_FIELD(GetOutputTypeCount);
CHECK_FIELD(KernelDestroy);
CHECK_FIELD(GetInputCharacteristic);
CHECK_FIELD(GetOutputCharacteristic);
CHECK_FIELD(GetInputMemoryType);
CHECK_FIELD(CreateKernelV2);
CHECK_FIELD(KernelComputeV2);
CHECK_FIELD(GetStartVersion);
CHECK_FIELD(GetEndVersion);
CHECK_PLACE(InferOutputShapeFn);
// That field is the first of API version 18.
static_assert(sizeof(ort::CustomOp) == offsetof(OrtCustomOp, GetMayInplace));

static_assert(offsetof(OrtApiBase, GetApi) == 0);
static_assert(kSame<decltype(OrtApiBase::GetApi), decltype(ort::ApiBase::GetApi)>);
static_assert(ort::kApiVersion <= ORT_API_VERSION);
static_assert(ort::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ort::kRequired == INPUT_OUTPUT_REQUIRED);
static_assert(ort::kOptional == INPUT_OUTPUT_OPTIONAL);
static_assert(ort::kDefaultMemory == OrtMemTypeDefault);

#define CHECK_TYPE(ours, official) \
  static_assert(static_cast<int>(ortops::DType::ours) == ONNX_TENSOR_ELEMENT_DATA_TYPE_##official)
CHECK_TYPE(Float, FLOAT);
CHECK_TYPE(Double, DOUBLE);
CHECK_TYPE(Float16, FLOAT16);
CHECK_TYPE(BFloat16, BFLOAT16);
CHECK_TYPE(Bool, BOOL);
CHECK_TYPE(Int8, INT8);
CHECK_TYPE(Int16, INT16);
CHECK_TYPE(Int32, INT32);
CHECK_TYPE(Int64, INT64);
CHECK_TYPE(UInt8, UINT8);
CHECK_TYPE(UInt16, UINT16);
CHECK_TYPE(UInt32, UINT32);
CHECK_TYPE(UInt64, UINT64);

}  // namespace

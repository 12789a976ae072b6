// The part of ONNX Runtime's C interface that this library uses, as of API version 17.
// OrtApi only ever grows at its end, so a function is found by its slot number.
// tests/native/abi_check.cc holds every declaration here against the official header.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtApi;
struct OrtApiBase;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace ortops::ort {

constexpr uint32_t kApiVersion = 17;
constexpr int kInvalidArgument = 2;  // Enumerations travel as int.
constexpr int kRequired = 0;
constexpr int kOptional = 1;
constexpr int kDefaultMemory = 0;

// Each entry is X(slot, name, type).
// clang-format off
#define ORTOPS_ORT_FUNCTIONS(X)                                                                    \
  X(0, CreateStatus, OrtStatus*(int, const char*))                                                 \
  X(2, GetErrorMessage, const char*(const OrtStatus*))                                             \
  X(26, CreateCustomOpDomain, OrtStatus*(const char*, OrtCustomOpDomain**))                        \
  X(27, CustomOpDomain_Add, OrtStatus*(OrtCustomOpDomain*, const OrtCustomOp*))                    \
  X(28, AddCustomOpDomain, OrtStatus*(OrtSessionOptions*, OrtCustomOpDomain*))                     \
  X(51, GetTensorMutableData, OrtStatus*(OrtValue*, void**))                                       \
  X(61, GetDimensionsCount, OrtStatus*(const OrtTensorTypeAndShapeInfo*, size_t*))                 \
  X(62, GetDimensions, OrtStatus*(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t))             \
  X(65, GetTensorTypeAndShape, OrtStatus*(const OrtValue*, OrtTensorTypeAndShapeInfo**))           \
  X(78, GetAllocatorWithDefaultOptions, OrtStatus*(OrtAllocator**))                                \
  X(85, KernelInfoGetAttribute_float, OrtStatus*(const OrtKernelInfo*, const char*, float*))       \
  X(86, KernelInfoGetAttribute_int64, OrtStatus*(const OrtKernelInfo*, const char*, int64_t*))     \
  X(87, KernelInfoGetAttribute_string,                                                             \
    OrtStatus*(const OrtKernelInfo*, const char*, char*, size_t*))                                 \
  X(88, KernelContext_GetInputCount, OrtStatus*(const OrtKernelContext*, size_t*))                 \
  X(89, KernelContext_GetOutputCount, OrtStatus*(const OrtKernelContext*, size_t*))                \
  X(90, KernelContext_GetInput, OrtStatus*(const OrtKernelContext*, size_t, const OrtValue**))     \
  X(91, KernelContext_GetOutput,                                                                   \
    OrtStatus*(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**))                     \
  X(93, ReleaseStatus, void(OrtStatus*))                                                           \
  X(96, ReleaseValue, void(OrtValue*))                                                             \
  X(99, ReleaseTensorTypeAndShapeInfo, void(OrtTensorTypeAndShapeInfo*))                           \
  X(130, AddSessionConfigEntry, OrtStatus*(OrtSessionOptions*, const char*, const char*))          \
  X(162, KernelInfoGetAttributeArray_float,                                                        \
    OrtStatus*(const OrtKernelInfo*, const char*, float*, size_t*))                                \
  X(163, KernelInfoGetAttributeArray_int64,                                                        \
    OrtStatus*(const OrtKernelInfo*, const char*, int64_t*, size_t*))                              \
  X(230, KernelInfo_GetInputCount, OrtStatus*(const OrtKernelInfo*, size_t*))                      \
  X(236, KernelInfoGetAttribute_tensor,                                                            \
    OrtStatus*(const OrtKernelInfo*, const char*, OrtAllocator*, OrtValue**))                      \
  X(237, HasSessionConfigEntry, OrtStatus*(const OrtSessionOptions*, const char*, int*))           \
  X(249, KernelInfoGetConstantInput_tensor,                                                        \
    OrtStatus*(const OrtKernelInfo*, size_t, int*, const OrtValue**))                              \
  X(274, KernelContext_ParallelFor,                                                                \
    OrtStatus*(const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, void*))
// clang-format on

template <class Function>
using Pointer = Function*;

struct Api {
  explicit Api(const OrtApi* table) {
    const auto* slots = reinterpret_cast<const Pointer<void()>*>(table);
#define ORTOPS_LOAD(slot, name, type) name = reinterpret_cast<Pointer<type>>(slots[slot]);
    ORTOPS_ORT_FUNCTIONS(ORTOPS_LOAD)
#undef ORTOPS_LOAD
  }
#define ORTOPS_DECLARE(slot, name, type) Pointer<type> name;
  ORTOPS_ORT_FUNCTIONS(ORTOPS_DECLARE)
#undef ORTOPS_DECLARE
};

struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t);
};

struct CustomOp {
  using Unused = void (*)();
  uint32_t version;
  Unused CreateKernel;
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  int (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  int (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  Unused KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  Unused GetVariadicInputMinArity;
  Unused GetVariadicInputHomogeneity;
  Unused GetVariadicOutputMinArity;
  Unused GetVariadicOutputHomogeneity;
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  // Left unset: it takes an unknown rank for rank 0. Models carry value_info instead.
  Unused InferOutputShapeFn;
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
};

}  // namespace ortops::ort

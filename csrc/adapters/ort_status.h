// Between ONNX Runtime's statuses and this library's exceptions.
#pragma once

#include <memory>

#include "adapters/ort_abi.h"
#include "core/error.h"

namespace ortops::ort {

// An object of ONNX Runtime's, with the function that releases it.
template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// Throws a failure's message, after `context`.
inline void check(const Api& api, OrtStatus* status, const char* context = "") {
  if (!status) return;
  const Owned<OrtStatus> owner(status, api.ReleaseStatus);
  fail(context, api.GetErrorMessage(status));
}

// For a call whose failure is an answer.
inline bool succeeded(const Api& api, OrtStatus* status) {
  if (!status) return true;
  api.ReleaseStatus(status);
  return false;
}

// Runs `action`, and returns what it throws as a status that names `op`.
template <class Action>
OrtStatus* as_status(const Api& api, const char* op, Action action) noexcept {
  try {
    try {
      action();
      return nullptr;
    } catch (...) {
      return api.CreateStatus(kInvalidArgument, describe_failure(op).c_str());
    }
  } catch (...) {  // Describing the failure takes memory too.
    return api.CreateStatus(kInvalidArgument, "ortops: out of memory");
  }
}

}  // namespace ortops::ort

#pragma once

#include "adapters/ort_abi.h"
#include "core/op.h"

namespace ortops::ort {

// A node of an ONNX Runtime session: the op's kernel, and the means to call it.
class SessionKernel {
 public:
  SessionKernel(const Api& api, const Op& op, const OrtKernelInfo* info);

  OrtStatus* compute(OrtKernelContext* context) const noexcept;

 private:
  const Api& api_;
  const Op& op_;
  std::unique_ptr<Kernel> kernel_;
  // Of constant inputs. Asking ONNX Runtime for a shape is a good part of a small call.
  std::vector<std::optional<Shape>> known_shapes_;
};

}  // namespace ortops::ort

#pragma once

#include <cstring>

#include "core/error.h"

namespace ortops {

// ONNX's element type numbers.
enum class DType : int32_t {
  Float = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
};

inline int64_t element_bytes(DType type) {
  switch (type) {
    case DType::UInt8:
    case DType::Int8:
    case DType::Bool:
      return 1;
    case DType::UInt16:
    case DType::Int16:
    case DType::Float16:
    case DType::BFloat16:
      return 2;
    case DType::Float:
    case DType::Int32:
    case DType::UInt32:
      return 4;
    default:
      return 8;
  }
}

using Shape = std::vector<int64_t>;

// Bytes in the dimensions from `first` on.
inline int64_t bytes_from(const Shape& shape, size_t first, DType type) {
  for (size_t axis = first; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
  }
  int64_t bytes = element_bytes(type);
  for (size_t axis = first; axis < shape.size(); ++axis) bytes = checked_product(bytes, shape[axis]);
  return bytes;
}

// A read-only view of an input. An empty tensor's data may be null.
struct Tensor {
  const char* name = "";
  DType type = DType::Float;
  Shape shape;
  const void* data = nullptr;

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }

  template <class... Parts>
  [[noreturn]] void fail_shape(const Parts&... expected) const {
    fail(name, " has shape ", shape, ", but must ", expected...);
  }
  void require_rank(int64_t expected) const {
    if (rank() != expected) fail_shape("have rank ", expected);
  }
  void require_shape(const Shape& expected) const {
    if (shape != expected) fail_shape("be ", expected);
  }
};

// memcpy, which does not allow the null data of an empty tensor.
inline void copy_bytes(void* to, const void* from, int64_t bytes) {
  if (bytes > 0) std::memcpy(to, from, static_cast<size_t>(bytes));
}

}  // namespace ortops

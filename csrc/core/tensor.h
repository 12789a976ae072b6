// Element types, shapes, and the view that a kernel has of an input.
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

constexpr DType kAnyType[] = {DType::Float, DType::Double, DType::Float16, DType::BFloat16,
                              DType::Bool,  DType::Int8,   DType::Int16,   DType::Int32,
                              DType::Int64, DType::UInt8,  DType::UInt16,  DType::UInt32,
                              DType::UInt64};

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

// The length of a container, in the signed type of shapes and messages.
template <class Container>
int64_t length_of(const Container& container) {
  return static_cast<int64_t>(container.size());
}

// The quotient, rounded up.
constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Refuses a size that overflows.
inline int64_t byte_count(const Shape& shape, DType type) {
  // An empty tensor may claim any size for its other dimensions.
  for (int64_t size : shape) {
    if (size == 0) return 0;
  }
  int64_t bytes = element_bytes(type);
  for (int64_t size : shape) bytes = checked_product(bytes, size);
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
  int64_t rank() const { return length_of(shape); }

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

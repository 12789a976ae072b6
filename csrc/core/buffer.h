#pragma once

#include <cstdint>
#include <memory>
#include <new>

#include "core/platform.h"

namespace ortops {

// Uninitialised memory, aligned for the widest vector.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes)
      : data_(::operator new(static_cast<size_t>(bytes), kAlignment)), bytes_(bytes) {
    platform::prefer_huge_pages(data_.get(), static_cast<size_t>(bytes));
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }

  // 0 once the memory has been moved to another buffer.
  int64_t bytes() const { return data_ ? bytes_ : 0; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<void, Free> data_;
  int64_t bytes_ = 0;
};

}  // namespace ortops

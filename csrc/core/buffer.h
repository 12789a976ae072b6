#pragma once

#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/error.h"

namespace ortops {

// Faulting in small pages one by one can take longer than the decoding that fills them.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (address + kHugePage - 1) & -kHugePage, last = (address + bytes) & -kHugePage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

// Uninitialised memory, aligned for the widest vector.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes) : data_(::operator new(static_cast<size_t>(bytes), kAlignment)), bytes_(bytes) {
    prefer_huge_pages(data_.get(), static_cast<size_t>(bytes));
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }
  int64_t bytes() const { return data_ ? bytes_ : 0; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<void, Free> data_;
  int64_t bytes_ = 0;
};

// A task's working memory: reserve every part, then allocate, then ask for the parts.
// Each thread keeps its last modest buffer, since faulting in fresh pages can cost more than decoding.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (buffer_.bytes() <= kKeptBytes) kept() = std::move(buffer_);
  }

  template <class T>
  int64_t reserve(int64_t rows, int64_t columns) {
    const int64_t start = bytes_;
    const int64_t wanted = checked_product(checked_product(rows, columns), sizeof(T));
    // An odd number of cache lines keeps equal-sized parts out of each other's cache sets.
    const int64_t lines = (checked_sum(wanted, 63) / 64) | 1;
    if (wanted > 0) bytes_ = checked_sum(bytes_, checked_product(lines, 64));
    return start;
  }

  void allocate() {
    buffer_ = std::move(kept());
    if (buffer_.bytes() < bytes_) buffer_ = Buffer(bytes_);
  }

  template <class T>
  T* part(int64_t start) const {
    return reinterpret_cast<T*>(buffer_.as<char>() + start);
  }

 private:
#ifdef ORTOPS_SANITIZED  // A reused, larger buffer would hide overruns from AddressSanitizer.
  static constexpr int64_t kKeptBytes = 0;
#else
  static constexpr int64_t kKeptBytes = int64_t{16} << 20;
#endif
  static Buffer& kept() {
    thread_local Buffer buffer;
    return buffer;
  }
  Buffer buffer_;
  int64_t bytes_ = 0;
};

}  // namespace ortops

#pragma once

#include "core/buffer.h"
#include "core/error.h"

namespace ortops {

// A task's working memory: reserve every part, then allocate, then ask for the parts.
// Each thread keeps its last modest buffer, since faulting in fresh pages can cost more than the
// task itself.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (buffer_.bytes() <= kKeptBytes) kept() = std::move(buffer_);
  }

  // Returns where the part starts, for part().
  template <class T>
  int64_t reserve(int64_t rows, int64_t columns) {
    const int64_t start = bytes_;
    const int64_t wanted = checked_product(checked_product(rows, columns), sizeof(T));
    if (wanted == 0) return start;
    const int64_t lines = checked_sum(wanted, kCacheLine - 1) / kCacheLine;
    // An odd number of lines keeps equal-sized parts out of each other's cache sets.
    const int64_t odd_lines = lines | 1;
    bytes_ = checked_sum(bytes_, checked_product(odd_lines, kCacheLine));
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
  static constexpr int64_t kCacheLine = 64;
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

#pragma once

#include <cstddef>
#include <cstdint>

namespace ortops::test {

// Decisions come from the fuzzer's bytes, so that it can steer them. The elements of tensors are
// too many for that, and come from a generator that the first byte seeds.
class Dice {
 public:
  Dice(const uint8_t* data, size_t size) : next_(data), end_(data + size) {
    state_ = static_cast<uint64_t>(pick(256));
  }

  // A decision from 0 to count - 1. Always 0 once the bytes run out.
  int64_t pick(int64_t count) {
    int64_t value = next_byte();
    if (count > 256) value = 256 * value + next_byte();
    return value % count;
  }

  // False once the bytes run out.
  bool one_in(int64_t count) { return pick(count) == count - 1; }

  template <class T, size_t kCount>
  T one_of(const T (&choices)[kCount]) {
    return choices[pick(kCount)];
  }

  // From the generator: 0 or more, and below 1.
  double uniform() {
    state_ = state_ * 6364136223846793005u + 1442695040888963407u;
    return static_cast<double>(state_ >> 11) * 0x1p-53;
  }

  // From the generator: 0 to count - 1.
  int64_t below(int64_t count) {
    return static_cast<int64_t>(uniform() * static_cast<double>(count));
  }

 private:
  int64_t next_byte() {
    if (next_ == end_) return 0;
    const uint8_t byte = *next_;
    ++next_;
    return byte;
  }

  const uint8_t* next_;
  const uint8_t* end_;
  uint64_t state_ = 0;
};

}  // namespace ortops::test

#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ortops {

// Bad input. The adapters put the op's name in front of the message.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::string text(std::string_view words) { return std::string(words); }
inline std::string text(int64_t number) { return std::to_string(number); }
inline std::string text(const std::vector<int64_t>& numbers) {
  std::string joined;
  for (int64_t number : numbers) joined += (joined.empty() ? "" : ",") + text(number);
  return "[" + joined + "]";
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error((text(parts) + ...));
}

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size of ", a, " times ", b, " exceeds 64 bits");
  return product;
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size of ", a, " plus ", b, " exceeds 64 bits");
  return sum;
}

}  // namespace ortops

// How kernels refuse bad input, and arithmetic on sizes that refuses to overflow.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ortops {

// Bad input. The adapters put the op's name in front of the message.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string text(std::string_view words);
std::string text(int64_t number);
std::string text(const std::vector<int64_t>& numbers);  // As in "[2,3]".

[[noreturn]] void throw_joined(std::initializer_list<std::string> parts);

// Throws an Error whose message is the text of all the parts.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw_joined({text(parts)...});
}

// The exception being handled, as a message for the user of `op`.
std::string describe_failure(std::string_view op);

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  if (overflowed) fail("a size of ", a, " times ", b, " exceeds 64 bits");
  return product;
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum;
  const bool overflowed = __builtin_add_overflow(a, b, &sum);
  if (overflowed) fail("a size of ", a, " plus ", b, " exceeds 64 bits");
  return sum;
}

}  // namespace ortops

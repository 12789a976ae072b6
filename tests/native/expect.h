#pragma once

#include <cstdio>
#include <cstdlib>

namespace ortops::test {

// Aborts, which is how libFuzzer learns of a failure.
[[noreturn]] inline void report(const char* file, int line, const char* condition) {
  const char* target = std::getenv("ORTOPS_ISA");
  std::fprintf(stderr, "%s:%d, on %s: %s is false\n", file, line, target ? target : "the default",
               condition);
  std::abort();
}

}  // namespace ortops::test

#define EXPECT(condition) \
  ((condition) ? void() : ortops::test::report(__FILE__, __LINE__, #condition))

// Feeds seeded random bytes to the fuzz target, for builds without libFuzzer: other processors,
// and ThreadSanitizer.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "simd/dispatch.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000;
  std::mt19937 random(1);
  for (int done = 0; done < count; ++done) {
    uint8_t data[128];
    for (uint8_t& byte : data) byte = static_cast<uint8_t>(random());
    LLVMFuzzerTestOneInput(data, sizeof data);
  }
  std::printf("%d cases agree on %s\n", count, ortops::simd::available_targets());
}

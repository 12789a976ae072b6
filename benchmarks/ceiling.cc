// Prints how many float add+max pairs one core does in a second, with every operand in a register.
#include <chrono>
#include <cstdio>

#include "simd/vector.h"

namespace {
using namespace ortops::simd;

#ifdef __aarch64__
#define OPAQUE(vector) asm volatile("" : "+w"(vector))
#else
#define OPAQUE(vector) asm volatile("" : "+v"(vector))
#endif

template <class Add>
double pairs_per_second(Add add) {
  constexpr int kRows = kRegisters == 16 ? 3 : 4, kColumns = kRows, kRounds = 200000;
  Vec<float> a{}, w[kColumns] = {}, best[kRows][kColumns] = {};
  const auto start = std::chrono::steady_clock::now();
  _Pragma("GCC unroll 2") for (int round = 0; round < kRounds; ++round) {
    ORTOPS_UNROLL for (auto& column : w) OPAQUE(column);
    ORTOPS_UNROLL for (auto& row : best) {
      OPAQUE(a);
      ORTOPS_UNROLL for (int column = 0; column < kColumns; ++column) row[column] = max(row[column], add(a, w[column]));
    }
  }
  ORTOPS_UNROLL for (auto& row : best) { ORTOPS_UNROLL for (auto& total : row) OPAQUE(total); }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 1.0 * kRounds * kRows * kColumns * kLanes<float> / seconds.count();
}

}  // namespace

int main() {
  double best = 0;
  for (int attempt = 0; attempt < 300; ++attempt) {
    const double plain = pairs_per_second([](Vec<float> a, Vec<float> b) { return a + b; });
    const double fused = pairs_per_second(Adder<float>{});
    best = plain > best ? plain : best;
    best = fused > best ? fused : best;
  }
  std::printf("%f\n", best);
}

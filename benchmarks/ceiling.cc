// Prints how many float add+max pairs one core does in a second, with every operand in a register.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "simd/vector.h"

namespace {
using namespace ortops::simd;

// Makes the compiler forget what a register holds, so that it cannot skip the work.
#ifdef __aarch64__
#define OPAQUE(vector) asm volatile("" : "+w"(vector))
#else
#define OPAQUE(vector) asm volatile("" : "+v"(vector))
#endif

template <class Add>
double pairs_per_second(Add add) {
  // The largest square of totals that fits the registers beside its operands.
  constexpr int kSide = kRegisters == 16 ? 3 : 4;
  constexpr int kRounds = 200000;
  Vec<float> score{};
  Vec<float> moves[kSide] = {};
  Vec<float> best[kSide][kSide] = {};

  const auto start = std::chrono::steady_clock::now();
  ORTOPS_UNROLL_TWICE
  for (int round = 0; round < kRounds; ++round) {
    ORTOPS_UNROLL
    for (auto& move : moves) OPAQUE(move);
    ORTOPS_UNROLL
    for (auto& row : best) {
      OPAQUE(score);
      ORTOPS_UNROLL
      for (int to = 0; to < kSide; ++to) row[to] = max(row[to], add(score, moves[to]));
    }
  }
  ORTOPS_UNROLL
  for (auto& row : best) {
    ORTOPS_UNROLL
    for (auto& total : row) OPAQUE(total);
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const double pairs = static_cast<double>(kRounds) * kSide * kSide * kLanes<float>;
  return pairs / seconds.count();
}

}  // namespace

int main() {
  double best = 0;
  for (int attempt = 0; attempt < 300; ++attempt) {
    const double plain = pairs_per_second([](Vec<float> a, Vec<float> b) { return a + b; });
    const double fused = pairs_per_second(Adder<float>{});
    best = std::max({best, plain, fused});
  }
  std::printf("%f\n", best);
}

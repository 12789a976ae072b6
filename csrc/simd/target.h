// The instruction sets that vector loops are built for.
//
// A family of ops declares a struct of function pointers, its table, with ORTOPS_ONE_PER_TARGET
// in it. A file named *.simd.cc is compiled once for each instruction set, and defines
// Table::ORTOPS_TARGET. dispatch.h picks among the copies at run time.
//
// Such a file may use no function that another file could define too, which rules out most of the
// standard library: the linker could keep the AVX-512 copy for every caller. So the vector layer
// and the loops are in unnamed namespaces, and the header of a table has no function bodies.
#pragma once

#define ORTOPS_ONE_PER_TARGET(Table) \
  static const Table baseline;       \
  static const Table avx2;           \
  static const Table avx512;         \
  static const Table emulated512

namespace ortops::simd {

enum class Target {
  Baseline,  // 16 bytes: SSE2, NEON, or plain code.
  Avx2,
  Avx512,
  Emulated512,  // AVX-512's width in plain code, so that any processor can test it.
};

}  // namespace ortops::simd

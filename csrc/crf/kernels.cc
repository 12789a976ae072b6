// Alone in its file, so that tests/native/fast_paths.cc can link a table of spies in its place.
#include "crf/kernels.h"

#include "simd/dispatch.h"

namespace ortops::crf {

const KernelTable& select_kernels() { return simd::select_table<KernelTable>(); }

// While it runs 64-byte vectors, an x86 core has fewer ports for them, and may slow its clock.
const KernelTable* select_narrow_kernels() {
  if (simd::select_target() != simd::Target::Avx512) return nullptr;
  return &simd::select_table<KernelTable>(simd::Target::Avx2);
}

}  // namespace ortops::crf

// Alone in its file, so that tests/native/fast_paths.cc can link a table of spies in its place.
#include "crf/kernels.h"

#include "simd/dispatch.h"

namespace ortops::crf {

const KernelTable& select_kernels() { return simd::select_table<KernelTable>(); }

}  // namespace ortops::crf

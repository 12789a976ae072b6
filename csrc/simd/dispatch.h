// Chooses an instruction set at run time.
#pragma once

#include "simd/target.h"

namespace ortops::simd {

// The best target that this processor runs, or the one that the variable ORTOPS_ISA names.
Target select_target();

// The names of all that it runs, best first, separated by commas.
const char* available_targets();

// A target's copy of a family's table.
template <class Table>
const Table& select_table(Target target = select_target()) {
  switch (target) {
#ifdef ORTOPS_HAS_AVX512
    case Target::Avx512:
      return Table::avx512;
#endif
#ifdef ORTOPS_HAS_AVX2
    case Target::Avx2:
      return Table::avx2;
#endif
#ifdef ORTOPS_HAS_EMULATED512
    case Target::Emulated512:
      return Table::emulated512;
#endif
    default:
      return Table::baseline;
  }
}

}  // namespace ortops::simd

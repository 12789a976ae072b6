#pragma once

#include <optional>

#include "crf/input.h"

namespace ortops::crf {

// Whether a sequence's history in double would take too much memory.
bool is_long(const Sequence& sequence, const Odds<double>& odds);

struct LongResult {
  double score;  // The log partition.
  double error;  // As a Chain's.
};

// Writes the sequence's rows of `marginals`, which hold only if the error is small. Nothing if an
// emission is NaN or +inf.
template <class Real>
std::optional<LongResult> long_marginals(const CrfInput& input, const Odds<double>& odds,
                                         const Sequence& sequence, Real* marginals);

}  // namespace ortops::crf

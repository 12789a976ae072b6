#pragma once

#include "crf/kernels.h"

namespace ortops {

// Forward-backward on logarithms: slow, but right for scores of any spread. `transition` is [tags + 2][tags].
// Leaves the marginals in chain.history, in rows of `stride`, and the log partition in chain.score.
void log_marginals(const double* transition, int64_t tags, int64_t stride, simd::Chain<double>& chain);

}  // namespace ortops

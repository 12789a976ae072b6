#pragma once

#include "crf/kernels.h"

namespace ortops::crf {

// Leaves the marginals in chain.history, in rows of `stride`, and the log partition in
// chain.score. `transition` is the op's input, [tags + 2][tags].
void log_marginals(const double* transition, int64_t tags, int64_t stride, Chain<double>& chain);

}  // namespace ortops::crf

#pragma once

#include "core/op.h"

namespace ortops {

// In the form that OrtopsSignatures, in c_api.h, describes.
std::string signatures_as_json(const std::vector<Op>& ops);

}  // namespace ortops

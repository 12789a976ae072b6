#pragma once

#include "adapters/ort_abi.h"
#include "core/attribute.h"

namespace ortops::ort {

// What a node has under the attribute's name, of whatever type.
std::optional<AttributeValue> find_attribute(const Api& api, const OrtKernelInfo* node,
                                             const Attribute& attribute);

}  // namespace ortops::ort

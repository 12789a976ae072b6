#include "core/attribute.h"

namespace ortops {
namespace {

const char* in_words(AttributeType type) {
  switch (type) {
    case AttributeType::Float:
      return "a float";
    case AttributeType::Int:
      return "an integer";
    case AttributeType::String:
      return "a string";
    case AttributeType::Floats:
      return "a list of floats";
    case AttributeType::Ints:
      return "a list of integers";
    case AttributeType::Other:
      break;
  }
  return "left out";
}

}  // namespace

AttributeValue Attribute::resolve(std::optional<AttributeValue> given) const {
  if (!given) {
    if (!default_value) fail("attribute ", name, " is required");
    return *default_value;
  }
  if (given->type != type) fail("attribute ", name, " must be ", in_words(type));
  return std::move(*given);
}

}  // namespace ortops

// Attributes: their values, and how an op declares one.
#pragma once

#include <optional>

#include "core/error.h"

namespace ortops {

// The numbers of ONNX's AttributeProto. `Other` is any type that no op takes, such as a tensor.
enum class AttributeType : int32_t {
  Other = 0,
  Float = 1,
  Int = 2,
  String = 3,
  Floats = 6,
  Ints = 7,
};

// Only the member that `type` names is set. A single number is a list of one.
struct AttributeValue {
  AttributeType type = AttributeType::Other;
  std::vector<int64_t> integers{};
  std::vector<float> floats{};
  std::string string{};

  static AttributeValue of_int(int64_t value) { return {AttributeType::Int, {value}}; }
  static AttributeValue of_float(float value) { return {AttributeType::Float, {}, {value}}; }
  static AttributeValue of_string(std::string value) {
    return {AttributeType::String, {}, {}, std::move(value)};
  }
  static AttributeValue of_ints(std::vector<int64_t> values) {
    return {AttributeType::Ints, std::move(values)};
  }
  static AttributeValue of_floats(std::vector<float> values) {
    return {AttributeType::Floats, {}, std::move(values)};
  }
};

// core/op.h explains the notation of `values` and `length`.
struct Attribute {
  const char* name;
  AttributeType type;
  std::optional<AttributeValue> default_value{};  // Nothing if the attribute is required.
  const char* values = "0";
  const char* length = "1";

  // Valid values for it, or for each element of a list. A string's are words, as in "left|right".
  Attribute& within(const char* valid) {
    values = valid;
    return *this;
  }
  Attribute& of_length(const char* valid) {
    length = valid;
    return *this;
  }

  // What a node gave, or else the default. Refuses a wrong type, and the lack of a required value.
  AttributeValue resolve(std::optional<AttributeValue> given) const;
};

}  // namespace ortops

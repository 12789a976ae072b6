#include "adapters/signatures.h"

#include <cfloat>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ortops {
namespace {

std::string json(int64_t number) { return text(number); }

// With the fewest digits that give the same float back, so that 1e-5f reads as Python's 1e-5.
std::string json(float number) {
  // JSON has no word for infinity, but these round to it.
  if (number > FLT_MAX) return "1e999";
  if (number < -FLT_MAX) return "-1e999";
  char digits[32];
  for (int precision = 1; precision <= FLT_DECIMAL_DIG; ++precision) {
    std::snprintf(digits, sizeof digits, "%.*e", precision - 1, number);
    if (std::strtof(digits, nullptr) == number) break;
  }
  // The host's locale may have a decimal comma.
  if (char* comma = std::strchr(digits, ',')) *comma = '.';
  return digits;
}

std::string quoted(std::string_view words) {
  std::string escaped;
  for (const char letter : words) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\' || code < ' ') {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\u%04x", code);
      escaped += escape;
    } else {
      escaped += letter;
    }
  }
  return '"' + escaped + '"';
}

std::string json(const Port& port);
std::string json(const Attribute& attribute);
std::string json(const Op& op);

template <class Item>
std::string json(const std::vector<Item>& items) {
  std::string joined;
  for (const Item& item : items) {
    if (!joined.empty()) joined += ", ";
    joined += json(item);
  }
  return "[" + joined + "]";
}

struct Member {
  const char* key;
  std::string value;
};

std::string object(std::initializer_list<Member> members) {
  std::string joined;
  for (const Member& member : members) {
    if (!joined.empty()) joined += ", ";
    joined += quoted(member.key) + ": " + member.value;
  }
  return "{" + joined + "}";
}

std::string default_of(const Attribute& attribute) {
  if (!attribute.default_value) return "null";
  const AttributeValue& value = *attribute.default_value;
  switch (value.type) {
    case AttributeType::Int:
      return json(value.integers[0]);
    case AttributeType::Float:
      return json(value.floats[0]);
    case AttributeType::String:
      return quoted(value.string);
    case AttributeType::Ints:
      return json(value.integers);
    case AttributeType::Floats:
      return json(value.floats);
    case AttributeType::Other:
      break;
  }
  return "null";
}

std::string json(const Port& port) {
  return object({
      {"name", quoted(port.name)},
      {"type", text(static_cast<int64_t>(port.type))},
      {"optional", port.is_optional ? "true" : "false"},
  });
}

std::string json(const Attribute& attribute) {
  return object({
      {"name", quoted(attribute.name)},
      {"type", text(static_cast<int64_t>(attribute.type))},
      {"default", default_of(attribute)},
  });
}

std::string json(const Op& op) {
  return object({
      {"name", quoted(op.name)},
      {"since_version", text(op.since_version)},
      {"inputs", json(op.inputs)},
      {"outputs", json(op.outputs)},
      {"attributes", json(op.attributes)},
  });
}

}  // namespace

std::string signatures_as_json(const std::vector<Op>& ops) { return json(ops); }

}  // namespace ortops

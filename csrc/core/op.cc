#include "core/op.h"

namespace ortops {

Op::Op(const char* name, int since_version, KernelFactory create)
    : name(name), since_version(since_version), create(create) {}

Port& Op::input(const char* name, DType type, const char* shape) {
  return inputs.emplace_back(Port{name, type, shape});
}

Port& Op::output(const char* name, DType type) { return outputs.emplace_back(Port{name, type}); }

Attribute& Op::attribute(const char* name, AttributeValue default_value) {
  Attribute& added = required_attribute(name, default_value.type);
  added.default_value = std::move(default_value);
  return added;
}

Attribute& Op::required_attribute(const char* name, AttributeType type) {
  return attributes.emplace_back(Attribute{name, type});
}

void Op::size(const char* name, const char* values) { sizes.push_back({name, values}); }

std::unique_ptr<Kernel> Node::create_kernel() {
  values_.clear();
  for (const Attribute& attribute : op_.attributes) {
    values_.push_back(attribute.resolve(find(attribute)));
  }
  return op_.create(*this);
}

int64_t Node::integer(const char* attribute) const {
  return value_of(attribute, AttributeType::Int).integers[0];
}

float Node::real(const char* attribute) const {
  return value_of(attribute, AttributeType::Float).floats[0];
}

const std::string& Node::string(const char* attribute) const {
  return value_of(attribute, AttributeType::String).string;
}

const std::vector<int64_t>& Node::integers(const char* attribute) const {
  return value_of(attribute, AttributeType::Ints).integers;
}

const std::vector<float>& Node::reals(const char* attribute) const {
  return value_of(attribute, AttributeType::Floats).floats;
}

const AttributeValue& Node::value_of(std::string_view attribute, AttributeType type) const {
  for (size_t index = 0; index < values_.size(); ++index) {
    const Attribute& declared = op_.attributes[index];
    if (attribute == declared.name && type == declared.type) return values_[index];
  }
  fail("the kernel reads attribute ", attribute, ", which its op does not declare with that type");
}

}  // namespace ortops

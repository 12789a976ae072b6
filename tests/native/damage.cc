// The ways in which a valid request is spoilt.
#include <algorithm>
#include <cmath>

#include "requests.h"

namespace ortops::test {
namespace {

int64_t awkward_integer(Dice& dice) {
  if (!dice.one_in(2)) return dice.pick(20);
  return dice.one_of<int64_t>(
      {-1, INT64_MIN, INT64_MAX, int64_t{1} << 31, int64_t{1} << 32, int64_t{1} << 62});
}

void damage_attribute(Request& request, Dice& dice) {
  const auto chosen =
      std::next(request.attributes.begin(), dice.pick(length_of(request.attributes)));
  AttributeValue& value = chosen->second;
  if (dice.one_in(16)) {
    request.attributes.erase(chosen);
    return;
  }
  if (dice.one_in(16)) {
    value = AttributeValue{AttributeType::Other};
    return;
  }
  const bool is_list = value.type == AttributeType::Ints || value.type == AttributeType::Floats;
  const bool grows = is_list && dice.one_in(8);
  if (value.type == AttributeType::String) {
    value.string += '?';
  } else if (value.type == AttributeType::Int || value.type == AttributeType::Ints) {
    if (value.integers.empty() || grows) value.integers.emplace_back();
    value.integers.back() = awkward_integer(dice);
  } else {
    if (value.floats.empty() || grows) value.floats.emplace_back();
    value.floats.back() = dice.one_of<float>({0, -1, 1e38f, INFINITY, -INFINITY, NAN});
  }
}

Array zeros_of_any_shape(DType type, Dice& dice) {
  Shape shape(static_cast<size_t>(dice.pick(5)));
  for (int64_t& size : shape) size = dice.pick(5);
  if (shape.size() > 1 && dice.one_in(2)) {
    // An empty tensor can claim any size for its other dimensions.
    shape[0] = 0;
    shape[1] = std::max<int64_t>(awkward_integer(dice), 0);
  }
  if (shape.size() > 1 && dice.one_in(2)) std::swap(shape[0], shape[1]);
  if (shape.size() > 2 && dice.one_in(2)) std::swap(shape[0], shape[2]);
  Array array(type, shape);
  std::fill(array.bytes.begin(), array.bytes.end(), 0);
  return array;
}

void damage_element(Array& array, Dice& dice) {
  if (array.size() == 0) return;
  const int64_t index = dice.pick(array.size());
  array.set_integer(index, awkward_integer(dice));
  array.set_real(index, dice.one_in(2) ? NAN : INFINITY);
}

}  // namespace

void damage(Sample& sample, Dice& dice) {
  enum Part { kAttribute, kShape, kElement };
  sample.is_damaged = true;
  Request& request = sample.request;
  const int64_t index = dice.pick(length_of(request.inputs));
  std::optional<Array>& input = request.inputs[index];
  const Part part = dice.one_of({kAttribute, kShape, kElement, kElement});
  if (part == kAttribute && !request.attributes.empty()) {
    damage_attribute(request, dice);
  } else if (part == kShape || !input) {
    input = zeros_of_any_shape(request.op->inputs[index].type, dice);
  } else {
    damage_element(*input, dice);
  }
}

}  // namespace ortops::test

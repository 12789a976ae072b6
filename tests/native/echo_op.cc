// Echo: ten scalar inputs, all but the first optional -> numbers, letters.
//
// An op for tests only, which reports what it was given. It is of domain version 2, and has every
// type of attribute and more inputs than a Call keeps in itself.
//
// `numbers` has each input, or -1 for one that is left out; then `count`, `scale`, `sizes` and
// `weights`. `letters` has the bytes of `mode`.
#include "core/op.h"

namespace ortops::test {
namespace {

constexpr const char* kInputNames[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};
enum Output { kNumbers, kLetters };

class Echo final : public Kernel {
 public:
  explicit Echo(const Node& node) : mode_(node.string("mode")) {
    settings_.push_back(static_cast<double>(node.integer("count")));
    settings_.push_back(node.real("scale"));
    for (int64_t size : node.integers("sizes")) settings_.push_back(static_cast<double>(size));
    for (float weight : node.reals("weights")) settings_.push_back(weight);
  }

  void run(Call& call) const override {
    std::vector<double> numbers;
    for (size_t index = 0; index < std::size(kInputNames); ++index) {
      const Tensor* input = call.optional_input(index);
      if (input) input->require_rank(0);
      numbers.push_back(input ? static_cast<double>(*input->as<int64_t>()) : -1);
    }
    numbers.insert(numbers.end(), settings_.begin(), settings_.end());

    const Shape shape{length_of(numbers)};
    copy_bytes(call.output<double>(kNumbers, shape), numbers.data(),
               byte_count(shape, DType::Double));
    copy_bytes(call.output<char>(kLetters, {length_of(mode_)}), mode_.data(), length_of(mode_));
  }

 private:
  std::string mode_;
  std::vector<double> settings_;
};

}  // namespace

void add_echo(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("Echo", /*since_version=*/2, make_kernel<Echo>);
  for (const char* name : kInputNames) op.input(name, DType::Int64, "").optional().within("0..9");
  op.inputs.front().is_optional = false;
  op.output("numbers", DType::Double);
  op.output("letters", DType::UInt8);
  op.required_attribute("count", AttributeType::Int).within("0..9");
  op.attribute("scale", AttributeValue::of_float(1e-5f)).within("0..1");
  op.attribute("mode", AttributeValue::of_string("\"plain\"")).within("left|right");
  op.attribute("sizes", AttributeValue::of_ints({2, 3})).within("0..count").of_length("0..3");
  op.attribute("weights", AttributeValue::of_floats({0.5f})).within("-1..1").of_length("0..3");
}

}  // namespace ortops::test

#include "host.h"

#include <cmath>
#include <thread>

#include "expect.h"
#include "simd/dispatch.h"

namespace ortops::test {
namespace {

constexpr int64_t kMostBytes = 1 << 24;
constexpr char kUnwritten = 0x5a;

// A half has 1 bit of sign, 5 of exponent and 10 of fraction.
constexpr int kHalfSign = 0x8000;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfImplicitOne = 1 << 10;

double half_magnitude(int bits) {
  const int exponent = (bits & kHalfInfinity) >> 10;
  const int fraction = bits % kHalfImplicitOne;
  if (exponent == 31) return fraction == 0 ? INFINITY : NAN;
  if (exponent == 0) return std::ldexp(fraction, -24);
  return std::ldexp(kHalfImplicitOne + fraction, exponent - 25);
}

// Rounds towards 0, and keeps a finite value finite.
int half_bits(double magnitude) {
  if (std::isnan(magnitude)) return kHalfInfinity + 1;
  if (std::isinf(magnitude)) return kHalfInfinity;
  magnitude = std::fmin(magnitude, 60000);
  const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
  // The significand's leading 1 adds one more to the exponent.
  const int significand = static_cast<int>(std::ldexp(magnitude, 10 - exponent));
  return (exponent + 14) * kHalfImplicitOne + significand;
}

template <class T>
T element(const Array& array, int64_t index) {
  return reinterpret_cast<const T*>(array.bytes.data())[index];
}

template <class T, class Value>
void set_element(Array& array, int64_t index, Value value) {
  reinterpret_cast<T*>(array.bytes.data())[index] = static_cast<T>(value);
}

class TestNode final : public Node {
 public:
  explicit TestNode(const Request& request) : Node(*request.op), request_(request) {}

  bool is_constant(size_t) const override { return request_.inputs_are_constant; }

 private:
  std::optional<AttributeValue> find(const Attribute& attribute) const override {
    const auto found = request_.attributes.find(attribute.name);
    if (found == request_.attributes.end()) return std::nullopt;
    return found->second;
  }

  const Request& request_;
};

class TestCall final : public Call {
 public:
  explicit TestCall(const Request& request) : Call(*request.op), threads_(request.threads) {
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      const std::optional<Array>& input = request.inputs[index];
      if (input) set_input(index, input->shape, input->bytes.data());
    }
  }

  std::map<size_t, Array> outputs;

 private:
  void* allocate(size_t index, const Shape& shape) override {
    outputs.try_emplace(index, op_.outputs[index].type, shape);
    return outputs.at(index).bytes.data();
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    const auto run_share = [&](size_t first) {
      for (size_t index = first; index < count; index += threads_) task(state, index);
    };
    std::vector<std::thread> helpers;
    for (size_t thread = 1; thread < threads_; ++thread) helpers.emplace_back(run_share, thread);
    run_share(0);
    for (std::thread& helper : helpers) helper.join();
  }

  size_t threads_;
};

// The exception being handled.
Answer failure(const Request& request) { return {{}, describe_failure(request.op->name)}; }

Answer run(const Kernel& kernel, const Request& request) {
  try {
    TestCall call(request);
    kernel.run(call);
    return {std::move(call.outputs), ""};
  } catch (...) {
    return failure(request);
  }
}

}  // namespace

Array::Array(DType element_type, Shape sizes) : type(element_type), shape(std::move(sizes)) {
  const int64_t count = byte_count(shape, type);
  if (count > kMostBytes) throw std::bad_alloc();
  bytes.assign(static_cast<size_t>(count), kUnwritten);
}

double Array::get(int64_t index) const {
  if (type == DType::Int64) return static_cast<double>(element<int64_t>(*this, index));
  if (type == DType::Bool) return element<uint8_t>(*this, index);
  if (type == DType::Double) return element<double>(*this, index);
  if (type == DType::Float) return element<float>(*this, index);
  EXPECT(type == DType::Float16);
  const int bits = element<uint16_t>(*this, index);
  return bits & kHalfSign ? -half_magnitude(bits) : half_magnitude(bits);
}

void Array::set_integer(int64_t index, int64_t value) {
  if (type == DType::Int64) set_element<int64_t>(*this, index, value);
  if (type == DType::Int32) set_element<int32_t>(*this, index, value);
  if (type == DType::Bool) set_element<uint8_t>(*this, index, value);
}

void Array::set_real(int64_t index, double value) {
  if (type == DType::Double) set_element<double>(*this, index, value);
  if (type == DType::Float) set_element<float>(*this, index, value);
  if (type == DType::Float16) {
    const int sign = std::signbit(value) ? kHalfSign : 0;
    set_element<uint16_t>(*this, index, sign | half_bits(std::fabs(value)));
  }
}

const Array* Request::input(std::string_view name) const {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (name == op->inputs[index].name && inputs[index]) return &*inputs[index];
  }
  return nullptr;
}

int64_t Request::integer(const char* name) const {
  if (attributes.count(name)) return attributes.at(name).integers.at(0);
  for (const Attribute& attribute : op->attributes) {
    if (text(name) == attribute.name) return attribute.resolve(std::nullopt).integers.at(0);
  }
  fail(op->name, " has no attribute ", name);
}

Answer answer(const Request& request) {
  std::unique_ptr<Kernel> kernel;
  try {
    kernel = TestNode(request).create_kernel();
  } catch (const Error&) {
    return failure(request);
  }
  if (request.threads == 1) return run(*kernel, request);

  Answer rival;
  std::thread thread([&] { rival = run(*kernel, request); });
  Answer result = run(*kernel, request);
  thread.join();
  EXPECT(rival.error == result.error);
  EXPECT(rival.outputs == result.outputs);
  return result;
}

std::vector<std::string> instruction_sets() { return split(simd::available_targets(), ","); }

void use_instruction_set(const std::string& name) {
  setenv("ORTOPS_ISA", name.c_str(), /*overwrite=*/1);
}

std::vector<std::string> split(std::string_view words, std::string_view separator) {
  std::vector<std::string> parts;
  while (!words.empty()) {
    const size_t end = words.find(separator);
    parts.emplace_back(words.substr(0, end));
    if (end == std::string_view::npos) break;
    words.remove_prefix(end + separator.size());
  }
  return parts;
}

}  // namespace ortops::test

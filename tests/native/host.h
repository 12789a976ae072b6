// A host for the kernels with no ONNX Runtime.
#pragma once

#include <map>

#include "core/op.h"

namespace ortops::test {

// A tensor in a heap block of its exact size, so that the sanitizers see any overrun.
struct Array {
  Array(DType element_type, Shape sizes);

  int64_t size() const { return length_of(bytes) / element_bytes(type); }
  bool operator==(const Array& other) const { return shape == other.shape && bytes == other.bytes; }

  // Of an int64 or floating-point array.
  double get(int64_t index) const;
  // Each does nothing to an array of another kind.
  void set_integer(int64_t index, int64_t value);
  void set_real(int64_t index, double value);

  DType type;
  Shape shape;
  std::vector<char> bytes;
};

// A node, and the inputs of one call.
struct Request {
  explicit Request(const Op& chosen) : op(&chosen), inputs(chosen.inputs.size()) {}

  // Null if it is left out.
  const Array* input(std::string_view name) const;
  // An integer attribute, or its default.
  int64_t integer(const char* name) const;

  const Op* op;
  std::vector<std::optional<Array>> inputs;
  std::map<std::string, AttributeValue> attributes;
  bool inputs_are_constant = false;
  int threads = 1;
};

// Either every output, or an error.
struct Answer {
  std::map<size_t, Array> outputs;
  std::string error;
};

// Creates a kernel and runs it. With threads, a second call shares the kernel at the same time,
// and must get the same answer.
Answer answer(const Request& request);

// Those that this processor runs.
std::vector<std::string> instruction_sets();
// For kernels that are created from now on.
void use_instruction_set(const std::string& name);

// The parts of `words` between separators. None if it is empty.
std::vector<std::string> split(std::string_view words, std::string_view separator);

}  // namespace ortops::test

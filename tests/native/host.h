// A host for the kernels with no ONNX Runtime. Every tensor has a heap block of its exact size, for the sanitizers.
#pragma once

#include <map>
#include <thread>

#include "core/op.h"

namespace ortops::test {

struct Array {
  DType type;
  Shape shape;
  std::vector<char> bytes;

  Array(DType element, Shape sizes) : type(element), shape(std::move(sizes)) {
    const int64_t size = bytes_from(shape, 0, type);
    if (size > (1 << 24)) throw std::bad_alloc();
    bytes.assign(static_cast<size_t>(size), 0x5a);
  }
  int64_t size() const { return static_cast<int64_t>(bytes.size()) / element_bytes(type); }
  template <class T>
  T& at(int64_t index) {
    return reinterpret_cast<T*>(bytes.data())[index];
  }
  bool operator==(const Array& other) const { return shape == other.shape && bytes == other.bytes; }
};

struct Request final : Node {
  const Op* op = nullptr;
  std::array<std::optional<Array>, kMaxInputs> inputs;
  std::map<std::string, std::vector<int64_t>> attributes;
  bool constant = false;
  int threads = 1;

  std::vector<int64_t> integers(const char* name) const override {
    return attributes.count(name) ? attributes.at(name) : std::vector<int64_t>{};
  }
  std::optional<int64_t> integer(const char* name) const override {
    return integers(name).size() == 1 ? std::optional(integers(name)[0]) : std::nullopt;
  }
  bool is_constant(size_t) const override { return constant; }
};

class Answer final : public Call {
 public:
  Answer(const Request& request, const Kernel& kernel) : request_(request) {
    for (size_t index = 0; index < kMaxInputs; ++index) {
      if (const auto& x = request.inputs[index]) {
        inputs[index] = Tensor{request.op->inputs[index].name, x->type, x->shape, x->bytes.data()};
      }
    }
    try {
      kernel(*this);
    } catch (...) {
      error = describe_failure(request.op->name);
      outputs.clear();
    }
  }

  std::map<size_t, Array> outputs;
  std::string error;

 private:
  void* allocate(size_t index, const Shape& shape) override {
    return outputs.try_emplace(index, request_.op->outputs[index].type, shape).first->second.bytes.data();
  }

  void parallel_for(size_t count, RawTask task, void* state) override {
    const auto share = [&](size_t first) {
      for (size_t index = first; index < count; index += static_cast<size_t>(request_.threads)) task(state, index);
    };
    std::vector<std::thread> helpers;
    for (int thread = 1; thread < request_.threads; ++thread) helpers.emplace_back(share, thread);
    share(0);
    for (std::thread& helper : helpers) helper.join();
  }

  const Request& request_;
};

}  // namespace ortops::test

// What an op sees of its host, and what a host sees of an op.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "core/tensor.h"

namespace ortops {

constexpr size_t kMaxInputs = 6;

// A node's fixed properties. Valid only while its kernel is being created.
class Node {
 public:
  virtual std::optional<int64_t> integer(const char* attribute) const = 0;
  virtual std::vector<int64_t> integers(const char* attribute) const = 0;
  // Whether the input holds the same values in every call.
  virtual bool is_constant(size_t input) const = 0;

  int64_t required_integer(const char* attribute) const {
    if (auto value = integer(attribute)) return *value;
    fail("attribute ", attribute, " is required");
  }

 protected:
  ~Node() = default;
};

// One run of a kernel.
class Call {
 public:
  std::array<std::optional<Tensor>, kMaxInputs> inputs;

  const Tensor& input(size_t index) const { return *inputs[index]; }
  const Tensor* optional_input(size_t index) const { return inputs[index] ? &*inputs[index] : nullptr; }

  // Null for an optional output that the node leaves out, and possibly for an empty one.
  template <class T>
  T* output(size_t index, const Shape& shape) {
    return static_cast<T*>(allocate(index, shape));
  }

  // Runs task(0) to task(count - 1), on the host's threads if `nanoseconds` of work repays waking them.
  template <class Task>
  void run_tasks(int64_t count, double nanoseconds, Task task) {
    constexpr double kWorthThreads = 40e3;
    if (count > 1 && nanoseconds >= kWorthThreads) return run_on_threads(count, task);
    for (int64_t index = 0; index < count; ++index) task(index);
  }

 protected:
  using RawTask = void (*)(void* state, size_t index);
  virtual void* allocate(size_t index, const Shape& shape) = 0;
  virtual void parallel_for(size_t count, RawTask task, void* state) = 0;
  ~Call() = default;

 private:
  void run_on_threads(int64_t count, const std::function<void(int64_t)>& task);
};

// Called from many threads at once.
using Kernel = std::function<void(Call&)>;

// For a kernel with state that cannot be copied.
template <class State>
Kernel make_kernel(const Node& node) {
  return [state = std::make_shared<const State>(node)](Call& call) { (*state)(call); };
}

struct Port {
  const char* name;
  DType type;
  bool optional = false;
};

// One typed overload of an op.
struct Op {
  const char* name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Kernel (*create)(const Node&);
};

const std::vector<Op>& all_ops();

// The exception being handled, as a message for the user.
std::string describe_failure(std::string_view op);

constexpr DType kAnyType[] = {DType::Float,  DType::Double, DType::Float16, DType::BFloat16, DType::Bool,
                              DType::Int8,   DType::Int16,  DType::Int32,   DType::Int64,    DType::UInt8,
                              DType::UInt16, DType::UInt32, DType::UInt64};

}  // namespace ortops

// One run of a kernel: its inputs, and the memory and threads that the host lends it.
#pragma once

#include <optional>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace ortops {

struct Op;

class Call {
 public:
  // Inputs and outputs are numbered as the op declares them.
  const Tensor& input(size_t index) const { return *slot(index); }

  const Tensor* optional_input(size_t index) const {
    const std::optional<Tensor>& input = slot(index);
    return input ? &*input : nullptr;
  }

  // Null for an optional output that the node leaves out, and possibly for an empty one.
  template <class T>
  T* output(size_t index, const Shape& shape) {
    return static_cast<T*>(checked_allocate(index, shape));
  }

  // Runs task(0) to task(count - 1), which start in that order. Uses the host's threads if
  // `nanoseconds` of work in all repays waking them.
  void run_tasks(int64_t count, double nanoseconds, FunctionRef<void(int64_t)> task);

 protected:
  explicit Call(const Op& op);
  ~Call() = default;

  // The host sets each input that is given.
  void set_input(size_t index, Shape shape, const void* data);

  using RawTask = void (*)(void* state, size_t index);
  virtual void* allocate(size_t index, const Shape& shape) = 0;
  virtual void parallel_for(size_t count, RawTask task, void* state) = 0;

  const Op& op_;

 private:
  // This many inputs are kept in the object, so that most calls allocate no list of them.
  static constexpr size_t kNearInputs = 8;

  const std::optional<Tensor>& slot(size_t index) const {
    return index < kNearInputs ? near_inputs_[index] : far_inputs_[index - kNearInputs];
  }
  void* checked_allocate(size_t index, const Shape& shape);

  std::optional<Tensor> near_inputs_[kNearInputs];
  std::vector<std::optional<Tensor>> far_inputs_;
};

}  // namespace ortops

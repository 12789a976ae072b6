#include "core/call.h"

#include <atomic>
#include <exception>

#include "core/op.h"

namespace ortops {
namespace {

constexpr double kNanosecondsWorthThreads = 40e3;

struct SharedTasks {
  FunctionRef<void(int64_t)> task;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};
};

// Ignores the host's index and takes tasks in order: callers put the longest first.
void run_next_task(void* state, size_t) {
  auto& shared = *static_cast<SharedTasks*>(state);
  if (shared.failed) return;
  try {
    shared.task(shared.next.fetch_add(1));
  } catch (...) {
    // No exception may unwind through the host's threads.
    const bool is_first = !shared.failed.exchange(true);
    if (is_first) shared.failure = std::current_exception();
  }
}

}  // namespace

Call::Call(const Op& op) : op_(op) {
  if (op.inputs.size() > kNearInputs) far_inputs_.resize(op.inputs.size() - kNearInputs);
}

void Call::set_input(size_t index, Shape shape, const void* data) {
  const Port& port = op_.inputs[index];
  auto& input = const_cast<std::optional<Tensor>&>(slot(index));
  input = Tensor{port.name, port.type, std::move(shape), data};
}

void* Call::checked_allocate(size_t index, const Shape& shape) {
  byte_count(shape, op_.outputs[index].type);  // Refuses a size that overflows.
  return allocate(index, shape);
}

void Call::run_tasks(int64_t count, double nanoseconds, FunctionRef<void(int64_t)> task) {
  if (count <= 1 || nanoseconds < kNanosecondsWorthThreads) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  SharedTasks shared{task};
  parallel_for(static_cast<size_t>(count), run_next_task, &shared);
  if (shared.failed) std::rethrow_exception(shared.failure);
}

}  // namespace ortops

#include "core/op.h"

#include <atomic>
#include <exception>

namespace ortops {
namespace {

struct SharedTasks {
  const std::function<void(int64_t)>& task;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};
};

// Ignores the host's index and takes tasks in order: callers put the longest first.
void run_next_task(void* state, size_t) {
  auto& shared = *static_cast<SharedTasks*>(state);
  if (shared.failed) return;
  try {
    shared.task(shared.next++);
  } catch (...) {
    if (!shared.failed.exchange(true)) shared.failure = std::current_exception();
  }
}

}  // namespace

void Call::run_on_threads(int64_t count, const std::function<void(int64_t)>& task) {
  SharedTasks shared{task};
  parallel_for(static_cast<size_t>(count), run_next_task, &shared);
  if (shared.failed) std::rethrow_exception(shared.failure);
}

std::string describe_failure(std::string_view op) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return text(op) + ": out of memory";
  } catch (const std::length_error&) {
    return text(op) + ": out of memory";
  } catch (const std::exception& error) {
    return text(op) + ": " + error.what();
  }
}

}  // namespace ortops

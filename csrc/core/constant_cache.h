#pragma once

#include <atomic>
#include <mutex>
#include <optional>

namespace ortops {

// Something prepared from an input, such as packed weights. It is made once per kernel if the
// input is constant, and otherwise once per call.
template <class Prepared>
class ConstantCache {
 public:
  explicit ConstantCache(bool input_is_constant) : constant_(input_is_constant) {}

  // Makes Prepared(source) if need be. `owner` keeps a result that is not cached alive.
  template <class Source>
  const Prepared& get(const Source& source, std::optional<Prepared>& owner) const {
    if (!constant_) return owner.emplace(source);
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!cached_) cached_.emplace(source);
      ready_.store(true, std::memory_order_release);
    }
    return *cached_;
  }

 private:
  bool constant_;
  mutable std::atomic<bool> ready_{false};
  mutable std::mutex mutex_;
  mutable std::optional<Prepared> cached_;
};

}  // namespace ortops

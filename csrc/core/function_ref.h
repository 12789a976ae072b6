#pragma once

namespace ortops {

template <class Signature>
class FunctionRef;

// A parameter that takes any callable. It neither copies nor allocates, so it must not be kept.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable) : callable_(&callable), invoke_(invoke<Callable>) {}

  Result operator()(Arguments... arguments) const { return invoke_(callable_, arguments...); }

 private:
  template <class Callable>
  static Result invoke(const void* callable, Arguments... arguments) {
    return (*static_cast<const Callable*>(callable))(arguments...);
  }

  const void* callable_;
  Result (*invoke_)(const void*, Arguments...);
};

}  // namespace ortops

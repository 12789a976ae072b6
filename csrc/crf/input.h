// The inputs that the CRF ops share: emission, transition, lengths?, offsets?, mask?.
#pragma once

#include <algorithm>

#include "core/op.h"
#include "core/sequences.h"
#include "simd/dispatch.h"

namespace ortops {

constexpr DType kCrfTypes[] = {DType::Float, DType::Double, DType::Float16};

inline DType score_type(DType emission) { return emission == DType::Double ? DType::Double : DType::Float; }

inline std::vector<Port> crf_ports(DType type) {
  return {{"emission", type},
          {"transition", type},
          {"lengths", DType::Int64, true},
          {"offsets", DType::Int64, true},
          {"mask", DType::Bool, true}};
}

class CrfInput {
 public:
  CrfInput(const Call& call, const simd::Target& target);

  const simd::Target& target;
  const Tensor& emission;
  const Tensor& transition;
  const Sequences sequences;
  const int64_t tags;

  // The sequences that are not empty, longest first.
  std::vector<Sequence> longest_first() const;

  // Whether a sequence's emissions can be read where they are.
  template <class Real>
  bool in_place(const Sequence& sequence) const {
    return !sequence.holes && element_bytes(emission.type) == sizeof(Real);
  }

  // A sequence's emissions as [length][tags], copied to `staging` unless they are in place.
  template <class Real>
  const Real* rows(const Sequence& sequence, Real* staging) const {
    if (in_place<Real>(sequence)) return emission.as<Real>() + sequence.first_row * tags;
    if (!sequence.holes) {
      read(emission, sequence.first_row * tags, sequence.length * tags, staging);
    } else {
      sequence.for_each_row(
          [&](int64_t step, int64_t row) { read(emission, row * tags, tags, staging + step * tags); });
    }
    return staging;
  }

  // The transition, checked.
  template <class Real>
  std::vector<Real> read_transition() const {
    std::vector<Real> values(static_cast<size_t>((tags + 2) * tags));
    read(transition, 0, (tags + 2) * tags, values.data());
    int invalid = 0;
    for (Real value : values) invalid |= !(value < static_cast<Real>(__builtin_inff()));
    for (int64_t row = 0; invalid && row < tags + 2; ++row) check_row(transition, row, {row});
    return values;
  }

  // For a sequence whose scores came out as NaN or +inf. Blames the call's first bad emission, or else overflow.
  [[noreturn]] void refuse(int64_t sequence) const;

 private:
  template <class Real>
  void read(const Tensor& tensor, int64_t first, int64_t count, Real* to) const {
    if (tensor.type == DType::Double) {
      std::transform(tensor.as<double>() + first, tensor.as<double>() + first + count, to,
                     [](double value) { return static_cast<Real>(value); });
    } else if (tensor.type == DType::Float) {
      std::copy_n(tensor.as<float>() + first, count, to);
    } else if constexpr (sizeof(Real) == sizeof(float)) {
      target.widen_halves(tensor.as<uint16_t>() + first, to, count);
    } else {
      std::vector<float> floats(static_cast<size_t>(count));
      read(tensor, first, count, floats.data());
      std::copy(floats.begin(), floats.end(), to);
    }
  }

  void check_row(const Tensor& tensor, int64_t row, Shape position) const;
};

}  // namespace ortops

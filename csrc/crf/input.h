// The inputs that the ops on a CRF share: emission, transition, lengths?, offsets?, mask?.
//
// `transition` is [K+2,K]: the scores of starting, of stopping, and then of each move [from][to].
#pragma once

#include <algorithm>
#include <type_traits>

#include "core/op.h"
#include "core/sequences.h"
#include "crf/kernels.h"

namespace ortops::crf {

enum SharedInput { kEmission, kTransition, kLengths, kOffsets, kMask, kSharedInputCount };

// The rows of `transition`.
constexpr int64_t kStartRow = 0;
constexpr int64_t kStopRow = 1;
constexpr int64_t kFirstMoveRow = 2;

constexpr DType kEmissionTypes[] = {DType::Float, DType::Double, DType::Float16};

// The type in which scores are added and reported.
inline DType score_type(DType emission) {
  return emission == DType::Double ? DType::Double : DType::Float;
}

// The factory of Class<float> or Class<double>, by score_type.
template <template <class Real> class Class>
KernelFactory kernel_for(DType emission) {
  if (score_type(emission) == DType::Double) return make_kernel<Class<double>>;
  return make_kernel<Class<float>>;
}

// Declares the shared inputs, and the sizes K, B and T.
void declare_shared_inputs(Op& op, DType type);

// Those inputs in one call, with their shapes checked.
class CrfInput {
 public:
  CrfInput(const Call& call, const KernelTable& table);

  const Tensor& emission;
  const Tensor& transition;
  const Sequences sequences;
  const int64_t tags;

  // Before any transition is packed.
  void use_table(const KernelTable& table) { table_ = &table; }

  template <class Real>
  const Kernels<Real>& kernels() const {
    if constexpr (std::is_same_v<Real, float>) {
      return table_->floats;
    } else {
      return table_->doubles;
    }
  }

  // Whether a sequence's emissions can be read where they are.
  template <class Real>
  bool in_place(const Sequence& sequence) const {
    return !sequence.holes && element_bytes(emission.type) == sizeof(Real);
  }

  // A sequence's emissions as [length][tags], copied to `staging` unless they are in place.
  template <class Real>
  const Real* rows(const Sequence& sequence, Real* staging) const {
    if (in_place<Real>(sequence)) return emission.as<Real>() + sequence.first_row * tags;
    stage(sequence, staging);
    return staging;
  }

  // The transition, checked.
  template <class Real>
  std::vector<Real> read_transition() const;

  // For a sequence whose scores came out as NaN or +inf. Blames the call's first bad emission, or
  // else overflow.
  [[noreturn]] void refuse(int64_t sequence) const;

 private:
  template <class Real>
  void stage(const Sequence& sequence, Real* staging) const;
  template <class Real>
  void read(const Tensor& tensor, int64_t first, int64_t count, Real* to) const;
  void check_row(const Tensor& tensor, int64_t row, Shape position) const;

  const KernelTable* table_;
};

}  // namespace ortops::crf

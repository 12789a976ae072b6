// The vector type of the instruction set that this file is compiled for, and arithmetic on it.
// Only *.simd.cc files include it; target.h has the rules for those.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if ORTOPS_VECTOR_BYTES == 64 && defined(__AVX512F__)
#define ORTOPS_X86(intrinsic) _mm512_##intrinsic
#define ORTOPS_AVX512 1
#elif ORTOPS_VECTOR_BYTES == 32 && defined(__AVX2__)
#define ORTOPS_X86(intrinsic) _mm256_##intrinsic
#define ORTOPS_AVX2 1
#elif ORTOPS_VECTOR_BYTES == 16 && defined(__SSE2__)
#define ORTOPS_X86(intrinsic) _mm_##intrinsic
#elif ORTOPS_VECTOR_BYTES == 16 && defined(__aarch64__)
#define ORTOPS_NEON 1
#include <arm_neon.h>
#endif
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>  // Far quicker to compile.
#endif

#ifdef ORTOPS_SANITIZED  // Instrumenting every unrolled copy takes the compiler many minutes.
#define ORTOPS_INLINE inline
#define ORTOPS_UNROLL
#define ORTOPS_UNROLL_TWICE
#define ORTOPS_UNROLL_FULLY
#define ORTOPS_INLINE_LAMBDA
#else
#define ORTOPS_INLINE [[gnu::always_inline]] inline
#define ORTOPS_UNROLL _Pragma("GCC unroll 16")
#define ORTOPS_UNROLL_TWICE _Pragma("GCC unroll 2")
#define ORTOPS_UNROLL_FULLY _Pragma("GCC unroll 32")
#define ORTOPS_INLINE_LAMBDA __attribute__((always_inline))
#endif

// Unnamed, so that no function built for one instruction set is visible to another.
namespace ortops::simd {
namespace {

constexpr int kVectorBytes = ORTOPS_VECTOR_BYTES;
#if ORTOPS_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T, int kBytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(kBytes)));
};
template <class T>
using Vec = typename VectorOf<T, kVectorBytes>::type;

// The integer as wide as Real.
template <class Real>
using Bits = std::conditional_t<sizeof(Real) == sizeof(float), int32_t, int64_t>;

// What comparing vectors gives: all ones in each lane where it holds. `mask ? a : b` picks by lane.
template <class Real>
using Mask = Vec<Bits<Real>>;

template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class Real>
constexpr bool kIsFloat = std::is_same_v<Real, float>;

template <class Real>
constexpr Real kInfinity = static_cast<Real>(__builtin_inff());

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls use(Constant<value>), for a value from 1 to kMost; a larger one counts as kMost.
// A loop over that many vectors can then be unrolled, and keep them in registers.
template <int kMost, class Use>
ORTOPS_INLINE void with_constant(int64_t value, Use use) {
  if constexpr (kMost > 1) {
    if (value < kMost) return with_constant<kMost - 1>(value, use);
  }
  use(Constant<kMost>{});
}

ORTOPS_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

template <class T>
ORTOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // Unlike adding 0, this keeps the sign of a zero.
}

template <class T>
ORTOPS_INLINE Vec<T> load(const T* from) {
  Vec<T> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

// `to` is aligned for a vector.
template <class V>
ORTOPS_INLINE void store(Element<V>* to, V vector) {
  *reinterpret_cast<V*>(to) = vector;
}

// Asks for `count` values, from `distance` values on, to be brought into the cache. They need not
// exist.
template <class T>
ORTOPS_INLINE void prefetch(const T* from, int64_t distance, int64_t count) {
  constexpr uintptr_t kCacheLine = 64;
  const uintptr_t first = reinterpret_cast<uintptr_t>(from) + distance * sizeof(T);
  for (uintptr_t at = 0; at < count * sizeof(T); at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + at));
  }
}

// True in the first `count` lanes.
template <class Real>
ORTOPS_INLINE Mask<Real> first_lanes(int count) {
  Mask<Real> lane;
  ORTOPS_UNROLL
  for (int index = 0; index < kLanes<Real>; ++index) lane[index] = index;
  return lane < splat<Bits<Real>>(count);
}

// The first `count` lanes, 1 or more. The rest are 0, and their memory is not touched.
template <class Real>
ORTOPS_INLINE Vec<Real> load_first(const Real* from, int count) {
#if defined(ORTOPS_AVX512)
  const unsigned lanes = (1u << count) - 1;
  if constexpr (kIsFloat<Real>) {
    return _mm512_maskz_loadu_ps(static_cast<__mmask16>(lanes), from);
  } else {
    return _mm512_maskz_loadu_pd(static_cast<__mmask8>(lanes), from);
  }
#elif defined(ORTOPS_AVX2)
  const auto lanes = reinterpret_cast<__m256i>(first_lanes<Real>(count));
  if constexpr (kIsFloat<Real>) {
    return _mm256_maskload_ps(from, lanes);
  } else {
    return _mm256_maskload_pd(from, lanes);
  }
#else
  Vec<Real> vector{};
  ORTOPS_UNROLL
  for (int lane = 0; lane < kLanes<Real>; ++lane) {
    if (lane < count) vector[lane] = from[lane];
  }
  return vector;
#endif
}

// Both give NaN if b is NaN. What a NaN in a gives is left open.
template <class V>
ORTOPS_INLINE V min(V a, V b) {
#if defined(ORTOPS_X86)
  if constexpr (kIsFloat<Element<V>>) return ORTOPS_X86(min_ps)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
ORTOPS_INLINE V max(V a, V b) {
#if defined(ORTOPS_X86)
  if constexpr (kIsFloat<Element<V>>) {
    return ORTOPS_X86(max_ps)(a, b);
  } else {
    return ORTOPS_X86(max_pd)(a, b);
  }
#elif defined(ORTOPS_NEON)
  if constexpr (kIsFloat<Element<V>>) {
    return vmaxq_f32(a, b);
  } else {
    return vmaxq_f64(a, b);
  }
#else
  return a > b ? a : b;
#endif
}

// a * b + c, rounded once where the instruction set can.
template <class V>
ORTOPS_INLINE V multiply_add(V a, V b, V c) {
#if defined(ORTOPS_AVX512) || defined(ORTOPS_AVX2)
  if constexpr (kIsFloat<Element<V>>) {
    return ORTOPS_X86(fmadd_ps)(a, b, c);
  } else {
    return ORTOPS_X86(fmadd_pd)(a, b, c);
  }
#elif defined(ORTOPS_NEON)
  if constexpr (kIsFloat<Element<V>>) {
    return vfmaq_f32(c, a, b);
  } else {
    return vfmaq_f64(c, a, b);
  }
#else
  return a * b + c;
#endif
}

// a + b. Recent x86 cores run add and max on the same pipes; a * 1 + b is as exact and runs on
// others.
template <class Real>
struct Adder {
#if defined(ORTOPS_AVX512) || defined(ORTOPS_AVX2)
  Vec<Real> one = splat(Real{1});
  // Hides the value of `one`, or the compiler would turn the product back into an add.
  ORTOPS_INLINE Adder() { asm("" : "+v"(one)); }
  ORTOPS_INLINE Vec<Real> operator()(Vec<Real> a, Vec<Real> b) const {
    return multiply_add(a, one, b);
  }
#else
  ORTOPS_INLINE Vec<Real> operator()(Vec<Real> a, Vec<Real> b) const { return a + b; }
#endif
};

// Bit i is set where a[i] >= b[i].
template <class V>
ORTOPS_INLINE uint64_t at_least(V a, V b) {
#if defined(ORTOPS_AVX512)
  if constexpr (kIsFloat<Element<V>>) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
  }
#elif defined(ORTOPS_X86)
  const auto holds = reinterpret_cast<V>(a >= b);
  if constexpr (kIsFloat<Element<V>>) {
    return static_cast<unsigned>(ORTOPS_X86(movemask_ps)(holds));
  } else {
    return static_cast<unsigned>(ORTOPS_X86(movemask_pd)(holds));
  }
#else
  const auto holds = a >= b;
  uint64_t bits = 0;
  ORTOPS_UNROLL
  for (int lane = 0; lane < kLanes<Element<V>>; ++lane) bits |= holds[lane] & (1u << lane);
  return bits;
#endif
}

// Notes whether any value that it saw was NaN or +inf.
template <class Real>
struct Validity {
  Mask<Real> valid = splat<Bits<Real>>(-1);

  ORTOPS_INLINE void see(Vec<Real> values) { valid &= values < splat(kInfinity<Real>); }
  ORTOPS_INLINE bool holds() const {
    Bits<Real> all = -1;
    ORTOPS_UNROLL
    for (int lane = 0; lane < kLanes<Real>; ++lane) all &= valid[lane];
    return all != 0;
  }
};

// Reads rows that end part of the way through their last vector.
template <class Real>
struct RowReader {
  int64_t last;  // The index of that vector.
  int tail;      // How many of its lanes are in the row: 1 or more.

  ORTOPS_INLINE explicit RowReader(int64_t width)
      : last((width - 1) / kLanes<Real>), tail(static_cast<int>(width - last * kLanes<Real>)) {}
  ORTOPS_INLINE Vec<Real> operator()(const Real* row, int64_t vector) const {
    const Real* from = row + vector * kLanes<Real>;
    return vector < last ? load(from) : load_first(from, tail);
  }
};

}  // namespace
}  // namespace ortops::simd

// Each loop reads a row from memory once, and writes it once. In between, the row stays in the
// nearest cache: its range is known only when all of it has been seen.
//
// A row's result does not depend on the rows beside it.
#include "int8/activations.h"
#include "simd/lanes.h"

namespace ortops::int8 {
namespace {

constexpr int kWidth = kLanes<float>;

// One vector of a row, of which only the last may be partial.
template <bool kIsWhole>
struct Chunk {
  int64_t at;
  int count;

  ORTOPS_INLINE size_t bytes() const { return (kIsWhole ? kWidth : count) * sizeof(float); }
  template <class T>
  ORTOPS_INLINE Vec<T> load(const T* row) const {
    if constexpr (kIsWhole) return simd::load(row + at);
    Vec<T> vector{};
    __builtin_memcpy(&vector, row + at, bytes());
    return vector;
  }
  ORTOPS_INLINE void store(float* row, Floats vector) const {
    __builtin_memcpy(row + at, &vector, bytes());
  }
  // With `filler` in the lanes beyond the row.
  ORTOPS_INLINE Floats inside(Floats vector, Floats filler) const {
    if constexpr (kIsWhole) return vector;
    return first_lanes<float>(count) ? vector : filler;
  }
};

template <class Use>
ORTOPS_INLINE void for_chunks(int64_t width, Use use) {
  int64_t at = 0;
  for (; at + kWidth <= width; at += kWidth) use(Chunk<true>{at, kWidth});
  if (at < width) use(Chunk<false>{at, static_cast<int>(width - at)});
}

// Calls use(first row, Constant<number of rows>).
template <class Use>
ORTOPS_INLINE void for_rows(const Block& block, Use use) {
  int64_t row = block.begin;
  for (; row + kRowsAtOnce <= block.end; row += kRowsAtOnce) use(row, Constant<kRowsAtOnce>{});
  for (; row < block.end; ++row) use(row, Constant<1>{});
}

// This chunk of the rows from `first` on, in float.
template <class Part, int kRows>
ORTOPS_INLINE void read_sums(const Sums& sums, int64_t first, int64_t first_column, Part chunk,
                             Floats (&values)[kRows]) {
  const Floats scale = chunk.load(sums.scale + first_column);
  const Floats total = chunk.load(sums.total + first_column);
  const Floats bias = chunk.load(sums.bias + first_column);
  ORTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const float* range = sums.ranges + 2 * (first + row);
    const Vec<int32_t> sum = chunk.load(sums.data + (first + row) * sums.stride + first_column);
    const Floats stepped = __builtin_convertvector(sum, Floats) * range[0];
    values[row] = multiply_add(stepped, scale, multiply_add(splat(range[1]), total, bias));
  }
}

// Four vectors of values from 0 to 255, each rounded to the nearest byte.
ORTOPS_INLINE Vec<uint8_t> as_bytes(const Floats (&levels)[4]) {
#if defined(ORTOPS_AVX2) || (defined(ORTOPS_X86) && ORTOPS_VECTOR_BYTES == 16)
  const auto halves = [&](int first) ORTOPS_INLINE_LAMBDA {
    return ORTOPS_X86(packs_epi32)(ORTOPS_X86(cvtps_epi32)(levels[first]),
                                   ORTOPS_X86(cvtps_epi32)(levels[first + 1]));
  };
  auto packed = ORTOPS_X86(packus_epi16)(halves(0), halves(2));
#ifdef ORTOPS_AVX2  // It packs each half of a vector apart.
  packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
  return reinterpret_cast<Vec<uint8_t>>(packed);
#else
  using Quarter = VectorOf<uint8_t, kWidth>::type;
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  Quarter quarters[4];
  ORTOPS_UNROLL
  for (int part = 0; part < 4; ++part) {
    const auto bits = reinterpret_cast<Mask<float>>(levels[part] + kRounder);
    quarters[part] = __builtin_convertvector(bits, Quarter);
  }
  return load(reinterpret_cast<const uint8_t*>(quarters));
#endif
}

// `row` lies in the scratch, where it may be read up to the pitch.
ORTOPS_INLINE void write_bytes(const float* row, int64_t width, float lowest, float step,
                               uint8_t* bytes) {
  const float inverse = 1 / (step > __FLT_MIN__ ? step : __FLT_MIN__);
  for (int64_t at = 0; at < width; at += kVectorBytes) {
    Floats levels[4];
    ORTOPS_UNROLL
    for (int part = 0; part < 4; ++part) {
      levels[part] = (load(row + at + part * kWidth) - lowest) * inverse;
    }
    const Vec<uint8_t> packed = as_bytes(levels);
    if (at + kVectorBytes <= width) {
      __builtin_memcpy(bytes + at, &packed, kVectorBytes);
    } else {
      __builtin_memcpy(bytes + at, &packed, static_cast<size_t>(width - at));
    }
  }
}

// Quantises kRows rows. read(chunk, values) gives that chunk of each.
template <int kRows, class Read>
ORTOPS_INLINE void quantize_rows(const Block block, int64_t first, const Bytes bytes, Read read) {
  Floats lowest[kRows];
  Floats highest[kRows];
  Floats spoilt[kRows];  // 0 until a value is NaN or infinite.
  ORTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    lowest[row] = splat(kInfinity<float>);
    highest[row] = -lowest[row];
    spoilt[row] = Floats{};
  }
  for_chunks(block.width, [&](auto chunk) ORTOPS_INLINE_LAMBDA {
    Floats values[kRows];
    read(chunk, values);
    const Floats factor = chunk.load(bytes.factor);
    const Floats shift = chunk.load(bytes.shift);
    ORTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats balanced = multiply_add(values[row], factor, shift);
      store(block.scratch + row * block.pitch + chunk.at, balanced);
      lowest[row] = min(lowest[row], chunk.inside(balanced, lowest[row]));
      highest[row] = max(highest[row], chunk.inside(balanced, highest[row]));
      spoilt[row] = multiply_add(chunk.inside(balanced, Floats{}), Floats{}, spoilt[row]);
    }
  });
  ORTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const float low = sum_of_lanes(spoilt[row])[0] - max_of_lanes(-lowest[row])[0];
    const float step = (max_of_lanes(highest[row])[0] - low) / 255;
    bytes.ranges[2 * (first + row)] = step;
    bytes.ranges[2 * (first + row) + 1] = low;
    write_bytes(block.scratch + row * block.pitch, block.width, low, step,
                bytes.data + (first + row) * block.width);
  }
}

void quantize(const Block& block, const float* x, const Bytes& bytes) {
  const int64_t width = block.width;
  for_rows(block, [&](int64_t first, auto count) ORTOPS_INLINE_LAMBDA {
    constexpr int kRows = count.value;
    quantize_rows<kRows>(block, first, bytes, [&](auto chunk, auto& values) ORTOPS_INLINE_LAMBDA {
      ORTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) values[row] = chunk.load(x + (first + row) * width);
    });
  });
}

void dequantize(const Block& block, const Sums& given, float* y) {
  const Sums sums = given;  // A copy, which no store can be suspected of changing.
  const int64_t width = block.width;
  for_rows(block, [&](int64_t first, auto count) ORTOPS_INLINE_LAMBDA {
    constexpr int kRows = count.value;
    for_chunks(width, [&](auto chunk) ORTOPS_INLINE_LAMBDA {
      Floats values[kRows];
      read_sums(sums, first, 0, chunk, values);
      ORTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) chunk.store(y + (first + row) * width, values[row]);
    });
  });
}

template <Function kFunction, bool kIsGated>
void activate_with(const Block& block, const Sums sums, const Activation how, const Bytes& bytes) {
  const int64_t width = block.width;
  const Floats limit = splat(how.limit);
  for_rows(block, [&](int64_t first, auto count) ORTOPS_INLINE_LAMBDA {
    constexpr int kRows = count.value;
    quantize_rows<kRows>(block, first, bytes, [&](auto chunk, auto& values) ORTOPS_INLINE_LAMBDA {
      read_sums(sums, first, 0, chunk, values);
      ORTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats gate = kIsGated ? lowered_to(values[row], limit) : values[row];
        values[row] = activated<kFunction>(gate, how.slope);
      }
      if constexpr (kIsGated) {
        Floats linear[kRows];
        read_sums(sums, first, width, chunk, linear);
        ORTOPS_UNROLL
        for (int row = 0; row < kRows; ++row) {
          values[row] *= lowered_to(raised_to(linear[row], -limit), limit) + how.offset;
        }
      }
    });
  });
}

template <Function kFunction>
constexpr auto loop_for(bool is_gated) {
  return is_gated ? activate_with<kFunction, true> : activate_with<kFunction, false>;
}

void activate(const Block& block, const Sums& sums, const Activation& how, const Bytes& bytes) {
  switch (how.function) {
    case Function::Gelu:
      return loop_for<Function::Gelu>(how.is_gated)(block, sums, how, bytes);
    case Function::GeluTanh:
      return loop_for<Function::GeluTanh>(how.is_gated)(block, sums, how, bytes);
    case Function::Relu:
      return loop_for<Function::Relu>(how.is_gated)(block, sums, how, bytes);
    case Function::Silu:
      return loop_for<Function::Silu>(how.is_gated)(block, sums, how, bytes);
  }
}

template <int kRows>
void normalize_rows(const Block block, int64_t first, const Sums sums, const Norm norm,
                    const Bytes& bytes) {
  const int64_t width = block.width;
  const auto kept = [&](int64_t row) ORTOPS_INLINE_LAMBDA { return norm.kept + row * width; };
  const auto average = [=](Floats total) ORTOPS_INLINE_LAMBDA {
    return sum_of_lanes(total) / static_cast<float>(width);
  };

  Floats mean[kRows] = {};
  for_chunks(width, [&](auto chunk) ORTOPS_INLINE_LAMBDA {
    Floats values[kRows];
    read_sums(sums, first, 0, chunk, values);
    ORTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats sum = values[row] + chunk.load(norm.residual + (first + row) * width);
      chunk.store(kept(first + row), sum);
      mean[row] += chunk.inside(sum, Floats{});
    }
  });
  for (Floats& each : mean) each = norm.is_centred ? average(each) : Floats{};

  Floats spread[kRows] = {};
  for_chunks(width, [&](auto chunk) ORTOPS_INLINE_LAMBDA {
    ORTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats deviation = chunk.inside(chunk.load(kept(first + row)) - mean[row], Floats{});
      spread[row] = multiply_add(deviation, deviation, spread[row]);
    }
  });
  for (Floats& each : spread) each = splat(1 / __builtin_sqrtf(average(each)[0] + norm.epsilon));

  quantize_rows<kRows>(block, first, bytes, [&](auto chunk, auto& values) ORTOPS_INLINE_LAMBDA {
    const Floats gain = chunk.load(norm.gain);
    const Floats shift = chunk.load(norm.shift);
    ORTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats standard = (chunk.load(kept(first + row)) - mean[row]) * spread[row];
      values[row] = multiply_add(standard, gain, shift);
      if (!norm.keeps_sum) chunk.store(kept(first + row), values[row]);
    }
  });
}

void normalize(const Block& block, const Sums& sums, const Norm& norm, const Bytes& bytes) {
  for_rows(block, [&](int64_t first, auto count) {
    normalize_rows<count.value>(block, first, sums, norm, bytes);
  });
}

}  // namespace

const RowTable RowTable::ORTOPS_TARGET = {int8::quantize, int8::dequantize, int8::activate,
                                          int8::normalize};

}  // namespace ortops::int8

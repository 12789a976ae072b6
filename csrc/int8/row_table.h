// The table of the loops that lie between two int8 products, and the plain data that they work on.
// rows.simd.cc fills it for each instruction set. As simd/target.h explains, no function here may
// have a body.
#pragma once

#include <cstdint>

#include "simd/target.h"

namespace ortops::int8 {

// A loop takes so many rows side by side, which share each load of the columns' constants.
constexpr int kRowsAtOnce = 4;

// Some columns of an integer product. In float, an element is
// sum * its row's step * scale + its row's lowest * total + bias.
struct Sums {
  const int32_t* data;
  int64_t stride;       // From one row to the next.
  const float* ranges;  // [rows][2]: step and lowest.
  const float* scale;
  const float* total;
  const float* bias;
};

// Where rows go as bytes, each element after it has become x * factor + shift.
struct Bytes {
  uint8_t* data;
  float* ranges;  // [rows][2].
  const float* factor;
  const float* shift;
};

enum class Function { Gelu, GeluTanh, Relu, Silu };

struct Activation {
  Function function;
  bool is_gated;
  float slope;
  float limit;
  float offset;
};

struct Norm {
  bool is_centred;
  bool keeps_sum;
  float epsilon;
  const float* gain;
  const float* shift;
  const float* residual;
  float* kept;
};

// The rows of one task.
struct Block {
  int64_t begin;
  int64_t end;
  int64_t width;   // 1 or more.
  float* scratch;  // Aligned, for kRowsAtOnce rows of `pitch`.
  int64_t pitch;   // The width, rounded up to a multiple of kPitchStep.
};
constexpr int64_t kPitchStep = 64;

struct RowTable {
  void (*quantize)(const Block&, const float* x, const Bytes&);
  void (*dequantize)(const Block&, const Sums&, float* y);
  void (*activate)(const Block&, const Sums&, const Activation&, const Bytes&);
  void (*normalize)(const Block&, const Sums&, const Norm&, const Bytes&);

  ORTOPS_ONE_PER_TARGET(RowTable);
};

}  // namespace ortops::int8

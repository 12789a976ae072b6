// The table of attention's vector loop, and the plain data that it works on.
// attention.simd.cc fills it for each instruction set. As simd/target.h explains, no function here
// may have a body.
#pragma once

#include <cstdint>

#include "simd/target.h"

namespace ortops::packed {

// The most queries and keys whose scores exist at one time.
constexpr int64_t kQueryBlock = 64;
constexpr int64_t kKeyBlock = 96;

// One head's columns of a matrix.
template <class Float>
struct HeadColumns {
  Float* data;
  int64_t stride;  // From one row to the next.
};

// One head of one sequence, which is not empty. Rows count from the sequence's first.
struct AttentionHead {
  int64_t length;
  int64_t key_size;    // d.
  int64_t value_size;  // dv.
  float scale;
  HeadColumns<const float> query;
  HeadColumns<const float> key;
  HeadColumns<const float> value;
  HeadColumns<float> context;
  const float* key_bias;      // [length], or null.
  const float* bias;          // [bias_size][bias_size], or null.
  int64_t bias_size;          // P.
  const int64_t* positions;   // [length], or null for 0, 1, 2, ...
  const AttentionHead* next;  // The head that is likely to follow, or null.
};

// Aligned scratch. `width` is dv, rounded up to whole vectors.
struct AttentionScratch {
  float* queries;  // [d][kQueryBlock].
  float* scores;   // [kKeyBlock][kQueryBlock].
  float* sums;     // [kQueryBlock][width].
  float* keys;     // [length][d].
  float* values;   // [length][width].
};

struct AttentionTable {
  int lanes;
  // Writes the context of the queries from `begin` up to `end`.
  void (*attend)(const AttentionHead&, int64_t begin, int64_t end, const AttentionScratch&);

  ORTOPS_ONE_PER_TARGET(AttentionTable);
};

}  // namespace ortops::packed

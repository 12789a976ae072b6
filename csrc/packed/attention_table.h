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
// Keys that no query of a block sees are skipped in chunks of this many.
constexpr int64_t kKeyChunk = 32;
// MaskedAttention drops a key whose term lies more than this below the query's highest.
constexpr float kDroppingGap = 1000;

// One head's columns of a matrix.
template <class Float>
struct HeadColumns {
  Float* data;
  int64_t stride;  // From one row to the next.
};

// An entry for each query's position and each key's. `data` is null if there is none.
template <class T>
struct Grid {
  const T* data;
  int64_t query_stride;  // 0 if all queries have the same.
};

// A row's table, read at the column that the index gives for the pair of query and key.
struct RelativeTerm {
  Grid<int64_t> index;
  HeadColumns<const float> table;
};

// What a query sees of a chunk of keys, as bits.
constexpr uint8_t kSeesSome = 1;
constexpr uint8_t kHasTerms = 2;  // The mask or the bias changes some score.

// Which keys each query drops. Without one, `sights` is null and none is dropped.
struct Survey {
  float* floors;    // [rows]: the lowest term that keeps a key.
  uint8_t* sights;  // [rows][chunks].
  int64_t chunks;
  int64_t row_step;  // 1 if each query has a row, and 0 if they share one.
};

// All that goes into the scores beside queries and keys. attention_terms.h reads it.
struct ScoreTerms {
  const int64_t* positions;  // [length], or null for 0, 1, 2, ...
  Grid<uint8_t> mask;
  Grid<float> bias;
  float fill;
  RelativeTerm by_query;
  RelativeTerm by_key;
  Survey survey;
};

// One head of one sequence, which is not empty. Rows count from the sequence's first.
struct AttentionHead {
  int64_t length;
  int64_t key_size;    // d.
  int64_t value_size;  // dv.
  float scale;
  float sink;  // -inf for none.
  HeadColumns<const float> query;
  HeadColumns<const float> key;
  HeadColumns<const float> value;
  HeadColumns<float> context;
  const float* key_bias;  // [length], or null.
  ScoreTerms terms;
  const AttentionHead* next;  // The head that is likely to follow, or null.
};

// Aligned scratch. `width` is dv, rounded up to whole vectors.
struct AttentionScratch {
  float* queries;   // [d][kQueryBlock].
  float* scores;    // [kKeyBlock][kQueryBlock].
  float* sums;      // [kQueryBlock][width].
  float* keys;      // [length][d].
  float* values;    // [length][width].
  uint8_t* sights;  // [chunks].
};

struct AttentionTable {
  int lanes;
  // Fills the survey's rows from `begin` up to `end`. `row` is scratch for whole chunks of floats.
  void (*survey)(const ScoreTerms&, int64_t length, int64_t begin, int64_t end, float* row);
  // Writes the context of the queries from `begin` up to `end`.
  void (*attend)(const AttentionHead&, int64_t begin, int64_t end, const AttentionScratch&);

  ORTOPS_ONE_PER_TARGET(AttentionTable);
};

}  // namespace ortops::packed

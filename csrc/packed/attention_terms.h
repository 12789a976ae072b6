// Reads a model's mask, bias and relative terms one query at a time, for attention.simd.cc.
//
// A key's term is what its score would be if its product were 0: bias + (mask ? 0 : fill). So
// score = (mask ? product : 0) + term.
#pragma once

#include "packed/attention_product.h"
#include "packed/attention_table.h"

namespace ortops::packed {
namespace {

// Calls use(k, the grid's entry for the query and the key first + k) for each k below `count`.
template <class T, class Use>
ORTOPS_INLINE void for_each_key(const ScoreTerms& terms, Grid<T> grid, int64_t query, int64_t first,
                                int64_t count, Use use) {
  if (const int64_t* positions = terms.positions) {
    const T* row = grid.data + positions[query] * grid.query_stride;
    for (int64_t k = 0; k < count; ++k) use(k, row[positions[first + k]]);
  } else {
    const T* row = grid.data + query * grid.query_stride + first;
    for (int64_t k = 0; k < count; ++k) use(k, row[k]);
  }
}

ORTOPS_INLINE void read_terms(const ScoreTerms& terms, int64_t query, int64_t first, int64_t count,
                              float* __restrict to) {
  if (terms.bias.data) {
    for_each_key(terms, terms.bias, query, first, count,
                 [=](int64_t k, float bias) ORTOPS_INLINE_LAMBDA { to[k] = bias; });
  } else {
    for (int64_t k = 0; k < count; ++k) to[k] = 0;
  }
  if (!terms.mask.data) return;
  const float fill = terms.fill;
  for_each_key(terms, terms.mask, query, first, count,
               [=](int64_t k, uint8_t shows) ORTOPS_INLINE_LAMBDA { to[k] += shows ? 0 : fill; });
}

// 1 where the product counts, and else 0.
ORTOPS_INLINE void read_mask(const ScoreTerms& terms, int64_t query, int64_t first, int64_t count,
                             float* __restrict to) {
  for_each_key(terms, terms.mask, query, first, count,
               [=](int64_t k, uint8_t shows) ORTOPS_INLINE_LAMBDA { to[k] = shows ? 1.0f : 0.0f; });
}

ORTOPS_INLINE void read_relative_terms(const ScoreTerms& terms, int64_t query, int64_t first,
                                       int64_t count, float* __restrict to) {
  for (int64_t k = 0; k < count; ++k) to[k] = 0;
  if (const HeadColumns<const float> table = terms.by_query.table; table.data) {
    const float* row = table.data + query * table.stride;
    for_each_key(terms, terms.by_query.index, query, first, count,
                 [=](int64_t k, int64_t column) ORTOPS_INLINE_LAMBDA { to[k] += row[column]; });
  }
  if (const HeadColumns<const float> table = terms.by_key.table; table.data) {
    const float* rows = table.data + first * table.stride;
    const auto add = [=](int64_t k, int64_t column)
                         ORTOPS_INLINE_LAMBDA { to[k] += rows[k * table.stride + column]; };
    for_each_key(terms, terms.by_key.index, query, first, count, add);
  }
}

// The lowest term that keeps a key. `row` is filled up to whole vectors.
ORTOPS_INLINE float floor_of(const float* row, int64_t count) {
  Floats tops = splat(-__FLT_MAX__);
  for (int64_t at = 0; at < count; at += kWidth) {
    const Floats next = load(row + at);
    tops = next > tops ? next : tops;
  }
  float top = tops[0];
  for (int lane = 1; lane < kWidth; ++lane) top = tops[lane] > top ? tops[lane] : top;
  return top - kDroppingGap;
}

ORTOPS_INLINE uint8_t sight_of(const float* chunk, int64_t count, float floor) {
  int dropped = 0;
  int plain = 0;
  for (int64_t k = 0; k < count; ++k) {
    dropped += chunk[k] < floor;
    plain += chunk[k] == 0;
  }
  return (dropped < count ? kSeesSome : 0) | (plain < count || dropped ? kHasTerms : 0);
}

void survey(const ScoreTerms& terms, int64_t length, int64_t begin, int64_t end, float* row) {
  const Survey& found = terms.survey;
  const int64_t whole_chunks = length / kKeyChunk;
  for (int64_t key = length; key < found.chunks * kKeyChunk; ++key) row[key] = -kInfinity<float>;
  for (int64_t query = begin; query < end; ++query) {
    read_terms(terms, query, 0, length, row);
    const float floor = floor_of(row, length);
    found.floors[query] = floor;
    uint8_t* sights = found.sights + query * found.chunks;
    for (int64_t chunk = 0; chunk < whole_chunks; ++chunk) {
      sights[chunk] = sight_of(row + chunk * kKeyChunk, kKeyChunk, floor);
    }
    if (const int64_t rest = length % kKeyChunk) {
      sights[whole_chunks] = sight_of(row + length - rest, rest, floor);
    }
    // A masked key loses its product even where its term comes to 0.
    if (!terms.mask.data || terms.fill == -kInfinity<float>) continue;
    read_mask(terms, query, 0, length, row);
    for (int64_t key = 0; key < length; key += kKeyChunk) {
      const int64_t last = smaller(key + kKeyChunk, length);
      int masked = 0;
      for (int64_t k = key; k < last; ++k) masked += row[k] == 0;
      if (masked) sights[key / kKeyChunk] |= kHasTerms;
    }
  }
}

// What the queries from `begin` up to `end` see of each chunk, taken together.
ORTOPS_INLINE void join_sights(const ScoreTerms& terms, int64_t length, int64_t begin, int64_t end,
                               uint8_t* __restrict to) {
  const Survey& found = terms.survey;
  if (!found.sights) {
    const uint8_t sight = kSeesSome | (terms.bias.data ? kHasTerms : 0);
    for (int64_t key = 0; key < length; key += kKeyChunk) to[key / kKeyChunk] = sight;
    return;
  }
  const int64_t chunks = found.chunks;
  for (int64_t chunk = 0; chunk < chunks; ++chunk) to[chunk] = 0;
  for (int64_t row = begin * found.row_step; row <= (end - 1) * found.row_step; ++row) {
    const uint8_t* sights = found.sights + row * chunks;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) to[chunk] |= sights[chunk];
  }
}

}  // namespace
}  // namespace ortops::packed

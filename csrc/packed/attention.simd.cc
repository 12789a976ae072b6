// Attention for one head of one sequence. A block of queries meets the keys a block at a time:
//
//   top'   = max(top, the block's scores)
//   carry  = exp(top - top')
//   total' = carry * total + sum over the block of exp(score - top')
//   sums'  = carry * sums  + sum over the block of exp(score - top') * value
//
// and the context is sums / total after the last block.
//
// Scores lie as [key][query], with a query in each lane. So the softmax never works across lanes,
// and only the queries are transposed. Spare lanes repeat the last query.
//
// Invariant: over the keys so far, `total` and `sums` are the softmax's denominator and numerator
// times exp(-top). `top` starts at the lowest float rather than -inf, so a score of -inf weighs 0
// even where there is no other. A sink is a first key with no value. Blocks of queries start at
// fixed rows of the sequence, and they alone decide the blocks of keys, so a query's result does
// not depend on how the work is cut.
#include "packed/attention_product.h"
#include "packed/attention_table.h"
#include "packed/attention_terms.h"
#include "simd/transpose.h"

namespace ortops::packed {
namespace {

constexpr int64_t kQueriesAtOnce = kTileVectors * kWidth;
static_assert(kQueryBlock % kQueriesAtOnce == 0);
static_assert(kKeyBlock % kKeyChunk == 0 && kKeyChunk % kWidth == 0);

// For more queries than this, it pays to copy a head's keys and values together: in place, their
// rows are so far apart that they share a few sets of the cache.
constexpr int64_t kQueriesWorthCopies = 64;

ORTOPS_INLINE int64_t vectors_for(int64_t count) { return (count + kWidth - 1) / kWidth; }

// exp(x) for x <= 0, within 3e-7. Unlike floored_exp it keeps NaN, and gives 0 for a result below
// 1e-30, which drops a key exactly and keeps subnormal numbers out of the sums.
ORTOPS_INLINE Floats weight_of(Floats x) {
  constexpr float kNegligible = -69;
  // For 2^rest from -1/2 to 1/2, highest power first.
  constexpr float kSeries[] = {0.00132647352f, 0.00967151754f, 0.0555073377f,
                               0.24022242f,    0.693146978f,   1};
  const Floats log2_e = splat(1.44269504f);
  // Adding this leaves the exponent field of 2^twos in the low bits.
  const Floats rounder = splat(0x1.8p23f + 127);

  const Floats shifted = multiply_add(x, log2_e, rounder);
  const Floats minus_twos = rounder - shifted;
  const Floats rest = multiply_add(x, log2_e, minus_twos);
  Floats series = splat(kSeries[0]);
  ORTOPS_UNROLL
  for (int term = 1; term < 6; ++term) series = multiply_add(series, rest, splat(kSeries[term]));
  const auto power = reinterpret_cast<Floats>(reinterpret_cast<Vec<uint32_t>>(shifted) << 23);
  return x < splat(kNegligible) ? Floats{} : series * power;
}

// One number from each lane's row.
ORTOPS_INLINE Floats gather_column(const float* const* rows, int64_t column) {
  Floats vector{};
  ORTOPS_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) vector[lane] = rows[lane][column];
  return vector;
}

// Calls use(k, gather_column(rows, first + k)) for each k below `count`.
template <class Use>
ORTOPS_INLINE void for_each_column(const float* const* rows, int64_t first, int64_t count,
                                   Use use) {
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    Floats columns[4];
    transpose_four(rows, first + k, columns);
    ORTOPS_UNROLL
    for (int column = 0; column < 4; ++column) use(k + column, columns[column]);
  }
  for (; k < count; ++k) use(k, gather_column(rows, first + k));
}

// to[:size] = factor * from[:size]. Neither need be aligned.
ORTOPS_INLINE void scale_row(const float* from, float factor, int64_t size, float* to) {
  int64_t at = 0;
  for (; at + kWidth <= size; at += kWidth) {
    const Floats scaled = load(from + at) * factor;
    __builtin_memcpy(to + at, &scaled, sizeof scaled);
  }
  for (; at < size; ++at) to[at] = from[at] * factor;
}

// A copy of the rows that are seen. Its rows are `stride` long, filled up with zeros.
HeadColumns<const float> copy_rows(HeadColumns<const float> from, const uint8_t* sights,
                                   int64_t rows, int64_t size, int64_t stride, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    if (!(sights[row / kKeyChunk] & kSeesSome)) {
      row += kKeyChunk - 1;
      continue;
    }
    float* copy = to + row * stride;
    if (size < stride) store(copy + stride - kWidth, Floats{});
    scale_row(from.data + row * from.stride, 1, size, copy);
  }
  return {to, stride};
}

template <class Float>
ORTOPS_INLINE void prefetch_row(HeadColumns<Float> columns, int64_t row, int64_t size) {
  constexpr int64_t kFloatsInLine = 16;
  const float* data = columns.data + row * columns.stride;
  for (int64_t at = 0; at < size; at += kFloatsInLine) {
    __builtin_prefetch(data + at, /*for writing=*/0, /*locality=*/2);
  }
}

// A head has a few cache lines in each row, which is a pattern that processors do not foresee.
ORTOPS_INLINE void prefetch_row(const AttentionHead& head, int64_t row) {
  prefetch_row(head.query, row, head.key_size);
  prefetch_row(head.key, row, head.key_size);
  prefetch_row(head.value, row, head.value_size);
  prefetch_row(head.context, row, head.value_size);
}

// Up to kQueriesAtOnce queries, on their way through the keys.
class QueryBlock {
 public:
  QueryBlock(const AttentionHead& head, const AttentionScratch& scratch, int64_t first,
             int64_t count)
      : head_(head),
        scratch_(scratch),
        first_(first),
        count_(count),
        vectors_(vectors_for(count)),
        stride_(vectors_ * kWidth),
        value_vectors_(vectors_for(head.value_size)) {}

  void attend() {
    const Floats sink = splat(head_.sink);
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      transpose_queries(vector);
      top_[vector] = max(splat(-__FLT_MAX__), sink);
      total_[vector] = weight_of(sink - top_[vector]);
    }
    const uint8_t* sights = scratch_.sights;
    join_sights(head_.terms, head_.length, first_, first_ + count_, scratch_.sights);
    const int64_t chunks = (head_.length + kKeyChunk - 1) / kKeyChunk;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      if (!(sights[chunk] & kSeesSome)) continue;
      const int64_t first_key = chunk * kKeyChunk;
      const int64_t end_chunk = smaller(chunks, chunk + kKeyBlock / kKeyChunk);
      while (chunk + 1 < end_chunk && (sights[chunk + 1] & kSeesSome)) ++chunk;
      meet_keys(first_key, smaller((chunk + 1) * kKeyChunk, head_.length) - first_key);
    }
    write_context();
  }

 private:
  int64_t query_in(int64_t vector, int lane) const {
    return first_ + smaller(vector * kWidth + lane, count_ - 1);
  }

  void meet_keys(int64_t first_key, int64_t keys) {
    score(first_key, keys);
    for (int64_t key = 0; key < keys; key += kKeyChunk) {
      add_terms(first_key + key, smaller(kKeyChunk, keys - key), scratch_.scores + key * stride_);
    }
    with_constant<kTileVectors>(vectors_, [&](auto vectors) ORTOPS_INLINE_LAMBDA {
      weigh<vectors.value>(first_key, keys);
    });
    add_values(first_key, keys);
    has_sums_ = true;
  }

  void transpose_queries(int64_t vector) {
    const float* rows[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      rows[lane] = head_.query.data + query_in(vector, lane) * head_.query.stride;
    }
    float* to = scratch_.queries + vector * kWidth;
    const int64_t stride = stride_;
    const Floats scale = splat(head_.scale);
    for_each_column(rows, 0, head_.key_size, [&](int64_t k, Floats column) ORTOPS_INLINE_LAMBDA {
      store(to + k * stride, column * scale);
    });
  }

  void score(int64_t first_key, int64_t keys) {
    Product product{};
    product.rows = keys;
    product.depth = head_.key_size;
    product.vectors = vectors_;
    product.left = head_.key.data + first_key * head_.key.stride;
    product.left_row_stride = head_.key.stride;
    product.left_depth_stride = 1;
    product.right = scratch_.queries;
    product.right_stride = stride_;
    product.out = scratch_.scores;
    product.out_stride = stride_;
    multiply(product);
  }

  // Has read(query, row) write each query's numbers for a chunk of keys, and then replaces each
  // vector of the chunk's scores by combine(scores, numbers, the vector's index).
  template <class Read, class Combine>
  ORTOPS_INLINE void combine_with(float* scores, int64_t keys, Read read, Combine combine) {
    alignas(Floats) float numbers[kWidth][kKeyChunk];
    const int64_t stride = stride_;
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const int64_t lanes = smaller(kWidth, count_ - vector * kWidth);
      for (int lane = 0; lane < lanes; ++lane) read(query_in(vector, lane), numbers[lane]);
      const float* rows[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) rows[lane] = numbers[smaller(lane, lanes - 1)];
      float* to = scores + vector * kWidth;
      for_each_column(rows, 0, keys, [&](int64_t k, Floats column) ORTOPS_INLINE_LAMBDA {
        store(to + k * stride, combine(load(to + k * stride), column, vector));
      });
    }
  }

  // Takes the products of one chunk of keys to their scores.
  void add_terms(int64_t first_key, int64_t keys, float* scores) {
    const ScoreTerms& terms = head_.terms;
    if (terms.by_query.table.data || terms.by_key.table.data) {
      combine_with(
          scores, keys,
          [&](int64_t query, float* to) { read_relative_terms(terms, query, first_key, keys, to); },
          [](Floats product, Floats relative, int64_t) { return product + relative; });
    }
    if (!(scratch_.sights[first_key / kKeyChunk] & kHasTerms)) return;
    // A fill of -inf drops the key, whatever its product.
    if (terms.mask.data && terms.fill != -kInfinity<float>) {
      combine_with(
          scores, keys,
          [&](int64_t query, float* to) { read_mask(terms, query, first_key, keys, to); },
          [](Floats product, Floats shows, int64_t) { return shows > 0 ? product : Floats{}; });
    }
    Floats floors[kTileVectors];
    for (int64_t vector = 0; vector < vectors_; ++vector) floors[vector] = floors_of(vector);
    combine_with(
        scores, keys,
        [&](int64_t query, float* to) { read_terms(terms, query, first_key, keys, to); },
        [&](Floats product, Floats term, int64_t vector) {
          return term < floors[vector] ? splat(-kInfinity<float>) : product + term;
        });
  }

  Floats floors_of(int64_t vector) const {
    const Survey& survey = head_.terms.survey;
    Floats floors = splat(-kInfinity<float>);
    if (!survey.floors) return floors;
    for (int lane = 0; lane < kWidth; ++lane) {
      floors[lane] = survey.floors[query_in(vector, lane) * survey.row_step];
    }
    return floors;
  }

  // Adds the keys' bias, and turns the scores into weights in place.
  template <int kVectors>
  void weigh(int64_t first_key, int64_t keys) {
    float* const scores = scratch_.scores;
    const float* const key_bias = head_.key_bias;
    Floats top[kVectors];
    Floats total[kVectors];
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      top[v] = top_[v];
      total[v] = Floats{};
    }
    for (int64_t key = 0; key < keys; ++key) {
      ORTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* score = scores + (key * kVectors + v) * kWidth;
        if (key_bias) store(score, load(score) + key_bias[first_key + key]);
        top[v] = max(top[v], load(score));
      }
    }
    // The exponentials leave the memory idle. Each block fetches its own rows of the next head.
    const int64_t rows_to_fetch = head_.next && !has_sums_ ? count_ : 0;
    for (int64_t key = 0; key < keys; ++key) {
      if (key < rows_to_fetch) prefetch_row(*head_.next, first_ + key);
      ORTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* score = scores + (key * kVectors + v) * kWidth;
        const Floats weight = weight_of(load(score) - top[v]);
        store(score, weight);
        total[v] += weight;
      }
    }
    ORTOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats carry = weight_of(top_[v] - top[v]);
      store(carry_ + v * kWidth, carry);
      total_[v] = multiply_add(carry, total_[v], total[v]);
      top_[v] = top[v];
    }
  }

  void add_values(int64_t first_key, int64_t keys) {
    Product product{};
    product.rows = count_;
    product.depth = keys;
    product.vectors = value_vectors_;
    product.left = scratch_.scores;
    product.left_row_stride = 1;
    product.left_depth_stride = stride_;
    product.right = head_.value.data + first_key * head_.value.stride;
    product.right_stride = head_.value.stride;
    product.out = scratch_.sums;
    product.out_stride = value_vectors_ * kWidth;
    if (has_sums_) product.carry = carry_;
    multiply(product);
  }

  void write_context() {
    if (!has_sums_) {
      for (int64_t at = 0; at < count_ * value_vectors_; ++at) {
        store(scratch_.sums + at * kWidth, Floats{});
      }
    }
    alignas(Floats) float factors[kQueriesAtOnce];
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      // The best key weighs 1, so the total is less only where every key is dropped.
      store(factors + vector * kWidth, 1 / max(total_[vector], splat(1.0f)));
    }
    const HeadColumns<float> context = head_.context;
    const int64_t size = head_.value_size;
    for (int64_t query = 0; query < count_; ++query) {
      const float* sums = scratch_.sums + query * value_vectors_ * kWidth;
      scale_row(sums, factors[query], size, context.data + (first_ + query) * context.stride);
    }
  }

  const AttentionHead& head_;
  const AttentionScratch& scratch_;
  const int64_t first_;
  const int64_t count_;
  const int64_t vectors_;  // Of queries.
  const int64_t stride_;   // Of the transposed queries and of the scores.
  const int64_t value_vectors_;
  bool has_sums_ = false;
  Floats top_[kTileVectors];
  Floats total_[kTileVectors];
  alignas(Floats) float carry_[kQueriesAtOnce];
};

void attend(const AttentionHead& given, int64_t begin, int64_t end,
            const AttentionScratch& scratch) {
  AttentionHead head = given;
  const bool copies_pay = end - begin > kQueriesWorthCopies;
  const int64_t width = vectors_for(head.value_size) * kWidth;
  if (copies_pay || width != head.value_size) {
    uint8_t* sights = scratch.sights;
    join_sights(head.terms, head.length, begin, end, sights);
    head.value = copy_rows(head.value, sights, head.length, head.value_size, width, scratch.values);
    if (copies_pay) {
      const int64_t size = head.key_size;
      head.key = copy_rows(head.key, sights, head.length, size, size, scratch.keys);
    }
  }
  for (int64_t first = begin; first < end; first += kQueriesAtOnce) {
    QueryBlock(head, scratch, first, smaller(kQueriesAtOnce, end - first)).attend();
  }
}

}  // namespace

// A constant: no code of this file may run when the library loads, on a processor that may lack
// the instruction set.
constexpr AttentionTable kTable = {kWidth, survey, attend};
const AttentionTable AttentionTable::ORTOPS_TARGET = kTable;

}  // namespace ortops::packed

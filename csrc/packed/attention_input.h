// The inputs of one call of PackedAttention or MaskedAttention, checked.
#pragma once

#include "core/call.h"
#include "core/sequences.h"

namespace ortops::packed {

struct HeadCounts {
  int64_t of_queries;
  int64_t of_keys;  // And of values.
};

struct AttentionInput {
  static AttentionInput of_packed_attention(const Call& call, HeadCounts heads);
  static AttentionInput of_masked_attention(const Call& call, HeadCounts heads);

  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  HeadCounts heads;
  int64_t key_size;
  int64_t value_size;
  Sequences sequences;

  // Null where not given.
  const Tensor* positions = nullptr;
  const Tensor* key_bias = nullptr;
  const Tensor* mask = nullptr;
  const Tensor* bias = nullptr;  // PackedAttention's has no axis for the sequences.
  const Tensor* sink = nullptr;
  const Tensor* relative_index = nullptr;
  const Tensor* query_table = nullptr;
  const Tensor* key_table = nullptr;

 private:
  AttentionInput(const Call& call, HeadCounts heads);
  void check_grid(const Tensor& grid) const;
  void check_reach(const Tensor& grid) const;
  void check_table(const Tensor& table, int64_t plane) const;
};

}  // namespace ortops::packed

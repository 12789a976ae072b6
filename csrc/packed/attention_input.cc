#include "packed/attention_input.h"

namespace ortops::packed {
namespace {

enum CommonInput { kQuery, kKey, kValue, kOffsets };

// The size of one head of a matrix [N, heads * size].
int64_t head_size(const Tensor& matrix, int64_t heads, bool is_grouped) {
  matrix.require_rank(2);
  const int64_t columns = matrix.shape[1];
  if (columns == 0 || columns % heads != 0) {
    const char* attribute = is_grouped ? "kv_num_heads" : "num_heads";
    matrix.fail_shape("have a positive multiple of ", attribute, " (", heads, ") columns");
  }
  return columns / heads;
}

}  // namespace

AttentionInput::AttentionInput(const Call& call, HeadCounts counts)
    : query(call.input(kQuery)),
      key(call.input(kKey)),
      value(call.input(kValue)),
      heads(counts),
      key_size(head_size(query, heads.of_queries, /*is_grouped=*/false)),
      value_size(head_size(value, heads.of_keys, heads.of_keys != heads.of_queries)),
      sequences(query, Layout::Packed, Bounds{nullptr, &call.input(kOffsets)}) {
  key.require_shape({sequences.rows(), heads.of_keys * key_size});
  value.require_shape({sequences.rows(), value.shape[1]});
}

AttentionInput AttentionInput::of_packed_attention(const Call& call, HeadCounts heads) {
  enum Input { kKeyBias = kOffsets + 1, kBias, kPositions };
  AttentionInput input(call, heads);
  input.key_bias = call.optional_input(kKeyBias);
  input.bias = call.optional_input(kBias);
  input.positions = call.optional_input(kPositions);

  if (input.key_bias) input.key_bias->require_shape({input.sequences.rows()});
  if (input.positions && !input.bias) fail("positions is given, but bias is not");
  if (!input.bias) return input;
  input.bias->require_rank(3);
  const Shape& shape = input.bias->shape;
  const bool fits_heads = shape[0] == heads.of_queries || shape[0] == 1;
  if (!fits_heads || shape[1] != shape[2]) {
    input.bias->fail_shape("be [", heads.of_queries, ",P,P] or [1,P,P]");
  }
  if (input.positions) input.positions->require_shape({input.sequences.rows()});
  input.check_reach(*input.bias);
  return input;
}

AttentionInput AttentionInput::of_masked_attention(const Call& call, HeadCounts heads) {
  enum Input { kPositions = kOffsets + 1, kMask, kBias, kSink, kIndex, kQueryTable, kKeyTable };
  AttentionInput input(call, heads);
  input.positions = call.optional_input(kPositions);
  input.mask = call.optional_input(kMask);
  input.bias = call.optional_input(kBias);
  input.sink = call.optional_input(kSink);
  input.relative_index = call.optional_input(kIndex);
  input.query_table = call.optional_input(kQueryTable);
  input.key_table = call.optional_input(kKeyTable);

  if (input.positions) input.positions->require_shape({input.sequences.rows()});
  if (input.mask) input.check_grid(*input.mask);
  if (input.bias) input.check_grid(*input.bias);
  if (input.sink) input.sink->require_shape({heads.of_queries});
  if (const Tensor* index = input.relative_index) {
    index->require_rank(3);
    if (index->shape[0] != 2 || index->shape[1] != index->shape[2]) index->fail_shape("be [2,T,T]");
    input.check_reach(*index);
  }
  if (input.query_table) input.check_table(*input.query_table, 0);
  if (input.key_table) input.check_table(*input.key_table, 1);
  return input;
}

void AttentionInput::check_grid(const Tensor& grid) const {
  grid.require_rank(4);
  const Shape full = {sequences.count(), heads.of_queries, grid.shape[3]};
  for (size_t axis = 0; axis < full.size(); ++axis) {
    if (grid.shape[axis] != full[axis] && grid.shape[axis] != 1) {
      grid.fail_shape("be [B,H,T,T], with 1 allowed for any but the last");
    }
  }
  check_reach(grid);
}

// Every row has a place on the last axis of `grid`.
void AttentionInput::check_reach(const Tensor& grid) const {
  const int64_t size = grid.shape.back();
  if (positions) {
    for (int64_t row = 0; row < sequences.rows(); ++row) {
      const int64_t position = positions->as<int64_t>()[row];
      if (position < 0 || position >= size) {
        fail("positions[", row, "] is ", position, ", but ", grid.name, " has ", size,
             " positions");
      }
    }
    return;
  }
  for (int64_t index = 0; index < sequences.count(); ++index) {
    const int64_t length = sequences[index].length;
    if (length > size) {
      fail("offsets give sequence ", index, " a length of ", length, ", but ", grid.name, " has ",
           size, " positions");
    }
  }
}

void AttentionInput::check_table(const Tensor& table, int64_t plane) const {
  if (!relative_index) fail(table.name, " is given, but relative_index is not");
  table.require_rank(3);
  const int64_t columns = table.shape[2];
  table.require_shape({sequences.rows(), heads.of_queries, columns});
  const int64_t size = relative_index->shape[1];
  const int64_t* indexes = relative_index->as<int64_t>() + plane * size * size;
  for (int64_t at = 0; at < size * size; ++at) {
    if (indexes[at] < 0 || indexes[at] >= columns) {
      fail("relative_index", Shape{plane, at / size, at % size}, " is ", indexes[at], ", but ",
           table.name, " has ", columns, " columns");
    }
  }
}

}  // namespace ortops::packed

// SequenceUnpad: x [B,T,...], lengths -> values [N,...], offsets.
//
//   offsets[b + 1] = offsets[b] + lengths[b]
//   values[offsets[b] + t] = x[b][t] for t < lengths[b]
//
// Rows are copied as bytes, whatever their type. The padding of x is never read.
#include "core/op.h"
#include "core/sequences.h"
#include "ragged/row_copy.h"

namespace ortops::ragged {
namespace {

enum Input { kX, kLengths };
enum Output { kValues, kOffsets };

Shape packed_shape(const Tensor& x, int64_t rows) {
  Shape shape(x.shape.begin() + 1, x.shape.end());
  shape[0] = rows;
  if (x.rank() == 2) shape.push_back(1);  // As in Paddle, [B,T] gives [N,1].
  return shape;
}

void unpad(Call& call) {
  const Tensor& x = call.input(kX);
  if (x.rank() < 2) x.fail_shape("have rank 2 or more");
  check_lengths(call.input(kLengths), x);
  const int64_t* lengths = call.input(kLengths).as<int64_t>();
  const int64_t batch = x.shape[0];
  const int64_t steps = x.shape[1];

  int64_t* offsets = call.output<int64_t>(kOffsets, {batch + 1});
  offsets[0] = 0;
  for (int64_t index = 0; index < batch; ++index) {
    offsets[index + 1] = checked_sum(offsets[index], lengths[index]);
  }

  const int64_t rows = offsets[batch];
  const Shape shape = packed_shape(x, rows);
  char* values = call.output<char>(kValues, shape);
  const int64_t bytes = byte_count(shape, x.type);
  copy_in_ranges(call, batch, bytes, [&](int64_t begin, int64_t end) {
    const int64_t row_bytes = bytes / rows;
    int64_t run_begin = begin;
    while (run_begin < end) {
      // A full sequence and its successor are adjacent in x, so one copy takes both.
      int64_t run_end = run_begin + 1;
      while (run_end < end && lengths[run_end - 1] == steps) ++run_end;
      const char* from = x.as<char>() + run_begin * steps * row_bytes;
      const int64_t run_rows = offsets[run_end] - offsets[run_begin];
      copy_bytes(values + offsets[run_begin] * row_bytes, from, run_rows * row_bytes);
      run_begin = run_end;
    }
  });
}

}  // namespace

void add_sequence_unpad(std::vector<Op>& ops) {
  for (DType type : kAnyType) {
    Op& op = ops.emplace_back("SequenceUnpad", /*since_version=*/1, make_kernel<Stateless<unpad>>);
    op.size("B", "0..4");
    op.size("T", "0..5");
    op.size("W", "0|1|2|9000");  // The widest rows are shared among threads.
    op.input("x", type, "B,T,W");
    op.input("lengths", DType::Int64).holding(Content::Lengths);
    op.output("values", type);
    op.output("offsets", DType::Int64);
  }
}

}  // namespace ortops::ragged

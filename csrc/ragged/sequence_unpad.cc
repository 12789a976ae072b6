// SequenceUnpad: x [B,T,...], lengths -> values [N,...], offsets.
#include "ragged/row_copy.h"
#include "core/sequences.h"
#include "ops/ops.h"

namespace ortops {
namespace {

void unpad(Call& call) {
  const Tensor &x = call.input(0), &lengths = call.input(1);
  if (x.rank() < 2) x.fail_shape("have rank 2 or more");
  check_lengths(lengths, x);
  const int64_t batch = x.shape[0], steps = x.shape[1];
  const int64_t* length = lengths.as<int64_t>();

  int64_t* offsets = call.output<int64_t>(1, {batch + 1});
  offsets[0] = 0;
  for (int64_t index = 0; index < batch; ++index) offsets[index + 1] = checked_sum(offsets[index], length[index]);

  Shape shape(x.shape.begin() + 1, x.shape.end());
  shape[0] = offsets[batch];
  if (x.rank() == 2) shape.push_back(1);
  char* values = call.output<char>(0, shape);
  const int64_t bytes = bytes_from(shape, 0, x.type);
  copy_in_ranges(call, batch, bytes, [&](int64_t first, int64_t last) {
    const int64_t row_bytes = bytes / shape[0];
    for (int64_t run = first, end; run < last; run = end) {
      // A full sequence and its successor are adjacent in x.
      for (end = run + 1; end < last && length[end - 1] == steps;) ++end;
      copy_bytes(values + offsets[run] * row_bytes, x.as<char>() + run * steps * row_bytes,
                 (offsets[end] - offsets[run]) * row_bytes);
    }
  });
}

}  // namespace

void add_sequence_unpad(std::vector<Op>& ops) {
  for (DType type : kAnyType) {
    ops.push_back({"SequenceUnpad",
                   {{"x", type}, {"lengths", DType::Int64}},
                   {{"values", type}, {"offsets", DType::Int64}},
                   [](const Node&) { return Kernel(unpad); }});
  }
}

}  // namespace ortops

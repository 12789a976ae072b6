// SequencePad: values [N,...], offsets, pad_value? -> padded [B,T,...], lengths.
#include "core/limits.h"
#include "ragged/row_copy.h"
#include "core/sequences.h"
#include "ops/ops.h"

namespace ortops {
namespace {

void fill(char* to, int64_t bytes, const Tensor* value) {
  if (bytes == 0) return;
  if (!value) {
    std::memset(to, 0, static_cast<size_t>(bytes));
    return;
  }
  int64_t done = element_bytes(value->type);
  copy_bytes(to, value->data, done);
  for (; done < bytes; done *= 2) copy_bytes(to + done, to, std::min(done, bytes - done));
}

void pad(Call& call, int64_t padded_length) {
  const Tensor &values = call.input(0), &offsets = call.input(1);
  const Tensor* pad_value = call.optional_input(2);
  if (values.rank() < 1) values.fail_shape("have rank 1 or more");
  if (pad_value) pad_value->require_rank(0);
  check_offsets(offsets, values);
  const int64_t batch = offsets.shape[0] - 1;
  const int64_t* offset = offsets.as<int64_t>();

  int64_t* lengths = call.output<int64_t>(1, {batch});
  int64_t steps = std::max<int64_t>(padded_length, 0);
  for (int64_t index = 0; index < batch; ++index) {
    lengths[index] = offset[index + 1] - offset[index];
    if (padded_length >= 0 && lengths[index] > padded_length) {
      fail("offsets give sequence ", index, " a length of ", lengths[index], ", but padded_length is ", padded_length);
    }
    steps = std::max(steps, lengths[index]);
  }

  Shape shape = values.shape;
  shape[0] = steps;
  shape.insert(shape.begin(), batch);
  char* padded = call.output<char>(0, shape);
  const int64_t bytes = bytes_from(shape, 0, values.type);
  copy_in_ranges(call, batch, bytes, [&](int64_t first, int64_t last) {
    const int64_t row_bytes = bytes / batch / steps;
    for (int64_t index = first; index < last; ++index) {
      char* to = padded + index * steps * row_bytes;
      const int64_t kept = lengths[index] * row_bytes;
      copy_bytes(to, values.as<char>() + offset[index] * row_bytes, kept);
      fill(to + kept, steps * row_bytes - kept, pad_value);
    }
  });
}

Kernel create(const Node& node) {
  const int64_t padded_length = node.integer("padded_length").value_or(-1);
  if (padded_length < -1 || padded_length > kMaxPaddedLength) {
    fail("padded_length is ", padded_length, ", but must be -1 or 0 to ", kMaxPaddedLength);
  }
  return [=](Call& call) { pad(call, padded_length); };
}

}  // namespace

void add_sequence_pad(std::vector<Op>& ops) {
  for (DType type : kAnyType) {
    ops.push_back({"SequencePad",
                   {{"values", type}, {"offsets", DType::Int64}, {"pad_value", type, true}},
                   {{"padded", type}, {"lengths", DType::Int64}},
                   create});
  }
}

}  // namespace ortops

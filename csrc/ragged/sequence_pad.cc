// SequencePad: values [N,...], offsets, pad_value? -> padded [B,T,...], lengths.
//
//   padded[b][t] = values[offsets[b] + t] if t < lengths[b], and pad_value otherwise.
//
// Rows are copied as bytes, whatever their type. Each byte of `padded` is written once.
#include "core/limits.h"
#include "core/op.h"
#include "core/sequences.h"
#include "ragged/row_copy.h"

namespace ortops::ragged {
namespace {

enum Input { kValues, kOffsets, kPadValue };
enum Output { kPadded, kLengths };

constexpr int64_t kLongestSequence = -1;  // As a padded_length.

// With copies of the scalar `value`, or with zeros if that is null.
void fill(char* to, int64_t bytes, const Tensor* value) {
  if (bytes == 0) return;
  if (!value) {
    std::memset(to, 0, static_cast<size_t>(bytes));
    return;
  }
  const int64_t element = element_bytes(value->type);
  copy_bytes(to, value->data, element);
  // Each copy doubles the part that is filled.
  for (int64_t filled = element; filled < bytes; filled *= 2) {
    copy_bytes(to + filled, to, std::min(filled, bytes - filled));
  }
}

class SequencePad final : public Kernel {
 public:
  explicit SequencePad(const Node& node) : padded_length_(node.integer("padded_length")) {
    if (padded_length_ < kLongestSequence || padded_length_ > kMaxPaddedLength) {
      fail("padded_length is ", padded_length_, ", but must be -1 or 0 to ", kMaxPaddedLength);
    }
  }

  void run(Call& call) const override {
    const Tensor& values = call.input(kValues);
    const Tensor* pad_value = call.optional_input(kPadValue);
    if (values.rank() < 1) values.fail_shape("have rank 1 or more");
    if (pad_value) pad_value->require_rank(0);
    check_offsets(call.input(kOffsets), values);
    const int64_t batch = call.input(kOffsets).shape[0] - 1;
    const int64_t* offsets = call.input(kOffsets).as<int64_t>();

    int64_t* lengths = call.output<int64_t>(kLengths, {batch});
    for (int64_t index = 0; index < batch; ++index) {
      lengths[index] = offsets[index + 1] - offsets[index];
    }
    const int64_t steps = padded_steps(lengths, batch);

    Shape shape = values.shape;
    shape[0] = steps;
    shape.insert(shape.begin(), batch);
    char* padded = call.output<char>(kPadded, shape);
    const int64_t bytes = byte_count(shape, values.type);
    copy_in_ranges(call, batch, bytes, [&](int64_t begin, int64_t end) {
      const int64_t row_bytes = bytes / batch / steps;
      for (int64_t index = begin; index < end; ++index) {
        char* to = padded + index * steps * row_bytes;
        const int64_t kept_bytes = lengths[index] * row_bytes;
        copy_bytes(to, values.as<char>() + offsets[index] * row_bytes, kept_bytes);
        fill(to + kept_bytes, steps * row_bytes - kept_bytes, pad_value);
      }
    });
  }

 private:
  // T. Refuses a sequence that does not fit.
  int64_t padded_steps(const int64_t* lengths, int64_t batch) const {
    if (padded_length_ == kLongestSequence) {
      return batch == 0 ? 0 : *std::max_element(lengths, lengths + batch);
    }
    for (int64_t index = 0; index < batch; ++index) {
      if (lengths[index] > padded_length_) {
        fail("offsets give sequence ", index, " a length of ", lengths[index],
             ", but padded_length is ", padded_length_);
      }
    }
    return padded_length_;
  }

  int64_t padded_length_;
};

}  // namespace

void add_sequence_pad(std::vector<Op>& ops) {
  for (DType type : kAnyType) {
    Op& op = ops.emplace_back("SequencePad", /*since_version=*/1, make_kernel<SequencePad>);
    op.size("B", "0..4");
    op.size("T", "0..5");
    op.size("W", "0|1|2|9000");  // The widest rows are shared among threads.
    op.input("values", type, "N,W");
    op.input("offsets", DType::Int64).holding(Content::Offsets);
    op.input("pad_value", type, "").optional();
    op.output("padded", type);
    op.output("lengths", DType::Int64);
    op.attribute("padded_length", AttributeValue::of_int(kLongestSequence)).within("-1|T..T+2");
  }
}

}  // namespace ortops::ragged

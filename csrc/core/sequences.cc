#include "core/sequences.h"

#include "core/limits.h"

namespace ortops {

void check_lengths(const Tensor& lengths, const Tensor& data) {
  lengths.require_shape({data.shape[0]});
  for (int64_t index = 0; index < data.shape[0]; ++index) {
    const int64_t length = lengths.as<int64_t>()[index];
    if (length < 0) fail("lengths[", index, "] is ", length, ", but must not be negative");
    if (length > data.shape[1]) {
      fail("lengths[", index, "] is ", length, ", but ", data.name, " has ", data.shape[1],
           " steps");
    }
  }
}

void check_offsets(const Tensor& offsets, const Tensor& data) {
  offsets.require_rank(1);
  if (offsets.shape[0] == 0) offsets.fail_shape("hold at least the leading 0");
  const int64_t* values = offsets.as<int64_t>();
  const int64_t last = offsets.shape[0] - 1;
  if (values[0] != 0) fail("offsets[0] is ", values[0], ", but must be 0");
  for (int64_t index = 1; index <= last; ++index) {
    if (values[index] < values[index - 1]) {
      fail("offsets[", index, "] is ", values[index], ", but must not fall below ",
           values[index - 1]);
    }
  }
  if (values[last] != data.shape[0]) {
    fail("offsets[", last, "] is ", values[last], ", but ", data.name, " has ", data.shape[0],
         " rows");
  }
}

Sequences::Sequences(const Tensor& data, Layout layout, const Bounds& bounds)
    : packed_(layout == Layout::Packed),
      count_(packed_ ? 1 : data.shape[0]),
      steps_(packed_ ? data.shape[0] : data.shape[1]) {
  int given = 0;
  for (const Tensor* bound : {bounds.lengths, bounds.offsets, bounds.mask}) {
    if (bound) ++given;
  }
  if (given > 1) fail("at most one of lengths, offsets and mask may be given");

  if (bounds.lengths) {
    if (packed_) data.fail_shape("be padded to go with lengths");
    check_lengths(*bounds.lengths, data);
    lengths_ = bounds.lengths->as<int64_t>();
  } else if (bounds.offsets) {
    if (!packed_) data.fail_shape("be packed to go with offsets");
    check_offsets(*bounds.offsets, data);
    offsets_ = bounds.offsets->as<int64_t>();
    count_ = bounds.offsets->shape[0] - 1;
  } else if (bounds.mask) {
    if (packed_) data.fail_shape("be padded to go with mask");
    bounds.mask->require_shape({count_, steps_});
    mask_ = bounds.mask->as<uint8_t>();
  }
  if (count_ > kMaxSequences)
    fail(data.name, " has ", count_, " sequences, but the limit is ", kMaxSequences);
}

Shape Sequences::step_shape(std::initializer_list<int64_t> last) const {
  Shape shape;
  shape.reserve(3);
  if (!packed_) shape.push_back(count_);
  shape.push_back(steps_);
  for (int64_t size : last) shape.push_back(size);
  return shape;
}

Shape Sequences::position(int64_t index, int64_t row) const {
  if (packed_) return {row};
  return {index, row - origin(index)};
}

Sequence Sequences::operator[](int64_t index) const {
  if (mask_) return masked(index);
  Sequence sequence{index, origin(index), steps_, nullptr};
  if (offsets_) sequence.length = offsets_[index + 1] - offsets_[index];
  if (lengths_) sequence.length = lengths_[index];
  return sequence;
}

Sequence Sequences::masked(int64_t index) const {
  const uint8_t* keep = mask_ + origin(index);
  int64_t length = 0;
  for (int64_t step = 0; step < steps_; ++step) length += keep[step] != 0;
  Sequence sequence{index, origin(index), length, nullptr};
  if (length == 0) return sequence;

  while (!mask_[sequence.first_row]) ++sequence.first_row;
  const uint8_t* first_kept = mask_ + sequence.first_row;
  const bool has_holes = std::memchr(first_kept, 0, static_cast<size_t>(length)) != nullptr;
  if (has_holes) sequence.holes = first_kept;
  return sequence;
}

}  // namespace ortops

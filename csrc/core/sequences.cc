#include "core/sequences.h"

#include "core/limits.h"

namespace ortops {

void check_lengths(const Tensor& lengths, const Tensor& data) {
  lengths.require_shape({data.shape[0]});
  for (int64_t index = 0; index < data.shape[0]; ++index) {
    const int64_t length = lengths.as<int64_t>()[index];
    if (length < 0) fail("lengths[", index, "] is ", length, ", but must not be negative");
    if (length > data.shape[1]) {
      fail("lengths[", index, "] is ", length, ", but ", data.name, " has ", data.shape[1], " steps");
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
      fail("offsets[", index, "] is ", values[index], ", but must not fall below ", values[index - 1]);
    }
  }
  if (values[last] != data.shape[0]) {
    fail("offsets[", last, "] is ", values[last], ", but ", data.name, " has ", data.shape[0], " rows");
  }
}

Sequences::Sequences(const Tensor& data, bool packed, const Tensor* lengths, const Tensor* offsets, const Tensor* mask)
    : packed_(packed), count_(packed ? 1 : data.shape[0]), steps_(data.shape[packed ? 0 : 1]) {
  if (!!lengths + !!offsets + !!mask > 1) fail("at most one of lengths, offsets and mask may be given");
  if (packed && (lengths || mask)) data.fail_shape("be padded to go with ", lengths ? "lengths" : "mask");
  if (!packed && offsets) data.fail_shape("be packed to go with offsets");
  if (lengths) {
    check_lengths(*lengths, data);
    lengths_ = lengths->as<int64_t>();
  } else if (offsets) {
    check_offsets(*offsets, data);
    offsets_ = offsets->as<int64_t>();
    count_ = offsets->shape[0] - 1;
  } else if (mask) {
    mask->require_shape({count_, steps_});
    mask_ = mask->as<uint8_t>();
  }
  if (count_ > kMaxSequences) fail(data.name, " has ", count_, " sequences, but the limit is ", kMaxSequences);
}

Shape Sequences::step_shape(std::initializer_list<int64_t> last) const {
  Shape shape;
  shape.reserve(3);
  if (!packed_) shape.push_back(count_);
  shape.push_back(steps_);
  for (int64_t size : last) shape.push_back(size);
  return shape;
}

Sequence Sequences::operator[](int64_t index) const {
  const int64_t row = origin(index);
  if (offsets_) return {index, row, offsets_[index + 1] - row, nullptr};
  if (!mask_) return {index, row, lengths_ ? lengths_[index] : steps_, nullptr};
  const uint8_t* keep = mask_ + row;
  int64_t length = 0;
  for (int64_t step = 0; step < steps_; ++step) length += keep[step] != 0;
  if (length == 0) return {index, row, 0, nullptr};
  int64_t skip = 0;
  while (!keep[skip]) ++skip;
  const bool has_holes = std::memchr(keep + skip, 0, static_cast<size_t>(length)) != nullptr;
  return {index, row + skip, length, has_holes ? keep + skip : nullptr};
}

}  // namespace ortops

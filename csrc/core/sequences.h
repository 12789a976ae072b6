// Lengths, offsets and masks: their checks, and which rows they give to each sequence.
#pragma once

#include "core/tensor.h"

namespace ortops {

// `data` is [B,T,...].
void check_lengths(const Tensor& lengths, const Tensor& data);
// `data` is [N,...].
void check_offsets(const Tensor& offsets, const Tensor& data);

// The kept steps of one sequence. Rows count through the whole tensor: a padded one has B*T.
struct Sequence {
  int64_t index;
  int64_t first_row;
  int64_t length;
  const uint8_t* holes;  // The mask from first_row on; null where the kept rows are adjacent.

  // Calls visit(step, row) for each kept row.
  template <class Visit>
  void for_each_row(Visit visit) const {
    int64_t skipped = 0;
    for (int64_t step = 0; step < length; ++step) {
      while (holes && !holes[step + skipped]) ++skipped;
      visit(step, first_row + step + skipped);
    }
  }
};

enum class Layout {
  Padded,  // [B,T,...].
  Packed,  // [N,...].
};

// The inputs that say where sequences end. Null for those that are not given.
struct Bounds {
  const Tensor* lengths = nullptr;
  const Tensor* offsets = nullptr;
  const Tensor* mask = nullptr;
};

// The sequences of a batch.
class Sequences {
 public:
  // The caller has checked that `data` has at least one dimension if packed, and two if not.
  Sequences(const Tensor& data, Layout layout, const Bounds& bounds);

  bool packed() const { return packed_; }
  int64_t count() const { return count_; }
  int64_t rows() const { return packed_ ? steps_ : count_ * steps_; }
  // [B,T] or [N], with `last` appended.
  Shape step_shape(std::initializer_list<int64_t> last = {}) const;
  // The row of a sequence's position 0, kept or not.
  int64_t origin(int64_t index) const { return offsets_ ? offsets_[index] : index * steps_; }
  // A row of sequence `index` as the user would index it: [b,t] or [n].
  Shape position(int64_t index, int64_t row) const;
  Sequence operator[](int64_t index) const;

 private:
  Sequence masked(int64_t index) const;

  bool packed_;
  int64_t count_;
  int64_t steps_;  // T, or N if packed.
  const int64_t* lengths_ = nullptr;
  const int64_t* offsets_ = nullptr;
  const uint8_t* mask_ = nullptr;
};

}  // namespace ortops

// SparseEmbeddingBag: ids, scales [N], offsets [B+1], a sparse table -> sums [B,width].
//
//   sums[b] = the sum of scales[n] * table[ids[n]], for n from offsets[b] up to offsets[b + 1].
//
// Row v of the table has counts[v] entries, from starts[v] on, in `columns` and `weights`. Terms
// are added one by one in that order, as CRFsuite adds them, so that its ties stay ties. Only the
// rows that are looked up are checked: a call costs nothing for the rest of a large table.
#include <algorithm>

#include "core/limits.h"
#include "core/op.h"
#include "core/sequences.h"

namespace ortops::ragged {
namespace {

enum Input { kIds, kScales, kOffsets, kStarts, kCounts, kColumns, kWeights };
enum Output { kSums };

constexpr int64_t kNoRow = -1;  // As an id.

template <class T>
class Table {
 public:
  Table(const Call& call, int64_t width) : width_(width) {
    const Tensor& starts = call.input(kStarts);
    const Tensor& columns = call.input(kColumns);
    starts.require_rank(1);
    call.input(kCounts).require_shape(starts.shape);
    columns.require_rank(1);
    call.input(kWeights).require_shape(columns.shape);
    rows_ = starts.shape[0];
    entries_ = columns.shape[0];
    starts_ = starts.as<int64_t>();
    counts_ = call.input(kCounts).as<int64_t>();
    columns_ = columns.as<int64_t>();
    weights_ = call.input(kWeights).as<T>();
  }

  int64_t rows() const { return rows_; }

  void add_row(int64_t row, T scale, T* sums) const {
    const int64_t start = starts_[row];
    const int64_t count = counts_[row];
    if (start < 0 || count < 0 || count > entries_ - start) {
      fail("starts[", row, "] is ", start, " and counts[", row, "] is ", count,
           ", but columns has ", entries_, " entries");
    }
    for (int64_t entry = start; entry < start + count; ++entry) {
      const int64_t column = columns_[entry];
      if (column < 0 || column >= width_) {
        fail("columns[", entry, "] is ", column, ", but width is ", width_);
      }
      sums[column] += weights_[entry] * scale;
    }
  }

 private:
  int64_t width_;
  int64_t rows_;
  int64_t entries_;
  const int64_t* starts_;
  const int64_t* counts_;
  const int64_t* columns_;
  const T* weights_;
};

template <class T>
class SparseEmbeddingBag final : public Kernel {
 public:
  explicit SparseEmbeddingBag(const Node& node) : width_(node.integer("width")) {
    if (width_ < 1 || width_ > kMaxTags) {
      fail("width is ", width_, ", but must be from 1 to ", kMaxTags);
    }
  }

  void run(Call& call) const override {
    const Tensor& id_tensor = call.input(kIds);
    id_tensor.require_rank(1);
    call.input(kScales).require_shape(id_tensor.shape);
    check_offsets(call.input(kOffsets), id_tensor);
    const Table<T> table(call, width_);
    const int64_t bags = call.input(kOffsets).shape[0] - 1;
    const int64_t* offsets = call.input(kOffsets).as<int64_t>();
    const int64_t* ids = id_tensor.as<int64_t>();
    const T* scales = call.input(kScales).as<T>();

    T* all_sums = call.output<T>(kSums, {bags, width_});
    for (int64_t bag = 0; bag < bags; ++bag) {
      T* sums = all_sums + bag * width_;
      std::fill_n(sums, width_, T{0});
      for (int64_t index = offsets[bag]; index < offsets[bag + 1]; ++index) {
        const int64_t id = ids[index];
        if (id == kNoRow) continue;
        if (id < 0 || id >= table.rows()) {
          fail("ids[", index, "] is ", id, ", but the table has ", table.rows(), " rows");
        }
        table.add_row(id, scales[index], sums);
      }
    }
  }

 private:
  int64_t width_;
};

template <class T>
void add_overload(std::vector<Op>& ops, DType type) {
  Op& op = ops.emplace_back("SparseEmbeddingBag", /*since_version=*/2,
                            make_kernel<SparseEmbeddingBag<T>>);
  op.size("B", "0..4");
  op.size("T", "0..9");
  op.size("V", "0..6");
  op.size("S", "0..9");  // The last start.
  op.size("C", "0..5");  // The largest count.
  op.size("K", "1..7");
  op.input("ids", DType::Int64, "N").within("-1..V-1");
  op.input("scales", type, "N").holding(Content::Finite);
  op.input("offsets", DType::Int64).holding(Content::Offsets);
  op.input("starts", DType::Int64, "V").within("0..S");
  op.input("counts", DType::Int64, "V").within("0..C");
  op.input("columns", DType::Int64, "S+C").within("0..K-1");
  op.input("weights", type, "S+C").holding(Content::Finite);
  op.output("sums", type);
  op.required_attribute("width", AttributeType::Int).within("K");
}

}  // namespace

void add_sparse_embedding_bag(std::vector<Op>& ops) {
  add_overload<float>(ops, DType::Float);
  add_overload<double>(ops, DType::Double);
}

}  // namespace ortops::ragged

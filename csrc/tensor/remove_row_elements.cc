// RemoveRowElements: input_mat [R,C], index [R] -> output_mat [R,C-1], removed_elems [R].
//
// Row r loses the element in column index[r], and the others keep their order. Elements are
// copied as bytes, whatever their type.
#include "core/op.h"

namespace ortops::tensor {
namespace {

enum Input { kInputMat, kIndex };
enum Output { kOutputMat, kRemovedElems };

template <class Index>
void remove_elements(Call& call) {
  const Tensor& matrix = call.input(kInputMat);
  const Tensor& index = call.input(kIndex);
  matrix.require_rank(2);
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  if (columns == 0) matrix.fail_shape("have at least one column");
  index.require_shape({rows});

  const int64_t element = element_bytes(matrix.type);
  char* rest = call.output<char>(kOutputMat, {rows, columns - 1});
  char* removed = call.output<char>(kRemovedElems, {rows});
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = index.as<Index>()[row];
    if (column < 0 || column >= columns) {
      fail("index[", row, "] is ", column, ", but input_mat has ", columns, " columns");
    }
    const char* from = matrix.as<char>() + row * columns * element;
    char* to = rest + row * (columns - 1) * element;
    const int64_t bytes_before = column * element;
    const int64_t bytes_after = (columns - 1 - column) * element;
    copy_bytes(to, from, bytes_before);
    copy_bytes(removed + row * element, from + bytes_before, element);
    copy_bytes(to + bytes_before, from + bytes_before + element, bytes_after);
  }
}

void add_overloads(std::vector<Op>& ops, DType index_type, KernelFactory create) {
  for (DType type : kAnyType) {
    Op& op = ops.emplace_back("RemoveRowElements", /*since_version=*/1, create);
    op.size("R", "0..4");
    op.size("C", "1..6");
    op.input("input_mat", type, "R,C");
    op.input("index", index_type, "R").within("0..C-1");
    op.output("output_mat", type);
    op.output("removed_elems", type);
  }
}

}  // namespace

void add_remove_row_elements(std::vector<Op>& ops) {
  add_overloads(ops, DType::Int32, make_kernel<Stateless<remove_elements<int32_t>>>);
  add_overloads(ops, DType::Int64, make_kernel<Stateless<remove_elements<int64_t>>>);
}

}  // namespace ortops::tensor

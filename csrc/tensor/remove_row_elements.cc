// RemoveRowElements: input_mat [R,C], index [R] -> output_mat [R,C-1], removed_elems [R].
#include "ops/ops.h"

namespace ortops {
namespace {

template <class Index>
void remove_elements(Call& call) {
  const Tensor &matrix = call.input(0), &index = call.input(1);
  matrix.require_rank(2);
  const int64_t rows = matrix.shape[0], columns = matrix.shape[1], size = element_bytes(matrix.type);
  if (columns == 0) matrix.fail_shape("have at least one column");
  index.require_shape({rows});

  char* rest = call.output<char>(0, {rows, columns - 1});
  char* removed = call.output<char>(1, {rows});
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = index.as<Index>()[row];
    if (column < 0 || column >= columns) {
      fail("index[", row, "] is ", column, ", but input_mat has ", columns, " columns");
    }
    const char* from = matrix.as<char>() + row * columns * size;
    char* to = rest + row * (columns - 1) * size;
    copy_bytes(to, from, column * size);
    copy_bytes(removed + row * size, from + column * size, size);
    copy_bytes(to + column * size, from + (column + 1) * size, (columns - 1 - column) * size);
  }
}

template <class Index>
void add_overloads(std::vector<Op>& ops, DType index_type) {
  for (DType type : kAnyType) {
    ops.push_back({"RemoveRowElements",
                   {{"input_mat", type}, {"index", index_type}},
                   {{"output_mat", type}, {"removed_elems", type}},
                   [](const Node&) { return Kernel(remove_elements<Index>); }});
  }
}

}  // namespace

void add_remove_row_elements(std::vector<Op>& ops) {
  add_overloads<int32_t>(ops, DType::Int32);
  add_overloads<int64_t>(ops, DType::Int64);
}

}  // namespace ortops

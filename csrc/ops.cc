// The list of ops. The line OP(family, name) stands for family::add_name in family/name.cc.
#include "core/op.h"

// clang-format off
#define ORTOPS_OPS(OP)              \
  OP(crf, decoding)                 \
  OP(crf, marginals)                \
  OP(crf, n_best)                   \
  OP(crf, tag_spans)                \
  OP(int8, rows)                    \
  OP(packed, attention)             \
  OP(packed, gru)                   \
  OP(packed, lstm)                  \
  OP(ragged, sequence_pad)          \
  OP(ragged, sequence_unpad)        \
  OP(ragged, slice_lod_elements)    \
  OP(ragged, slice_lod_levels)      \
  OP(ragged, sparse_embedding_bag)  \
  OP(tensor, remove_row_elements)   \
  OP(tensor, squeeze)
// clang-format on

#ifdef ORTOPS_TESTS
#define ORTOPS_TEST_OPS(OP) OP(test, echo)
#else
#define ORTOPS_TEST_OPS(OP)
#endif

namespace ortops {

#define ORTOPS_DECLARE(family, name)     \
  namespace family {                     \
  void add_##name(std::vector<Op>& ops); \
  }
ORTOPS_OPS(ORTOPS_DECLARE)
ORTOPS_TEST_OPS(ORTOPS_DECLARE)

namespace {

std::vector<Op> declare_ops() {
  std::vector<Op> ops;
#define ORTOPS_ADD(family, name) family::add_##name(ops);
  ORTOPS_OPS(ORTOPS_ADD)
  ORTOPS_TEST_OPS(ORTOPS_ADD)
  return ops;
}

}  // namespace

const std::vector<Op>& all_ops() {
  // Never destroyed: sessions may outlive this library's static objects at exit.
  static const auto* const ops = new std::vector<Op>(declare_ops());
  return *ops;
}

}  // namespace ortops

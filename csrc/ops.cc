#include "ops/ops.h"

namespace ortops {

const std::vector<Op>& all_ops() {
  // Never destroyed: sessions may outlive this library's static objects at exit.
  static const auto* const ops = [] {
    auto* list = new std::vector<Op>;
    for (auto add : {add_crf_decoding, add_crf_marginals, add_crf_n_best, add_remove_row_elements, add_sequence_pad,
                     add_sequence_unpad, add_slice_lod_elements, add_slice_lod_levels, add_squeeze, add_tag_spans}) {
      add(*list);
    }
    return list;
  }();
  return *ops;
}

}  // namespace ortops

#pragma once

#include "core/op.h"

namespace ortops {

// Each adds its op's typed overloads. ops.cc lists them.
void add_crf_decoding(std::vector<Op>& ops);
void add_crf_marginals(std::vector<Op>& ops);
void add_crf_n_best(std::vector<Op>& ops);
void add_remove_row_elements(std::vector<Op>& ops);
void add_sequence_pad(std::vector<Op>& ops);
void add_sequence_unpad(std::vector<Op>& ops);
void add_slice_lod_elements(std::vector<Op>& ops);
void add_slice_lod_levels(std::vector<Op>& ops);
void add_squeeze(std::vector<Op>& ops);
void add_tag_spans(std::vector<Op>& ops);

}  // namespace ortops

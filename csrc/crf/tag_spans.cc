// TagSpans: path, lengths?, offsets?, mask? -> spans [M,4] of (sequence, begin, end, entity type).
#include "core/limits.h"
#include "core/sequences.h"
#include "ops/ops.h"

namespace ortops {
namespace {

enum Role : int64_t { kOutside, kBegin, kInside, kEnd, kSingle };

void find_spans(Call& call, const std::vector<int64_t>& roles, const std::vector<int64_t>& types) {
  const Tensor& path = call.input(0);
  const Tensor* offsets = call.optional_input(2);
  if (path.rank() != 1 && path.rank() != 2) path.fail_shape("be [B,T], [N,1] or [N]");
  const bool packed = path.rank() == 1 || (offsets && path.shape[1] == 1);
  const Sequences sequences(path, packed, call.optional_input(1), offsets, call.optional_input(3));
  const auto tags = static_cast<int64_t>(roles.size());

  std::vector<std::array<int64_t, 4>> spans;
  for (int64_t index = 0; index < sequences.count(); ++index) {
    bool open = false;
    sequences[index].for_each_row([&](int64_t, int64_t row) {
      const int64_t tag = path.as<int64_t>()[row], position = row - sequences.origin(index);
      if (tag < 0 || tag >= tags) {
        fail("path", packed ? Shape{row} : Shape{index, position}, " is ", tag, ", but there are ", tags, " tags");
      }
      const int64_t role = roles[static_cast<size_t>(tag)], type = types[static_cast<size_t>(tag)];
      if (open && (role == kInside || role == kEnd) && spans.back()[3] == type) {
        spans.back()[2] = position + 1;
      } else if (role != kOutside) {
        spans.push_back({index, position, position + 1, type});
      }
      open = role == kBegin || role == kInside;
    });
  }
  const Shape shape{static_cast<int64_t>(spans.size()), 4};
  copy_bytes(call.output<int64_t>(0, shape), spans.data(), bytes_from(shape, 0, DType::Int64));
}

Kernel create(const Node& node) {
  const std::vector<int64_t> roles = node.integers("roles"), types = node.integers("types");
  const auto tags = static_cast<int64_t>(roles.size());
  if (tags < 1 || tags > kMaxTags) fail("roles has ", tags, " entries, but must have 1 to ", kMaxTags);
  if (types.size() != roles.size()) {
    fail("types has ", static_cast<int64_t>(types.size()), " entries, but roles has ", tags);
  }
  for (int64_t tag = 0; tag < tags; ++tag) {
    const int64_t role = roles[static_cast<size_t>(tag)];
    if (role < kOutside || role > kSingle) fail("roles[", tag, "] is ", role, ", but must be 0 to 4");
  }
  return [=](Call& call) { find_spans(call, roles, types); };
}

}  // namespace

void add_tag_spans(std::vector<Op>& ops) {
  ops.push_back({"TagSpans",
                 {{"path", DType::Int64},
                  {"lengths", DType::Int64, true},
                  {"offsets", DType::Int64, true},
                  {"mask", DType::Bool, true}},
                 {{"spans", DType::Int64}},
                 create});
}

}  // namespace ortops

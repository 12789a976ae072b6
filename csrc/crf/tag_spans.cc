// TagSpans: path, lengths?, offsets?, mask? -> spans [M,4] of (sequence, begin, end, entity type).
//
// One pass over each sequence. A tag that is Inside or End extends the last span, if that is
// still open and of its type. Any other tag but Outside starts a new span. A span stays open
// after Begin and Inside. So every tag that is not Outside is in exactly one span.
#include "core/limits.h"
#include "core/op.h"
#include "core/sequences.h"

namespace ortops::crf {
namespace {

enum Input { kPath, kLengths, kOffsets, kMask };
enum Output { kSpans };

enum Role : int64_t { kOutside, kBegin, kInside, kEnd, kSingle };

// A row of the output.
struct Span {
  int64_t sequence;
  int64_t begin;
  int64_t end;
  int64_t type;
};

Layout layout_of(const Tensor& path, const Bounds& bounds) {
  if (path.rank() == 1) return Layout::Packed;
  if (path.rank() != 2) path.fail_shape("be [B,T], [N,1] or [N]");
  // Only offsets tell [N,1] from a padded batch of one step.
  if (bounds.offsets && path.shape[1] == 1) return Layout::Packed;
  return Layout::Padded;
}

class TagSpans final : public Kernel {
 public:
  explicit TagSpans(const Node& node)
      : roles_(node.integers("roles")), types_(node.integers("types")) {
    const int64_t tags = length_of(roles_);
    if (tags < 1 || tags > kMaxTags) {
      fail("roles has ", tags, " entries, but must have 1 to ", kMaxTags);
    }
    if (length_of(types_) != tags) {
      fail("types has ", length_of(types_), " entries, but roles has ", tags);
    }
    for (int64_t tag = 0; tag < tags; ++tag) {
      if (roles_[tag] < kOutside || roles_[tag] > kSingle) {
        fail("roles[", tag, "] is ", roles_[tag], ", but must be 0 to 4");
      }
    }
  }

  void run(Call& call) const override {
    const Tensor& path = call.input(kPath);
    const Bounds bounds{call.optional_input(kLengths), call.optional_input(kOffsets),
                        call.optional_input(kMask)};
    const Sequences sequences(path, layout_of(path, bounds), bounds);

    std::vector<Span> spans;
    for (int64_t index = 0; index < sequences.count(); ++index) {
      append_spans(path.as<int64_t>(), sequences, index, spans);
    }
    const Shape shape{length_of(spans), 4};
    copy_bytes(call.output<int64_t>(kSpans, shape), spans.data(), byte_count(shape, DType::Int64));
  }

 private:
  void append_spans(const int64_t* path, const Sequences& sequences, int64_t index,
                    std::vector<Span>& spans) const {
    const int64_t tags = length_of(roles_);
    const int64_t origin = sequences.origin(index);
    bool is_open = false;
    sequences[index].for_each_row([&](int64_t, int64_t row) {
      const int64_t tag = path[row];
      if (tag < 0 || tag >= tags) {
        fail("path", sequences.position(index, row), " is ", tag, ", but there are ", tags,
             " tags");
      }
      const int64_t role = roles_[tag];
      const int64_t type = types_[tag];
      const int64_t position = row - origin;
      const bool can_extend = role == kInside || role == kEnd;
      if (is_open && can_extend && spans.back().type == type) {
        spans.back().end = position + 1;
      } else if (role != kOutside) {
        spans.push_back({index, position, position + 1, type});
      }
      is_open = role == kBegin || role == kInside;
    });
  }

  std::vector<int64_t> roles_;
  std::vector<int64_t> types_;
};

}  // namespace

void add_tag_spans(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("TagSpans", /*since_version=*/1, make_kernel<TagSpans>);
  op.size("K", "1..8");
  op.size("B", "0..4");
  op.size("T", "0..5");
  op.input("path", DType::Int64, "rows").within("0..K-1");
  op.input("lengths", DType::Int64).optional().holding(Content::Lengths);
  op.input("offsets", DType::Int64).optional().holding(Content::Offsets);
  op.input("mask", DType::Bool).optional().holding(Content::Mask);
  op.output("spans", DType::Int64);
  op.required_attribute("roles", AttributeType::Ints).within("0..4").of_length("K");
  op.required_attribute("types", AttributeType::Ints).within("-1..1").of_length("K");
}

}  // namespace ortops::crf

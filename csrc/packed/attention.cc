// PackedAttention and MaskedAttention. For each head, whose columns lie side by side in a row:
//
//   product(q, k) = scale * query[q] . key[k] + the relative terms
//   score(q, k)   = ((mask(q, k) ? product(q, k) : fill) + bias(q, k)) + key_bias[k]
//   context[q]    = sum over the keys k of q's sequence of softmax(score(q, :), sink)[k] * value[k]
//
// This file cuts the work into tasks; attention.simd.cc has the loop. Each query of each head is in
// exactly one task, and its result does not depend on the cuts.
#include <cmath>

#include "core/op.h"
#include "core/scheduler.h"
#include "core/scratch.h"
#include "packed/attention_input.h"
#include "packed/attention_table.h"
#include "simd/dispatch.h"

namespace ortops::packed {
namespace {

enum Output { kContext };

// A task is about this share of a call, so that threads finish together, within these bounds.
constexpr double kTasksInCall = 32;
constexpr double kShortestTaskNanoseconds = 10e3;
constexpr double kLongestTaskNanoseconds = 500e3;
// Each task copies its head's keys and values, which this many queries repay.
constexpr int64_t kFewestQueriesInTask = 4 * kQueryBlock;
constexpr double kSurveyNanosecondsForPair = 0.5;

// Some queries of some heads of a sequence.
struct Task {
  const Sequence* sequence;
  int64_t first_head;
  int64_t end_head;
  int64_t first_query;
  int64_t end_query;
};

// Roughly, for one head of a sequence.
double nanoseconds_for(const AttentionInput& input, const Sequence& sequence) {
  const auto length = static_cast<double>(sequence.length);
  const auto columns = static_cast<double>(input.key_size + input.value_size);
  return length * (length + 16) * (columns + 16) / 100;
}

// A short sequence is one task. A longer one is cut between heads, and then between queries.
void append_tasks(const AttentionInput& input, const Sequence& sequence, double task_nanoseconds,
                  std::vector<Task>& tasks) {
  const double heads_in_task = task_nanoseconds / nanoseconds_for(input, sequence);
  const auto head_step = static_cast<int64_t>(std::ceil(heads_in_task));
  const auto queries = static_cast<int64_t>(heads_in_task * static_cast<double>(sequence.length));
  const int64_t parts = divide_up(sequence.length, std::max(queries, kFewestQueriesInTask));
  const int64_t query_step = divide_up(sequence.length, parts * kQueryBlock) * kQueryBlock;

  for (int64_t head = 0; head < input.heads.of_queries; head += head_step) {
    const int64_t end_head = std::min(head + head_step, input.heads.of_queries);
    for (int64_t query = 0; query < sequence.length; query += query_step) {
      const int64_t end_query = std::min(query + query_step, sequence.length);
      tasks.push_back({&sequence, head, end_head, query, end_query});
    }
  }
}

// The size of an axis, counted from the last as 1. A tensor that lacks it is the same all along it.
int64_t size_from_end(const Tensor* tensor, int64_t axis) {
  return tensor && tensor->rank() >= axis ? tensor->shape[tensor->rank() - axis] : 1;
}

// Of a tensor [B|1, H|1, T|1, T], starting at the position `origin`.
template <class T>
Grid<T> grid_of(const Tensor* tensor, int64_t sequence, int64_t head, int64_t origin) {
  if (!tensor) return {};
  const int64_t keys = size_from_end(tensor, 1);
  const int64_t queries = size_from_end(tensor, 2);
  const int64_t heads = size_from_end(tensor, 3);
  const int64_t matrix = sequence % size_from_end(tensor, 4) * heads + head % heads;
  const int64_t query_stride = queries == 1 ? 0 : keys;
  return {tensor->as<T>() + matrix * queries * keys + origin * (query_stride + 1), query_stride};
}

// One head's columns of a matrix whose rows hold `heads` of them, from a sequence's first row on.
template <class Float>
HeadColumns<Float> columns_of(Float* matrix, const Sequence& sequence, int64_t heads, int64_t head,
                              int64_t size) {
  return {matrix + (sequence.first_row * heads + head) * size, heads * size};
}

// One call of either op.
class Attention {
 public:
  Attention(const AttentionInput& input, const AttentionTable& table, float scale, float fill)
      : input_(input),
        table_(table),
        scale_(scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(input.key_size))),
        fill_(fill),
        sorted_(longest_first(input.sequences)),
        places_(sorted_.size()) {
    if (input.positions) find_consecutive_positions();
  }

  // Finds the keys that each query drops, once for all the heads that share a mask and a bias.
  void survey(Call& call) {
    if (!input_.mask && !input_.bias) return;
    surveyed_heads_ = std::max(size_from_end(input_.mask, 3), size_from_end(input_.bias, 3));
    has_query_axis_ = size_from_end(input_.mask, 2) > 1 || size_from_end(input_.bias, 2) > 1;

    std::vector<Task> tasks;
    int64_t floors = 0;
    int64_t sights = 0;
    for (const Sequence& sequence : sorted_) {
      const int64_t queries = surveyed_queries(sequence);
      const int64_t rows = checked_product(surveyed_heads_, queries);
      places_[number_of(sequence)].first_floor = floors;
      places_[number_of(sequence)].first_sight = sights;
      floors += rows;
      sights = checked_sum(sights, checked_product(rows, divide_up(sequence.length, kKeyChunk)));
      for (int64_t query = 0; query < queries; query += kQueryBlock) {
        const int64_t end_query = std::min(query + kQueryBlock, queries);
        tasks.push_back({&sequence, 0, surveyed_heads_, query, end_query});
      }
    }
    floors_ = Buffer(checked_product(floors, sizeof(float)));
    sights_ = Buffer(sights);
    const double nanoseconds = static_cast<double>(sights) * kKeyChunk * kSurveyNanosecondsForPair;
    call.run_tasks(length_of(tasks), nanoseconds, [&](int64_t index) { survey(tasks[index]); });
  }

  void attend(Call& call) {
    const int64_t heads = input_.heads.of_queries;
    context_ = call.output<float>(
        kContext, {input_.sequences.rows(), checked_product(heads, input_.value_size)});
    double nanoseconds = 0;
    for (const Sequence& sequence : sorted_) {
      nanoseconds += static_cast<double>(heads) * nanoseconds_for(input_, sequence);
    }
    const double task_nanoseconds =
        std::clamp(nanoseconds / kTasksInCall, kShortestTaskNanoseconds, kLongestTaskNanoseconds);
    std::vector<Task> tasks;
    tasks.reserve(sorted_.size());
    for (const Sequence& sequence : sorted_) {
      append_tasks(input_, sequence, task_nanoseconds, tasks);
    }
    call.run_tasks(length_of(tasks), nanoseconds, [&](int64_t index) { attend(tasks[index]); });
  }

 private:
  // Where a sequence lies in the grids and in the survey.
  struct Place {
    int64_t origin = 0;
    const int64_t* positions = nullptr;  // Null if they count up from `origin`.
    int64_t first_floor = 0;
    int64_t first_sight = 0;
  };

  size_t number_of(const Sequence& sequence) const { return &sequence - sorted_.data(); }

  int64_t surveyed_queries(const Sequence& sequence) const {
    return has_query_axis_ ? sequence.length : 1;
  }

  void find_consecutive_positions() {
    for (const Sequence& sequence : sorted_) {
      const int64_t* first = input_.positions->as<int64_t>() + sequence.first_row;
      const int64_t* end = first + sequence.length;
      // Without a grid to hold them to, positions may be anything, so they are only compared.
      const auto jumps = [](int64_t from, int64_t to) { return to <= from || to - 1 != from; };
      Place& place = places_[number_of(sequence)];
      if (std::adjacent_find(first, end, jumps) == end) {
        place.origin = *first;
      } else {
        place.positions = first;
      }
    }
  }

  ScoreTerms terms_of(const Sequence& sequence, int64_t head) const {
    const Place& place = places_[number_of(sequence)];
    ScoreTerms terms{};
    terms.positions = place.positions;
    terms.mask = grid_of<uint8_t>(input_.mask, sequence.index, head, place.origin);
    terms.bias = grid_of<float>(input_.bias, sequence.index, head, place.origin);
    terms.fill = fill_;
    terms.by_query = relative_term(input_.query_table, 0, sequence, head);
    terms.by_key = relative_term(input_.key_table, 1, sequence, head);
    if (surveyed_heads_ == 0) return terms;
    const int64_t first_row = head % surveyed_heads_ * surveyed_queries(sequence);
    terms.survey.chunks = divide_up(sequence.length, kKeyChunk);
    terms.survey.row_step = has_query_axis_;
    terms.survey.floors = floors_.as<float>() + place.first_floor + first_row;
    terms.survey.sights =
        sights_.as<uint8_t>() + place.first_sight + first_row * terms.survey.chunks;
    return terms;
  }

  RelativeTerm relative_term(const Tensor* table, int64_t plane, const Sequence& sequence,
                             int64_t head) const {
    if (!table) return {};
    const int64_t origin = places_[number_of(sequence)].origin;
    const int64_t heads = input_.heads.of_queries;
    return {grid_of<int64_t>(input_.relative_index, 0, plane, origin),
            columns_of(table->as<float>(), sequence, heads, head, table->shape[2])};
  }

  AttentionHead head_of(const Sequence& sequence, int64_t index) const {
    const auto [heads, key_heads] = input_.heads;
    const int64_t group = index / (heads / key_heads);
    AttentionHead head{};
    head.length = sequence.length;
    head.key_size = input_.key_size;
    head.value_size = input_.value_size;
    head.scale = scale_;
    head.sink = input_.sink ? input_.sink->as<float>()[index] : -INFINITY;
    head.query = columns_of(input_.query.as<float>(), sequence, heads, index, head.key_size);
    head.key = columns_of(input_.key.as<float>(), sequence, key_heads, group, head.key_size);
    head.value = columns_of(input_.value.as<float>(), sequence, key_heads, group, head.value_size);
    head.context = columns_of(context_, sequence, heads, index, head.value_size);
    if (input_.key_bias) head.key_bias = input_.key_bias->as<float>() + sequence.first_row;
    head.terms = terms_of(sequence, index);
    return head;
  }

  void survey(const Task& task) const {
    const int64_t length = task.sequence->length;
    Scratch scratch;
    const int64_t row = scratch.reserve<float>(divide_up(length, kKeyChunk), kKeyChunk);
    scratch.allocate();
    for (int64_t head = task.first_head; head < task.end_head; ++head) {
      table_.survey(terms_of(*task.sequence, head), length, task.first_query, task.end_query,
                    scratch.part<float>(row));
    }
  }

  void attend(const Task& task) const {
    const int64_t length = task.sequence->length;
    const int64_t width = divide_up(input_.value_size, table_.lanes) * table_.lanes;
    Scratch scratch;
    const int64_t queries = scratch.reserve<float>(input_.key_size, kQueryBlock);
    const int64_t scores = scratch.reserve<float>(kKeyBlock, kQueryBlock);
    const int64_t sums = scratch.reserve<float>(kQueryBlock, width);
    const int64_t keys = scratch.reserve<float>(length, input_.key_size);
    const int64_t values = scratch.reserve<float>(length, width);
    const int64_t sights = scratch.reserve<uint8_t>(divide_up(length, kKeyChunk), 1);
    scratch.allocate();
    const AttentionScratch parts{scratch.part<float>(queries), scratch.part<float>(scores),
                                 scratch.part<float>(sums),    scratch.part<float>(keys),
                                 scratch.part<float>(values),  scratch.part<uint8_t>(sights)};

    AttentionHead head = head_of(*task.sequence, task.first_head);
    for (int64_t index = task.first_head; index < task.end_head; ++index) {
      AttentionHead next{};
      if (index + 1 < input_.heads.of_queries) {
        next = head_of(*task.sequence, index + 1);
        head.next = &next;
      }
      table_.attend(head, task.first_query, task.end_query, parts);
      head = next;
    }
  }

  const AttentionInput& input_;
  const AttentionTable& table_;
  const float scale_;
  const float fill_;
  const std::vector<Sequence> sorted_;  // None is empty.
  std::vector<Place> places_;           // In the same order.
  int64_t surveyed_heads_ = 0;
  bool has_query_axis_ = false;
  Buffer floors_;
  Buffer sights_;
  float* context_ = nullptr;
};

class PackedAttention : public Kernel {
 public:
  explicit PackedAttention(const Node& node)
      : heads_(node.integer("num_heads")), scale_(node.real("scale")) {
    if (heads_ < 1) fail("num_heads is ", heads_, ", but must be 1 or more");
    if (!std::isfinite(scale_)) fail("scale must be finite");
  }

  void run(Call& call) const override {
    const auto input = AttentionInput::of_packed_attention(call, {heads_, heads_});
    Attention(input, table_, scale_, /*fill=*/0).attend(call);
  }

 protected:
  const AttentionTable& table_ = simd::select_table<AttentionTable>();
  int64_t heads_;
  float scale_;
};

class MaskedAttention final : public PackedAttention {
 public:
  explicit MaskedAttention(const Node& node)
      : PackedAttention(node), key_heads_(node.integer("kv_num_heads")), fill_(node.real("fill")) {
    if (key_heads_ < 1 || heads_ % key_heads_ != 0) {
      fail("kv_num_heads is ", key_heads_, ", but must divide num_heads (", heads_, ")");
    }
    if (!(fill_ < INFINITY)) fail("fill must be finite or -inf");
  }

  void run(Call& call) const override {
    const auto input = AttentionInput::of_masked_attention(call, {heads_, key_heads_});
    Attention attention(input, table_, scale_, fill_);
    attention.survey(call);
    attention.attend(call);
  }

 private:
  int64_t key_heads_;
  float fill_;
};

// What the ops share. They have the sizes H and G, the heads of the queries and of the keys.
void declare_rows(Op& op) {
  op.is_exact = false;
  op.size("D", "1..9|16|1..40");
  op.size("V", "1..9|16|32|1..80");
  op.size("B", "0..3");
  op.size("T", "1..5|1..20|1..20|1..70|60..130");
  op.input("query", DType::Float, "N,H*D").holding(Content::Finite);
  op.input("key", DType::Float, "N,G*D").holding(Content::Finite);
  op.input("value", DType::Float, "N,G*V").holding(Content::Finite);
  op.input("offsets", DType::Int64).holding(Content::Offsets);
  op.output("context", DType::Float);
  op.required_attribute("num_heads", AttributeType::Int).within("H");
  op.attribute("scale", AttributeValue::of_float(0)).within("0|-1..1");
}

void add_packed_attention(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("PackedAttention", /*since_version=*/2, make_kernel<PackedAttention>);
  op.size("H", "1..3");
  op.size("G", "H");
  op.size("A", "1|H");
  declare_rows(op);
  op.input("key_bias", DType::Float, "N").optional().holding(Content::Scores);
  op.input("bias", DType::Float, "A,T,T").optional().holding(Content::Scores);
  op.input("positions", DType::Int64, "N").only_with("bias").within("0..T-1");
}

void add_masked_attention(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("MaskedAttention", /*since_version=*/3, make_kernel<MaskedAttention>);
  op.size("G", "1..2");
  op.size("H", "G|2*G");
  op.size("R", "1..9");
  declare_rows(op);
  // The first two axes of the mask and of the bias, and whether they have a third.
  op.size("A", "1|B");
  op.size("C", "1|H");
  op.size("E", "0..1");
  op.size("F", "1|B");
  op.size("I", "1|H");
  op.size("J", "0..1");
  op.input("positions", DType::Int64, "N").optional().within("0..T-1");
  op.input("mask", DType::Bool, "A,C,E*T-E+1,T").optional().within("0..1");
  op.input("bias", DType::Float, "F,I,J*T-J+1,T").optional().holding(Content::Scores);
  op.input("sink", DType::Float, "H").optional().holding(Content::Scores);
  op.input("relative_index", DType::Int64, "2,T,T").optional().within("0..R-1");
  op.input("query_table", DType::Float, "N,H,R")
      .only_with("relative_index")
      .holding(Content::Finite);
  op.input("key_table", DType::Float, "N,H,R").only_with("relative_index").holding(Content::Finite);
  op.required_attribute("kv_num_heads", AttributeType::Int).within("G");
  op.attribute("fill", AttributeValue::of_float(-INFINITY)).within("-3..3|-2000");
}

}  // namespace

void add_attention(std::vector<Op>& ops) {
  add_packed_attention(ops);
  add_masked_attention(ops);
}

}  // namespace ortops::packed

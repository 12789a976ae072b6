// PackedAttention: query, key, value, offsets, key_bias?, bias?, positions? -> context.
//
//   score(q, k) = (scale * query[q] . key[k] + bias[position(q), position(k)]) + key_bias[k]
//   context[q]  = sum over the keys k of q's sequence of softmax(score(q, :))[k] * value[k]
//
// for each head, whose columns lie side by side in a row. This file checks the inputs and cuts the
// work into tasks; attention.simd.cc has the loop. Each query of each head is in exactly one task,
// and its result does not depend on the cuts.
#include <cmath>

#include "core/op.h"
#include "core/scheduler.h"
#include "core/scratch.h"
#include "packed/attention_table.h"
#include "simd/dispatch.h"

namespace ortops::packed {
namespace {

enum Input { kQuery, kKey, kValue, kOffsets, kKeyBias, kBias, kPositions };
enum Output { kContext };

// A task is about this share of a call, so that threads finish together, within these bounds.
constexpr double kTasksInCall = 32;
constexpr double kShortestTaskNanoseconds = 10e3;
constexpr double kLongestTaskNanoseconds = 500e3;
// Each task copies its head's keys and values, which this many queries repay.
constexpr int64_t kFewestQueriesInTask = 4 * kQueryBlock;

// The size of one head of a matrix [N, heads * size].
int64_t head_size(const Tensor& matrix, int64_t heads) {
  matrix.require_rank(2);
  const int64_t columns = matrix.shape[1];
  if (columns == 0 || columns % heads != 0) {
    matrix.fail_shape("have a positive multiple of num_heads (", heads, ") columns");
  }
  return columns / heads;
}

// The inputs of one call, checked.
struct AttentionInput {
  AttentionInput(const Call& call, int64_t head_count)
      : query(call.input(kQuery)),
        key(call.input(kKey)),
        value(call.input(kValue)),
        key_bias(call.optional_input(kKeyBias)),
        bias(call.optional_input(kBias)),
        positions(call.optional_input(kPositions)),
        heads(head_count),
        key_size(head_size(query, heads)),
        value_size(head_size(value, heads)),
        sequences(query, Layout::Packed, Bounds{nullptr, &call.input(kOffsets)}) {
    key.require_shape(query.shape);
    value.require_shape({sequences.rows(), value.shape[1]});
    if (key_bias) key_bias->require_shape({sequences.rows()});
    if (positions && !bias) fail("positions is given, but bias is not");
    if (!bias) return;
    check_bias();
    if (positions) {
      check_positions();
    } else {
      check_lengths_fit_bias();
    }
  }

  void check_bias() const {
    bias->require_rank(3);
    const Shape& shape = bias->shape;
    const bool fits_heads = shape[0] == heads || shape[0] == 1;
    if (!fits_heads || shape[1] != shape[2]) bias->fail_shape("be [", heads, ",P,P] or [1,P,P]");
  }

  void check_positions() const {
    positions->require_shape({sequences.rows()});
    const int64_t size = bias->shape[1];
    for (int64_t row = 0; row < sequences.rows(); ++row) {
      const int64_t position = positions->as<int64_t>()[row];
      if (position < 0 || position >= size) {
        fail("positions[", row, "] is ", position, ", but bias has ", size, " positions");
      }
    }
  }

  void check_lengths_fit_bias() const {
    const int64_t size = bias->shape[1];
    for (int64_t index = 0; index < sequences.count(); ++index) {
      const int64_t length = sequences[index].length;
      if (length > size) {
        fail("offsets give sequence ", index, " a length of ", length, ", but bias has ", size,
             " positions");
      }
    }
  }

  // Roughly, for one head of a sequence.
  double nanoseconds(const Sequence& sequence) const {
    const auto length = static_cast<double>(sequence.length);
    const auto columns = static_cast<double>(key_size + value_size);
    return length * (length + 16) * (columns + 16) / 100;
  }

  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  const Tensor* key_bias;
  const Tensor* bias;
  const Tensor* positions;
  int64_t heads;
  int64_t key_size;
  int64_t value_size;
  Sequences sequences;
};

// Some queries of some heads of a sequence.
struct Task {
  const Sequence* sequence;
  int64_t first_head;
  int64_t end_head;
  int64_t first_query;
  int64_t end_query;
};

// A short sequence is one task. A longer one is cut between heads, and then between queries.
void append_tasks(const AttentionInput& input, const Sequence& sequence, double task_nanoseconds,
                  std::vector<Task>& tasks) {
  const double heads_in_task = task_nanoseconds / input.nanoseconds(sequence);
  const auto head_step = static_cast<int64_t>(std::ceil(heads_in_task));
  const auto queries = static_cast<int64_t>(heads_in_task * static_cast<double>(sequence.length));
  const int64_t parts = divide_up(sequence.length, std::max(queries, kFewestQueriesInTask));
  const int64_t query_step = divide_up(sequence.length, parts * kQueryBlock) * kQueryBlock;

  for (int64_t head = 0; head < input.heads; head += head_step) {
    const int64_t end_head = std::min(head + head_step, input.heads);
    for (int64_t query = 0; query < sequence.length; query += query_step) {
      const int64_t end_query = std::min(query + query_step, sequence.length);
      tasks.push_back({&sequence, head, end_head, query, end_query});
    }
  }
}

class PackedAttention final : public Kernel {
 public:
  explicit PackedAttention(const Node& node)
      : heads_(node.integer("num_heads")), scale_(node.real("scale")) {
    if (heads_ < 1) fail("num_heads is ", heads_, ", but must be 1 or more");
    if (!std::isfinite(scale_)) fail("scale must be finite");
  }

  void run(Call& call) const override {
    const AttentionInput input(call, heads_);
    float* context = call.output<float>(kContext, input.value.shape);

    const std::vector<Sequence> sorted = longest_first(input.sequences);
    double nanoseconds = 0;
    for (const Sequence& sequence : sorted) {
      nanoseconds += static_cast<double>(heads_) * input.nanoseconds(sequence);
    }
    const double task_nanoseconds =
        std::clamp(nanoseconds / kTasksInCall, kShortestTaskNanoseconds, kLongestTaskNanoseconds);
    std::vector<Task> tasks;
    tasks.reserve(sorted.size());
    for (const Sequence& sequence : sorted) append_tasks(input, sequence, task_nanoseconds, tasks);

    call.run_tasks(length_of(tasks), nanoseconds,
                   [&](int64_t index) { run_task(input, tasks[index], context); });
  }

 private:
  void run_task(const AttentionInput& input, const Task& task, float* context) const {
    const int64_t length = task.sequence->length;
    const int64_t width = divide_up(input.value_size, table_.lanes) * table_.lanes;
    Scratch scratch;
    const int64_t queries = scratch.reserve<float>(input.key_size, kQueryBlock);
    const int64_t scores = scratch.reserve<float>(kKeyBlock, kQueryBlock);
    const int64_t sums = scratch.reserve<float>(kQueryBlock, width);
    const int64_t keys = scratch.reserve<float>(length, input.key_size);
    const int64_t values = scratch.reserve<float>(length, width);
    scratch.allocate();
    const AttentionScratch parts{scratch.part<float>(queries), scratch.part<float>(scores),
                                 scratch.part<float>(sums), scratch.part<float>(keys),
                                 scratch.part<float>(values)};

    for (int64_t index = task.first_head; index < task.end_head; ++index) {
      AttentionHead head = head_of(input, *task.sequence, index, context);
      AttentionHead next;
      if (index + 1 < heads_) {
        next = head_of(input, *task.sequence, index + 1, context);
        head.next = &next;
      }
      table_.attend(head, task.first_query, task.end_query, parts);
    }
  }

  AttentionHead head_of(const AttentionInput& input, const Sequence& sequence, int64_t index,
                        float* context) const {
    const int64_t row = sequence.first_row;
    const int64_t key_stride = heads_ * input.key_size;
    const int64_t value_stride = heads_ * input.value_size;
    const int64_t key_start = row * key_stride + index * input.key_size;
    const int64_t value_start = row * value_stride + index * input.value_size;

    AttentionHead head{};
    head.length = sequence.length;
    head.key_size = input.key_size;
    head.value_size = input.value_size;
    head.scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(input.key_size));
    head.query = {input.query.as<float>() + key_start, key_stride};
    head.key = {input.key.as<float>() + key_start, key_stride};
    head.value = {input.value.as<float>() + value_start, value_stride};
    head.context = {context + value_start, value_stride};
    if (input.key_bias) head.key_bias = input.key_bias->as<float>() + row;
    if (input.positions) head.positions = input.positions->as<int64_t>() + row;
    if (input.bias) {
      const int64_t matrix = input.bias->shape[0] == 1 ? 0 : index;
      head.bias_size = input.bias->shape[1];
      head.bias = input.bias->as<float>() + matrix * head.bias_size * head.bias_size;
    }
    return head;
  }

  const AttentionTable& table_ = simd::select_table<AttentionTable>();
  int64_t heads_;
  float scale_;
};

}  // namespace

void add_attention(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("PackedAttention", /*since_version=*/2, make_kernel<PackedAttention>);
  op.is_exact = false;
  op.size("H", "1..3");
  op.size("G", "1|H");
  op.size("D", "1..9|16|1..40");
  op.size("V", "1..9|16|32|1..80");
  op.size("B", "0..3");
  op.size("T", "1..5|1..20|1..20|1..70|60..130");
  op.input("query", DType::Float, "N,H*D").holding(Content::Finite);
  op.input("key", DType::Float, "N,H*D").holding(Content::Finite);
  op.input("value", DType::Float, "N,H*V").holding(Content::Finite);
  op.input("offsets", DType::Int64).holding(Content::Offsets);
  op.input("key_bias", DType::Float, "N").optional().holding(Content::Scores);
  op.input("bias", DType::Float, "G,T,T").optional().holding(Content::Scores);
  op.input("positions", DType::Int64, "N").only_with("bias").within("0..T-1");
  op.output("context", DType::Float);
  op.required_attribute("num_heads", AttributeType::Int).within("H");
  op.attribute("scale", AttributeValue::of_float(0)).within("0|-1..1");
}

}  // namespace ortops::packed

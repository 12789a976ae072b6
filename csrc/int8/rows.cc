// QuantizeRows, DequantizeRows, ActivateRows and NormalizeRows: all that lies between two integer
// products. This file checks their inputs and cuts the rows into tasks; rows.simd.cc has the loops.
#include <algorithm>
#include <cmath>

#include "core/op.h"
#include "core/scratch.h"
#include "int8/row_table.h"
#include "simd/dispatch.h"

namespace ortops::int8 {
namespace {

// The inputs with which all ops but QuantizeRows begin, and the outputs of all but DequantizeRows.
enum Input { kSums, kRanges, kColumns, kFirstOwnInput };
enum Output { kBytes, kByteRanges, kKept };

constexpr int64_t kElementsInTask = 1 << 14;
constexpr double kNanosecondsForElement = 0.5;

int64_t width_of(const Tensor& rows) {
  if (rows.rank() == 0 || rows.shape.back() == 0) rows.fail_shape("have at least one column");
  return rows.shape.back();
}

Shape with_width(const Tensor& rows, int64_t width) {
  Shape shape = rows.shape;
  shape.back() = width;
  return shape;
}

Sums checked_sums(const Call& call, int64_t first_column = 0) {
  const Tensor& sums = call.input(kSums);
  const int64_t width = width_of(sums);
  call.input(kRanges).require_shape(with_width(sums, 2));
  call.input(kColumns).require_shape({3, width});
  const float* scale = call.input(kColumns).as<float>() + first_column;
  const int32_t* data = sums.as<int32_t>();
  return {data ? data + first_column : nullptr,
          width,
          call.input(kRanges).as<float>(),
          scale,
          scale + width,
          scale + 2 * width};
}

// Checks the balance, and then makes the outputs.
Bytes bytes_for(Call& call, const Tensor& balance, int64_t width) {
  balance.require_shape({2, width});
  const Tensor& rows = call.input(0);
  return {call.output<uint8_t>(kBytes, with_width(rows, width)),
          call.output<float>(kByteRanges, with_width(rows, 2)), balance.as<float>(),
          balance.as<float>() + width};
}

// Of the rows of the first input.
void for_blocks(Call& call, int64_t width, FunctionRef<void(const Block&)> work) {
  const int64_t rows = byte_count(with_width(call.input(0), 1), DType::UInt8);
  const int64_t step = divide_up(kElementsInTask, width * kRowsAtOnce) * kRowsAtOnce;
  const int64_t pitch = divide_up(width, kPitchStep) * kPitchStep;
  const double nanoseconds = static_cast<double>(rows * width) * kNanosecondsForElement;
  call.run_tasks(divide_up(rows, step), nanoseconds, [&](int64_t task) {
    Scratch scratch;
    const int64_t part = scratch.reserve<float>(kRowsAtOnce, pitch);
    scratch.allocate();
    work({task * step, std::min(rows, (task + 1) * step), width, scratch.part<float>(part), pitch});
  });
}

bool flag(const Node& node, const char* name) {
  const int64_t value = node.integer(name);
  if (value != 0 && value != 1) fail(name, " is ", value, ", but must be 0 or 1");
  return value == 1;
}

class RowKernel : public Kernel {
 public:
  explicit RowKernel(const Node&) {}

 protected:
  const RowTable& table_ = simd::select_table<RowTable>();
};

class QuantizeRows final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int64_t width = width_of(x);
    const Bytes bytes = bytes_for(call, call.input(1), width);
    for_blocks(call, width,
               [&](const Block& block) { table_.quantize(block, x.as<float>(), bytes); });
  }
};

class DequantizeRows final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  void run(Call& call) const override {
    const int64_t columns = checked_sums(call).stride;
    const Tensor& span = call.input(kFirstOwnInput);
    span.require_shape({2});
    const int64_t begin = span.as<int64_t>()[0];
    const int64_t end = span.as<int64_t>()[1];
    if (begin < 0 || end <= begin || end > columns) {
      fail("span is ", Shape{begin, end}, ", but must rise within 0 to ", columns);
    }
    const Sums sums = checked_sums(call, begin);
    float* y = call.output<float>(0, with_width(call.input(kSums), end - begin));
    for_blocks(call, end - begin, [&](const Block& block) { table_.dequantize(block, sums, y); });
  }
};

Function function_named(const std::string& name) {
  if (name == "gelu") return Function::Gelu;
  if (name == "gelu_tanh") return Function::GeluTanh;
  if (name == "relu") return Function::Relu;
  if (name == "silu") return Function::Silu;
  fail("activation is '", name, "', but must be gelu, gelu_tanh, relu or silu");
}

class ActivateRows final : public RowKernel {
 public:
  explicit ActivateRows(const Node& node)
      : RowKernel(node),
        how_{function_named(node.string("activation")), flag(node, "gated"), node.real("slope"),
             node.real("limit"), node.real("offset")} {
    if (!std::isfinite(how_.slope) || !std::isfinite(how_.offset)) {
      fail("slope and offset must be finite");
    }
    if (!(how_.limit >= 0)) fail("limit must be 0 or more");
  }

  void run(Call& call) const override {
    const Sums sums = checked_sums(call);
    if (how_.is_gated && sums.stride % 2 != 0) {
      call.input(kSums).fail_shape("have an even number of columns");
    }
    const int64_t width = how_.is_gated ? sums.stride / 2 : sums.stride;
    const Bytes bytes = bytes_for(call, call.input(kFirstOwnInput), width);
    for_blocks(call, width, [&](const Block& block) { table_.activate(block, sums, how_, bytes); });
  }

 private:
  const Activation how_;
};

class NormalizeRows final : public RowKernel {
 public:
  explicit NormalizeRows(const Node& node) : RowKernel(node) {
    settings_.is_centred = !flag(node, "rms");
    settings_.keeps_sum = flag(node, "keep_sum");
    settings_.epsilon = node.real("epsilon");
    if (!(settings_.epsilon >= 0)) fail("epsilon must be 0 or more");
  }

  void run(Call& call) const override {
    const Sums sums = checked_sums(call);
    const int64_t width = sums.stride;
    const Tensor& residual = call.input(kFirstOwnInput);
    const Tensor& affine = call.input(kFirstOwnInput + 1);
    residual.require_shape(call.input(kSums).shape);
    affine.require_shape({2, width});
    const Bytes bytes = bytes_for(call, call.input(kFirstOwnInput + 2), width);
    Norm norm = settings_;
    norm.residual = residual.as<float>();
    norm.gain = affine.as<float>();
    norm.shift = norm.gain + width;
    norm.kept = call.output<float>(kKept, residual.shape);
    for_blocks(call, width,
               [&](const Block& block) { table_.normalize(block, sums, norm, bytes); });
  }

 private:
  Norm settings_{};
};

// With the sizes R, K and G. An op that takes sums has G*K columns of them.
Op& declare(std::vector<Op>& ops, const char* name, KernelFactory create, const char* groups) {
  Op& op = ops.emplace_back(name, /*since_version=*/3, create);
  op.is_exact = false;
  op.size("R", "0..9|1..40");
  op.size("K", "1..9|1..70|64|128|500..600");
  op.size("G", groups);
  return op;
}

void declare_sums(Op& op) {
  op.input("sums", DType::Int32, "R,G*K").within("-3..3|-9999..9999");
  op.input("ranges", DType::Float, "R,2").holding(Content::Finite);
  op.input("columns", DType::Float, "3,G*K").holding(Content::Finite);
}

void declare_bytes(Op& op) {
  op.input("balance", DType::Float, "2,K").holding(Content::Finite);
  op.output("bytes", DType::UInt8);
  op.output("byte_ranges", DType::Float);
}

}  // namespace

void add_rows(std::vector<Op>& ops) {
  Op& quantize = declare(ops, "QuantizeRows", make_kernel<QuantizeRows>, "1");
  quantize.input("x", DType::Float, "R,K").holding(Content::Finite);
  declare_bytes(quantize);

  Op& dequantize = declare(ops, "DequantizeRows", make_kernel<DequantizeRows>, "1..3");
  declare_sums(dequantize);
  dequantize.input("span", DType::Int64, "2").within("0..G*K").holding(Content::Rising);
  dequantize.output("y", DType::Float);

  Op& activate = declare(ops, "ActivateRows", make_kernel<ActivateRows>, "1..2");
  declare_sums(activate);
  declare_bytes(activate);
  activate.required_attribute("activation", AttributeType::String)
      .within("gelu|gelu_tanh|relu|silu");
  activate.required_attribute("gated", AttributeType::Int).within("G-1");
  activate.attribute("slope", AttributeValue::of_float(1)).within("1|-2..2");
  activate.attribute("limit", AttributeValue::of_float(INFINITY)).within("0..9");
  activate.attribute("offset", AttributeValue::of_float(0)).within("-1..1");

  Op& normalize = declare(ops, "NormalizeRows", make_kernel<NormalizeRows>, "1");
  declare_sums(normalize);
  normalize.input("residual", DType::Float, "R,K").holding(Content::Finite);
  normalize.input("affine", DType::Float, "2,K").holding(Content::Finite);
  declare_bytes(normalize);
  normalize.output("kept", DType::Float);
  normalize.attribute("epsilon", AttributeValue::of_float(1e-5f)).within("0..1");
  normalize.attribute("rms", AttributeValue::of_int(0)).within("0..1");
  normalize.attribute("keep_sum", AttributeValue::of_int(0)).within("0..1");
}

}  // namespace ortops::int8

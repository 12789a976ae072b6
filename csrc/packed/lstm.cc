// PackedLstm: projected, weight, offsets, initial_hidden?, initial_cell?, peepholes?
//             -> hidden, last_hidden, last_cell.
//
// With x a projected row, h and s the hidden and cell states before it, R the weight and p the
// peepholes:
//
//   i = f(x_i + R_i h + p_i * s)
//   k = f(x_k + R_k h + p_k * s), or with input_forget 1 - i
//   s = k * s + i * g(x_c + R_c h)
//   o = f(x_o + R_o h + p_o * s)
//   h = o * q(s)
//
// The gates lie in the order i, o, k, c. recurrence.cc has the rest of the layout, and the
// invariant.
#include "packed/recurrence.h"

namespace ortops::packed {
namespace {

enum Input { kInitialHidden = kFirstOptionalInput, kInitialCell, kPeepholes };

constexpr CellKind kLstm{kLstmGates, /*activations=*/3, /*has_cell_state=*/true, "input_forget",
                         &RecurrenceTable::lstm};

class PackedLstm final : public Kernel {
 public:
  explicit PackedLstm(const Node& node) : recurrence_(kLstm, node) {}

  void run(Call& call) const override {
    OptionalInputs optional;
    optional.unit_weights = call.optional_input(kPeepholes);
    optional.initial_hidden = call.optional_input(kInitialHidden);
    optional.initial_cell = call.optional_input(kInitialCell);
    recurrence_.run(call, optional);
  }

 private:
  Recurrence recurrence_;
};

}  // namespace

void add_lstm(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("PackedLstm", /*since_version=*/2, make_kernel<PackedLstm>);
  op.is_exact = false;
  declare_recurrence_sizes(op);
  op.input("projected", DType::Float, "N,D*4*H").holding(Content::Finite);
  op.input("weight", DType::Float, "D,4*H,H").holding(Content::Finite);
  op.input("offsets", DType::Int64).holding(Content::Offsets);
  op.input("initial_hidden", DType::Float, "D,B,H").holding(Content::Finite).optional();
  op.input("initial_cell", DType::Float, "D,B,H").holding(Content::Finite).optional();
  op.input("peepholes", DType::Float, "D,3*H").holding(Content::Finite).optional();
  op.output("hidden", DType::Float);
  op.output("last_hidden", DType::Float);
  op.output("last_cell", DType::Float);
  declare_recurrence_attributes(op, kLstm,
                                "Sigmoid,Tanh,Tanh|Sigmoid,Tanh,Tanh|HardSigmoid,Relu,Softsign|"
                                "ScaledTanh,LeakyRelu,Affine|Elu,ThresholdedRelu,Softplus");
}

}  // namespace ortops::packed

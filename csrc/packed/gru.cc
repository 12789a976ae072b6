// PackedGru: projected, weight, offsets, bias?, initial_hidden? -> hidden, last_hidden.
//
// With x a projected row, h the state before it, R the weight and b the bias:
//
//   z = f(x_z + R_z h + b_z)
//   r = f(x_r + R_r h + b_r)
//   c = g(x_c + R_c (r * h) + b_c), or with linear_before_reset g(x_c + r * (R_c h + b_c))
//   h = (1 - z) * c + z * h
//
// The gates lie in the order z, r, c. recurrence.cc has the rest of the layout, and the invariant.
#include "packed/recurrence.h"

namespace ortops::packed {
namespace {

enum Input { kBias = kFirstOptionalInput, kInitialHidden };

constexpr CellKind kGru{kGruGates, /*activations=*/2, /*has_cell_state=*/false,
                        "linear_before_reset", &RecurrenceTable::gru};

class PackedGru final : public Kernel {
 public:
  explicit PackedGru(const Node& node) : recurrence_(kGru, node) {}

  void run(Call& call) const override {
    OptionalInputs optional;
    optional.unit_weights = call.optional_input(kBias);
    optional.initial_hidden = call.optional_input(kInitialHidden);
    recurrence_.run(call, optional);
  }

 private:
  Recurrence recurrence_;
};

}  // namespace

void add_gru(std::vector<Op>& ops) {
  Op& op = ops.emplace_back("PackedGru", /*since_version=*/2, make_kernel<PackedGru>);
  op.is_exact = false;
  declare_recurrence_sizes(op);
  op.input("projected", DType::Float, "N,D*3*H").holding(Content::Finite);
  op.input("weight", DType::Float, "D,3*H,H").holding(Content::Finite);
  op.input("offsets", DType::Int64).holding(Content::Offsets);
  op.input("bias", DType::Float, "D,3*H").holding(Content::Finite).optional();
  op.input("initial_hidden", DType::Float, "D,B,H").holding(Content::Finite).optional();
  op.output("hidden", DType::Float);
  op.output("last_hidden", DType::Float);
  declare_recurrence_attributes(op, kGru,
                                "Sigmoid,Tanh|Sigmoid,Tanh|HardSigmoid,Relu|Softsign,Affine|"
                                "ScaledTanh,LeakyRelu|Elu,Softplus|Tanh,ThresholdedRelu");
}

}  // namespace ortops::packed

#include "packed/recurrence_settings.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>

namespace ortops::packed {
namespace {

struct KnownFunction {
  std::string_view name;
  Function function;
  // The default of each parameter that it takes. These are ONNX Runtime's.
  std::optional<float> alpha{};
  std::optional<float> beta{};
};

constexpr KnownFunction kFunctions[] = {
    {"Sigmoid", Function::Sigmoid},
    {"Tanh", Function::Tanh},
    {"Relu", Function::Relu},
    {"Affine", Function::Affine, 0.0f, 0.0f},
    {"LeakyRelu", Function::LeakyRelu, 0.01f},
    {"ThresholdedRelu", Function::ThresholdedRelu, 0.0f},
    {"ScaledTanh", Function::ScaledTanh, 0.0f, 0.0f},
    {"HardSigmoid", Function::HardSigmoid, 0.2f, 0.5f},
    {"Elu", Function::Elu, 1.0f},
    {"Softsign", Function::Softsign},
    {"Softplus", Function::Softplus},
};

// Unlike std::tolower, it is the same in every locale.
char lower_case(char letter) {
  const bool is_upper = letter >= 'A' && letter <= 'Z';
  return is_upper ? static_cast<char>(letter - 'A' + 'a') : letter;
}

const KnownFunction& function_named(std::string_view name, int64_t position) {
  const auto same_letter = [](char a, char b) { return lower_case(a) == lower_case(b); };
  std::string choices;
  for (const KnownFunction& known : kFunctions) {
    if (std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), same_letter)) {
      return known;
    }
    if (!choices.empty()) choices += ", ";
    choices += known.name;
  }
  fail("activations[", position, "] is '", name, "', but must be one of ", choices);
}

std::vector<std::string_view> split_at_commas(std::string_view words) {
  std::vector<std::string_view> parts;
  for (size_t comma = words.find(','); comma != words.npos; comma = words.find(',')) {
    parts.push_back(words.substr(0, comma));
    words.remove_prefix(comma + 1);
  }
  parts.push_back(words);
  return parts;
}

// Hands a list's values, in order, to the functions that take such a parameter.
class Parameters {
 public:
  explicit Parameters(const std::vector<float>& values) : values_(values) {}

  float take(std::optional<float> default_value) {
    if (!default_value) return 0;
    if (taken_ == values_.size()) return *default_value;
    return values_[taken_++];
  }

 private:
  const std::vector<float>& values_;
  size_t taken_ = 0;
};

// With ONNX's default activations.
std::vector<Direction> directions_named(const std::string& name) {
  constexpr Activation kSigmoid{Function::Sigmoid, 0, 0};
  constexpr Activation kTanh{Function::Tanh, 0, 0};
  constexpr Direction kForward{/*is_reverse=*/false, {kSigmoid, kTanh, kTanh}};
  constexpr Direction kReverse{/*is_reverse=*/true, {kSigmoid, kTanh, kTanh}};
  if (name == "forward") return {kForward};
  if (name == "reverse") return {kReverse};
  if (name == "bidirectional") return {kForward, kReverse};
  fail("direction is '", name, "', but must be forward, reverse or bidirectional");
}

void read_activations(const CellKind& kind, const Node& node, std::vector<Direction>& directions) {
  if (node.string("activations").empty()) return;
  const std::vector<std::string_view> names = split_at_commas(node.string("activations"));
  const int64_t wanted = length_of(directions) * kind.activations;
  if (length_of(names) != wanted) {
    fail("activations is '", node.string("activations"), "', but must hold ", wanted, " names");
  }
  Parameters alphas(node.reals("activation_alpha"));
  Parameters betas(node.reals("activation_beta"));
  for (int64_t position = 0; position < wanted; ++position) {
    const KnownFunction& known = function_named(names[position], position);
    Direction& direction = directions[position / kind.activations];
    direction.activations[position % kind.activations] = {known.function, alphas.take(known.alpha),
                                                          betas.take(known.beta)};
  }
}

float read_clip(const Node& node) {
  const float clip = node.real("clip");
  if (clip == 0) return INFINITY;
  if (clip > 0) return clip;
  char shown[32] = "nan";
  if (!std::isnan(clip)) std::snprintf(shown, sizeof shown, "%g", clip);
  fail("clip is ", shown, ", but must be positive, or 0 for none");
}

}  // namespace

RecurrenceSettings::RecurrenceSettings(const CellKind& kind, const Node& node)
    : directions(directions_named(node.string("direction"))) {
  read_activations(kind, node, directions);
  clip = read_clip(node);
  const int64_t flag = node.integer(kind.variant);
  if (flag != 0 && flag != 1) fail(kind.variant, " is ", flag, ", but must be 0 or 1");
  is_variant = flag == 1;
}

void declare_recurrence_attributes(Op& op, const CellKind& kind, const char* activations) {
  op.attribute("direction", AttributeValue::of_string("forward")).within("forward|reverse");
  op.attribute("activations", AttributeValue::of_string("")).within(activations);
  op.attribute("activation_alpha", AttributeValue::of_floats({})).within("-1..1").of_length("0..6");
  op.attribute("activation_beta", AttributeValue::of_floats({})).within("-1..1").of_length("0..6");
  op.attribute("clip", AttributeValue::of_float(0)).within("0|0|0..3");
  op.attribute(kind.variant, AttributeValue::of_int(0)).within("0|1");
}

}  // namespace ortops::packed

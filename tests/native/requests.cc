#include "requests.h"

#include <algorithm>
#include <cmath>

#include "notation.h"
#include "structures.h"

namespace ortops::test {
namespace {

// Steps times weights in one request, so that the textbook oracles stay quick.
constexpr int64_t kMostWork = 200000;

bool is_bound(const Port& port) {
  return port.content == Content::Lengths || port.content == Content::Offsets ||
         port.content == Content::Mask;
}

bool holds_reals(const Port& port) {
  return port.content == Content::Scores || port.content == Content::Finite;
}

// Reals whose size does not depend on the batch.
bool holds_weights(const Port& port) {
  if (!holds_reals(port)) return false;
  for (const std::string& dimension : split(port.shape, ",")) {
    for (const char* batch_size : {"rows", "B", "T", "N"}) {
      if (dimension == batch_size) return false;
    }
  }
  return true;
}

class Sampler {
 public:
  Sampler(const Op& op, Dice& dice) : op_(op), dice_(dice), sample_{Request(op)} {}

  Sample draw() {
    Request& request = sample_.request;
    request.inputs_are_constant = dice_.one_in(2);
    request.threads = dice_.one_in(8) ? 3 : 1;
    for (const Size& size : op_.sizes) symbols_.set(size.name, pick_value(size.values));
    if (symbols_.has("T")) {
      limit_steps();
      draw_sequences();
    }
    if (symbols_.has("L")) draw_lod();
    for (const Attribute& attribute : op_.attributes) draw_attribute(attribute);
    for (size_t index = 0; index < op_.inputs.size(); ++index) {
      request.inputs[index] = draw_input(op_.inputs[index]);
    }
    return std::move(sample_);
  }

 private:
  Range pick_range(const char* values) {
    const std::vector<Range> choices = symbols_.choices(values);
    return choices[dice_.pick(length_of(choices))];
  }

  int64_t pick_value(const char* values) {
    const Range range = pick_range(values);
    return range.lowest + dice_.pick(range.count());
  }

  void limit_steps() {
    int64_t weights = 1;
    for (const Port& port : op_.inputs) {
      if (!holds_weights(port)) continue;
      const Shape shape = symbols_.shape(port.shape, /*rows=*/{});
      weights += byte_count(shape, port.type) / element_bytes(port.type);
    }
    const int64_t affordable = kMostWork / (weights * (symbols_.evaluate("B") + 1));
    symbols_.set("T", std::min(symbols_.evaluate("T"), affordable + 2));
  }

  // The input that will say where sequences end, if any.
  const Port* pick_bound() {
    std::vector<const Port*> choices{nullptr};
    for (const Port& port : op_.inputs) {
      if (!is_bound(port)) continue;
      if (!port.is_optional) return &port;
      choices.push_back(&port);
    }
    return choices[dice_.pick(length_of(choices))];
  }

  bool bound_is(Content content) const { return bound_ && bound_->content == content; }

  void draw_sequences() {
    bound_ = pick_bound();
    const int64_t batch = symbols_.evaluate("B");
    const int64_t steps = symbols_.evaluate("T");
    const bool is_packed = bound_is(Content::Offsets);
    const bool is_ragged = bound_ && dice_.pick(4) > 0;
    const bool has_holes = is_ragged && bound_is(Content::Mask);
    int64_t kept = 0;
    for (int64_t index = 0; index < batch; ++index) {
      const int64_t origin = is_packed ? kept : index * steps;
      const int64_t extent = is_ragged && !has_holes ? dice_.below(steps + 1) : steps;
      std::vector<int64_t>& rows = sample_.rows.emplace_back();
      for (int64_t step = 0; step < extent; ++step) {
        const bool is_hole = has_holes && dice_.below(4) == 0;
        if (!is_hole) rows.push_back(origin + step);
      }
      kept += length_of(rows);
    }
    symbols_.set("N", kept);
    row_shape_ = is_packed ? Shape{kept} : Shape{batch, steps};
  }

  // Each level has one more offset than the one above it.
  void draw_lod() {
    std::vector<int64_t> level{dice_.pick(3)};
    for (int64_t index = 0; index < symbols_.evaluate("B"); ++index) {
      level.push_back(level.back() + dice_.pick(4));
    }
    lod_splits_ = {0};
    for (int64_t depth = 0; depth < symbols_.evaluate("L"); ++depth) {
      lod_.insert(lod_.end(), level.begin(), level.end());
      lod_splits_.push_back(length_of(lod_));
      const int64_t cut = level.front() + dice_.pick(level.back() - level.front() + 1);
      level.insert(std::lower_bound(level.begin(), level.end(), cut), cut);
    }
  }

  void draw_attribute(const Attribute& attribute) {
    const bool is_left_out = attribute.default_value && dice_.one_in(8);
    const AttributeValue value = is_left_out ? *attribute.default_value : draw_value(attribute);
    if (!is_left_out) sample_.request.attributes[attribute.name] = value;
    if (value.type == AttributeType::Int) symbols_.set(attribute.name, value.integers[0]);
  }

  AttributeValue draw_value(const Attribute& attribute) {
    if (attribute.type == AttributeType::String) {
      const std::vector<std::string> words = split(attribute.values, "|");
      return AttributeValue::of_string(words[dice_.pick(length_of(words))]);
    }
    AttributeValue value{attribute.type};
    const int64_t length = pick_value(attribute.length);
    for (int64_t index = 0; index < length; ++index) {
      if (attribute.type == AttributeType::Int || attribute.type == AttributeType::Ints) {
        value.integers.push_back(pick_value(attribute.values));
      } else {
        const Range range = pick_range(attribute.values);
        const double real = range.lowest + dice_.uniform() * (range.highest - range.lowest);
        value.floats.push_back(static_cast<float>(real));
      }
    }
    return value;
  }

  std::optional<Array> draw_input(const Port& port) {
    if (is_bound(port)) {
      if (&port != bound_) return std::nullopt;
      return bound_array(port);
    }
    if (port.content == Content::Lod) return vector_array(port, lod_);
    if (port.content == Content::LodSplits) return vector_array(port, lod_splits_);
    if (port.companion && !sample_.request.input(port.companion)) return std::nullopt;
    if (port.is_optional && !dice_.one_in(port.companion ? 2 : 4)) return std::nullopt;

    if (!port.shape) fail(op_.name, " declares no shape for ", port.name);
    Array array(port.type, symbols_.shape(port.shape, row_shape_));
    if (port.content == Content::Integers) fill_with_integers(port, array);
    if (port.content == Content::Rising) fill_with_rising_pair(port, array);
    if (holds_reals(port)) fill_with_reals(port, array);
    const bool is_transition = port.content == Content::Scores && holds_weights(port);
    if (is_transition && dice_.one_in(3)) give_structure(array, dice_);
    return array;
  }

  static Array vector_array(const Port& port, const std::vector<int64_t>& values) {
    Array array(port.type, {length_of(values)});
    for (int64_t index = 0; index < array.size(); ++index) array.set_integer(index, values[index]);
    return array;
  }

  Array bound_array(const Port& port) {
    if (port.content == Content::Mask) {
      Array mask(port.type, row_shape_);
      std::fill(mask.bytes.begin(), mask.bytes.end(), 0);
      for (const std::vector<int64_t>& rows : sample_.rows) {
        // Any byte but 0 is true.
        for (int64_t row : rows) mask.set_integer(row, 1 + dice_.below(3));
      }
      return mask;
    }
    std::vector<int64_t> lengths;
    std::vector<int64_t> offsets{0};
    for (const std::vector<int64_t>& rows : sample_.rows) {
      lengths.push_back(length_of(rows));
      offsets.push_back(offsets.back() + length_of(rows));
    }
    return vector_array(port, port.content == Content::Lengths ? lengths : offsets);
  }

  void fill_with_integers(const Port& port, Array& array) {
    if (array.shape.empty()) {
      const int64_t value = pick_value(port.values);
      array.set_integer(0, value);
      symbols_.set(port.name, value);
      return;
    }
    const Range range = pick_range(port.values);
    for (int64_t index = 0; index < array.size(); ++index) {
      array.set_integer(index, range.lowest + dice_.below(range.count()));
    }
  }

  void fill_with_rising_pair(const Port& port, Array& array) {
    const Range range = pick_range(port.values);
    const int64_t first = range.lowest + dice_.below(range.count() - 1);
    array.set_integer(0, first);
    array.set_integer(1, first + 1 + dice_.below(range.highest - first));
  }

  // Bell-shaped values of some scale, perhaps with many ties, and perhaps with a share of -inf.
  void fill_with_reals(const Port& port, Array& array) {
    const double near_overflow = array.type == DType::Double ? 5e307 : 1e38;
    const double scale = dice_.one_of<double>({1, 3, 20, 400, 0, 1e-6, 1, near_overflow});
    if (scale == near_overflow) sample_.is_extreme = true;
    double forbidden_share = 0;
    if (port.content == Content::Scores && dice_.one_in(3)) forbidden_share = dice_.pick(20) / 20.0;
    const bool has_ties = dice_.one_in(4);

    for (int64_t index = 0; index < array.size(); ++index) {
      double value = -3;
      for (int term = 0; term < 3; ++term) value += 2 * dice_.uniform();
      if (has_ties) value = std::round(value);
      const bool is_forbidden = dice_.uniform() < forbidden_share;
      array.set_real(index, is_forbidden ? -INFINITY : scale * value);
    }
  }

  const Op& op_;
  Dice& dice_;
  Sample sample_;
  Symbols symbols_;
  const Port* bound_ = nullptr;
  Shape row_shape_;  // [B,T] or [N].
  std::vector<int64_t> lod_;
  std::vector<int64_t> lod_splits_;
};

}  // namespace

const Op& pick_op(Dice& dice) {
  const bool wants_arithmetic = dice.pick(3) > 0;
  // By name first, so that an op with many overloads does not crowd out the others.
  std::map<std::string_view, std::vector<const Op*>> by_name;
  for (const Op& op : all_ops()) {
    const bool does_arithmetic = std::any_of(op.inputs.begin(), op.inputs.end(), holds_reals);
    if (does_arithmetic == wants_arithmetic) by_name[op.name].push_back(&op);
  }
  const auto& overloads = std::next(by_name.begin(), dice.pick(length_of(by_name)))->second;
  return *overloads[dice.pick(length_of(overloads))];
}

Sample valid_sample(const Op& op, Dice& dice) { return Sampler(op, dice).draw(); }

}  // namespace ortops::test

// Turns arbitrary bytes into a request for any op: first a valid one, then perhaps a damaged one.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "host.h"

namespace ortops::test {

inline double value_at(Array& array, int64_t index) {
  if (array.type == DType::Double) return array.at<double>(index);
  if (array.type == DType::Float) return array.at<float>(index);
  const int bits = array.at<uint16_t>(index), exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                     : std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits >> 15 ? -size : size;
}

class RequestMaker {
 public:
  RequestMaker(const uint8_t* data, size_t size) : next_(data), end_(data + size) {}

  Request request;
  std::vector<std::vector<int64_t>> rows;  // Of each sequence, where the op has sequences.
  bool damaged = false, extreme = false;

  void make() {
    random_.seed(static_cast<unsigned>(pick(256)));
    const bool crf = pick(3) > 0;
    const auto chosen = static_cast<size_t>(pick(256));
    std::vector<const Op*> ops;
    for (const Op& op : all_ops()) {
      if (crf == (text(op.name).rfind("Crf", 0) == 0)) ops.push_back(&op);
    }
    request.op = ops[chosen % ops.size()];
    request.constant = pick(2);
    request.threads = pick(8) == 7 ? 3 : 1;
    crf ? make_crf() : make_other(request.op->name);
    while (pick(4) == 3) damage();
  }

 private:
  int64_t pick(int64_t count) { return next_ == end_ ? 0 : *next_++ % count; }

  int64_t awkward() {
    constexpr int64_t kValues[] = {-1, INT64_MIN, INT64_MAX, int64_t{1} << 31, int64_t{1} << 32, int64_t{1} << 62};
    return pick(2) ? kValues[pick(6)] : pick(20);
  }

  Array& input(size_t index, Shape shape) {
    return request.inputs[index].emplace(request.op->inputs[index].type, shape);
  }

  void integers(size_t index, const std::vector<int64_t>& values, bool scalar = false) {
    Array& array = input(index, scalar ? Shape{} : Shape{static_cast<int64_t>(values.size())});
    for (size_t at = 0; at < values.size(); ++at) set_integer(array, static_cast<int64_t>(at), values[at]);
  }

  static void set_integer(Array& array, int64_t index, int64_t value) {
    if (array.type == DType::Int64) array.at<int64_t>(index) = value;
    if (array.type == DType::Int32) array.at<int32_t>(index) = static_cast<int32_t>(value);
  }

  static void set_score(Array& array, int64_t index, double value) {
    if (array.type == DType::Double) array.at<double>(index) = value;
    if (array.type == DType::Float) array.at<float>(index) = static_cast<float>(value);
    if (array.type != DType::Float16) return;
    const double size = std::min(std::fabs(value), 60000.0);
    const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
    const int bits = std::isfinite(value) ? (exponent + 14) * 1024 + static_cast<int>(std::ldexp(size, 10 - exponent))
                                          : 0x7c00 + std::isnan(value);
    array.at<uint16_t>(index) = static_cast<uint16_t>(bits | std::signbit(value) << 15);
  }

  void scores(Array& array) {
    const double kScales[] = {1, 3, 20, 400, 0, 1e-6, 1, array.type == DType::Double ? 5e307 : 1e38};
    const double scale = kScales[pick(8)], forbidden = pick(3) == 2 ? static_cast<double>(pick(20)) / 20 : 0;
    const bool ties = pick(4) == 3;
    extreme |= scale > 1e6;
    const auto uniform = [&] { return static_cast<double>(random_()) / random_.max(); };
    for (int64_t index = 0; index < array.size(); ++index) {
      const double draw = 2 * (uniform() + uniform() + uniform()) - 3;
      set_score(array, index, uniform() < forbidden ? -INFINITY : scale * (ties ? std::round(draw) : draw));
    }
  }

  // Fills in lengths, offsets or mask from input `first` on, and returns [B,T] or [N].
  Shape bounds(size_t first, int64_t layout, int64_t batch, int64_t steps) {
    std::vector<int64_t> lengths, offsets{0};
    const bool ragged = layout > 0 && pick(4) > 0;
    if (layout == 3) input(first + 2, {batch, steps});
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t length = ragged && layout < 3 ? static_cast<int64_t>(random_() % 1000) % (steps + 1) : steps;
      rows.emplace_back();
      for (int64_t step = 0; step < length; ++step) {
        const int64_t row = (layout == 2 ? offsets.back() : b * steps) + step;
        const auto keep = static_cast<uint8_t>(layout == 3 && ragged ? random_() % 4 : 1);
        if (layout == 3) request.inputs[first + 2]->at<uint8_t>(row) = keep;
        if (keep) rows.back().push_back(row);
      }
      lengths.push_back(length);
      offsets.push_back(offsets.back() + length);
    }
    if (layout == 1) integers(first, lengths);
    if (layout == 2) integers(first + 1, offsets);
    return layout == 2 ? Shape{offsets.back()} : Shape{batch, steps};
  }

  void make_crf() {
    const int64_t range = pick(8), tags = 1 + pick(range < 4 ? 20 : range < 7 ? 72 : 200), batch = pick(42);
    const int64_t affordable = 200000 / (tags * tags * (batch + 1));
    const int64_t steps = std::min(pick(40), affordable + 2);
    Shape shape = bounds(2, pick(4), batch, steps);
    if (request.op->inputs.size() > 5 && pick(8) == 7) {
      Array& label = input(5, shape);
      for (int64_t index = 0; index < label.size(); ++index) label.at<int64_t>(index) = index % tags;
    }
    shape.push_back(tags);
    scores(input(0, shape));
    scores(input(1, {tags + 2, tags}));
    request.attributes = {{"n", {1 + pick(9)}}, {"pad_value", {pick(3) - 1}}};
  }

  void make_other(const std::string& name) {
    const int64_t batch = pick(5), steps = pick(6), width = pick(4) == 3 ? 9000 : pick(3);
    if (name == "SequenceUnpad") {
      bounds(1, 1, batch, steps);
      input(0, {batch, steps, width});
    } else if (name == "SequencePad") {
      input(0, {bounds(0, 2, batch, steps)[0], width});
      if (pick(2)) input(2, {});
      request.attributes["padded_length"] = {pick(2) ? -1 : steps + pick(3)};
    } else if (name == "RemoveRowElements") {
      input(0, {batch, steps + 1});
      integers(1, std::vector<int64_t>(static_cast<size_t>(batch), pick(steps + 1)));
    } else if (name == "Squeeze") {
      input(0, {1, batch, 1});
      request.attributes["axis"] = std::vector<int64_t>(static_cast<size_t>(pick(3)), -pick(2));
    } else if (name == "TagSpans") {
      Array& path = input(0, bounds(1, pick(4), batch, steps));
      for (int64_t index = 0; index < path.size(); ++index) path.at<int64_t>(index) = pick(6);
      request.attributes = {{"roles", {0, 1, 2, 3, 4, 2}}, {"types", {-1, 0, 0, 0, 0, 1}}};
    } else {
      make_lod(batch);
    }
  }

  void make_lod(int64_t count) {
    std::vector<int64_t> level{pick(3)}, lod, splits{0};
    for (int64_t index = 0; index < count; ++index) level.push_back(level.back() + pick(4));
    const int64_t depth = 1 + pick(3);
    for (int64_t index = 0; index < depth; ++index) {
      lod.insert(lod.end(), level.begin(), level.end());
      splits.push_back(static_cast<int64_t>(lod.size()));
      const int64_t cut = level[0] + pick(level.back() - level[0] + 1);
      level.insert(std::lower_bound(level.begin(), level.end(), cut), cut);
    }
    integers(0, lod);
    integers(1, splits);
    request.attributes = {
        {"level_begin", {pick(depth)}}, {"level_end", {depth}}, {"level", {pick(depth)}}, {"tensor_shared", {pick(2)}}};
    if (request.op->inputs.size() == 2) return;
    const int64_t end = pick(count + 1);
    integers(2, {pick(end + 1)}, true);
    integers(3, {end}, true);
  }

  void damage() {
    damaged = true;
    const auto index = static_cast<size_t>(pick(static_cast<int64_t>(request.op->inputs.size())));
    std::optional<Array>& target = request.inputs[index];
    const int64_t how = pick(4);
    if (how == 0 && !request.attributes.empty()) {
      auto& values =
          std::next(request.attributes.begin(), pick(static_cast<int64_t>(request.attributes.size())))->second;
      if (values.empty() || pick(8) == 7) values.emplace_back();
      values.back() = awkward();
    } else if (how == 1 || !target) {
      Shape shape(static_cast<size_t>(pick(5)));
      for (int64_t& size : shape) size = pick(5);
      // An empty tensor can claim any size for its other dimensions.
      if (shape.size() > 1 && pick(2)) shape[0] = 0, shape[1] = std::max<int64_t>(awkward(), 0);
      if (shape.size() > 1 && pick(2)) std::swap(shape[0], shape[1]);
      if (shape.size() > 2 && pick(2)) std::swap(shape[0], shape[2]);
      Array& fresh = input(index, shape);
      std::fill(fresh.bytes.begin(), fresh.bytes.end(), 0);
    } else if (target->size() > 0) {
      const int64_t at = (pick(256) * 256 + pick(256)) % target->size();
      set_integer(*target, at, awkward());
      set_score(*target, at, pick(2) ? NAN : INFINITY);
    }
  }

  const uint8_t *next_, *end_;
  std::minstd_rand random_;
};

}  // namespace ortops::test

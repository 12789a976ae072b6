// Gives a random transition one of the shapes that real ones have.
#pragma once

#include <cmath>

#include "dice.h"
#include "host.h"

namespace ortops::test {

enum class Shaped { Band, BlocksOfBands, LeftToRight, Scheme, Scattered, kCount };

// The last rows of `transition` are a square of moves. Those outside the shape become -inf, or one
// constant, which need not be the lowest score.
inline void give_structure(Array& transition, Dice& dice) {
  if (transition.shape.size() != 2 || transition.shape[0] < transition.shape[1]) return;
  const int64_t tags = transition.shape[1];
  const auto shape = static_cast<Shaped>(dice.pick(static_cast<int>(Shaped::kCount)));
  const int64_t width = dice.pick(9);
  const int64_t period = 2 + dice.pick(3);
  const double outside = dice.one_of<double>({-INFINITY, -INFINITY, -2000, -3, 0});
  const auto is_inside = [&](int64_t from, int64_t to) {
    const int64_t half = (tags + 1) / 2;
    switch (shape) {
      case Shaped::Band:
        return std::abs(to - from) <= width;
      case Shaped::BlocksOfBands:
        return std::abs(to % half - from % half) <= width;
      case Shaped::LeftToRight:
        return to >= from && to - from <= width;
      case Shaped::Scheme:  // Some tags follow a whole class, and the rest only their neighbours.
        return to % period == 0 ? from % period != 1 : to == from || to == from + 1;
      default:
        return dice.below(tags) < 1 + width / 4;
    }
  };
  const int64_t first = transition.size() - tags * tags;
  for (int64_t move = 0; move < tags * tags; ++move) {
    if (!is_inside(move / tags, move % tags)) transition.set_real(first + move, outside);
  }
}

}  // namespace ortops::test

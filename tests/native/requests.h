// Turns arbitrary bytes into a request for any op, from nothing but the op's declaration.
#pragma once

#include "dice.h"
#include "host.h"

namespace ortops::test {

// A request, and what a check needs to know about it.
struct Sample {
  Request request;
  std::vector<std::vector<int64_t>> rows{};  // Of each sequence, where the op has sequences.
  bool is_extreme = false;                   // Some values are near overflow.
  bool is_damaged = false;
};

// Favours the ops that do arithmetic, which have the most paths through them.
const Op& pick_op(Dice& dice);

Sample valid_sample(const Op& op, Dice& dice);

// Spoils one attribute, shape or element. The request may still be valid.
void damage(Sample& sample, Dice& dice);

}  // namespace ortops::test

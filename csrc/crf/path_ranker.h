// The best paths of one sequence in order, each found only when asked for (Jimenez and Marzal's recursive
// enumeration). After Viterbi's forward pass, one more path costs about one more walk back.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/buffer.h"
#include "crf/kernels.h"

namespace ortops {

template <class Real>
class PathRanker {
 public:
  // `chain` has been through the forward pass. `paths` is how many will be asked for.
  PathRanker(const simd::Kernels<Real>& kernels, const simd::Weights<Real>& weights, const simd::Chain<Real>& chain,
             int64_t paths)
      : kernels_(kernels),
        weights_(weights),
        chain_(chain),
        newest_at_(static_cast<size_t>(chain.steps + 1), kNone),
        row_(weights.stride * static_cast<int64_t>(sizeof(Real))) {
    // Room that is never written costs nothing, while growing would copy.
    prefixes_.reserve(static_cast<size_t>((chain.steps + 1) * std::min<int64_t>(paths, 8)));
    prefer_huge_pages(prefixes_.data(), prefixes_.capacity() * sizeof(Prefix));
  }

  // Moves to the next path and returns its score, or -inf if there is none.
  Real advance() {
    // Stopping counts as one more step, to tag number `tags`.
    current_ = current_ == kUnknown ? best_prefix(chain_.steps, weights_.tags) : runner_up(current_);
    return current_ == kNone ? -INFINITY : at(current_).score;
  }

  void read_path(int64_t* tags) {
    Id id = at(current_).before;
    for (int64_t step = chain_.steps - 1; step >= 0; --step, id = at(id).before) tags[step] = at(id).tag;
  }

 private:
  using Id = int64_t;
  static constexpr Id kNone = -1, kUnknown = -2;

  // A path from step 0 to one tag at one step.
  struct Prefix {
    Real score;
    int32_t tag;
    Id before;  // The same path, a step shorter.
    Id best;    // The best prefix with this step and tag.
    Id next;    // The next best one.
    Id other;   // Links the best prefixes of one step.
  };

  Prefix& at(Id id) { return prefixes_[static_cast<size_t>(id)]; }
  const Real* scores(int64_t step) const { return chain_.history + step * weights_.stride; }

  // The best tag to come from, given the scores of the step before.
  int64_t arrive(const Real* before, int64_t step, int64_t tag, Real* score) const {
    const int64_t from = kernels_.best_sum(before, weights_.into + tag * weights_.stride, weights_.stride, score);
    if (step < chain_.steps) *score += chain_.emission[step * weights_.tags + tag];
    return from;
  }

  // Walks back until it meets a known prefix.
  Id best_prefix(int64_t step, int64_t tag) {
    Id head = kNone, waiting = kNone;
    for (bool known = false; !known && step >= 0; --step) {
      Id& newest = newest_at_[static_cast<size_t>(step)];
      Id id = newest;
      while (id != kNone && at(id).tag != tag) id = at(id).other;
      known = id != kNone;
      if (!known) {
        id = static_cast<Id>(prefixes_.size());
        prefixes_.push_back({0, static_cast<int32_t>(tag), kNone, id, step == 0 ? kNone : kUnknown, newest});
        newest = id;
        if (step == 0) at(id).score = scores(0)[tag];
        if (step > 0) tag = arrive(scores(step - 1), step, tag, &at(id).score);
      }
      (waiting == kNone ? head : at(waiting).before) = id;
      waiting = id;
    }
    return head;
  }

  // A prefix's runner-up needs that of the prefix before it, so go back to one that is known and then forward.
  Id runner_up(Id path) {
    pending_.clear();
    for (Id id = path; at(id).next == kUnknown; id = at(id).before) pending_.push_back(id);
    for (auto depth = static_cast<int64_t>(pending_.size()) - 1; depth >= 0; --depth) {
      const Id id = pending_[static_cast<size_t>(depth)], next = follow(id, chain_.steps - depth);
      at(id).next = next;
    }
    return at(path).next;
  }

  // Each tag of the step before offers its best prefix that no better-ranked prefix here has used.
  Id follow(Id last, int64_t step) {
    const Id best = at(last).best;
    Real* offers = row_.template as<Real>();
    std::copy_n(scores(step - 1), weights_.stride, offers);
    for (Id id = best; id != kUnknown; id = at(id).next) {
      const Prefix& used = at(at(id).before);
      offers[used.tag] = used.next == kNone ? -INFINITY : at(used.next).score;
    }
    Real score;
    const int64_t from = arrive(offers, step, at(last).tag, &score);
    if (score == -INFINITY) return kNone;
    Id before = kUnknown;
    for (Id id = best; id != kUnknown; id = at(id).next) {
      if (const Prefix& used = at(at(id).before); used.tag == from) before = used.next;
    }
    if (before == kUnknown) before = best_prefix(step - 1, from);
    prefixes_.push_back({score, at(last).tag, before, best, kUnknown, kNone});
    return static_cast<Id>(prefixes_.size()) - 1;
  }

  const simd::Kernels<Real>& kernels_;
  const simd::Weights<Real>& weights_;
  const simd::Chain<Real>& chain_;
  std::vector<Prefix> prefixes_;
  std::vector<Id> newest_at_, pending_;
  Buffer row_;
  Id current_ = kUnknown;
};

}  // namespace ortops

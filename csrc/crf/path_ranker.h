// The best paths of one sequence in order, each found only when asked for (Jimenez and Marzal's
// recursive enumeration). After Viterbi's forward pass, one more path costs about one walk back.
//
// A prefix is a path from step 0 to one tag at one step. The next best prefix to tag j at step t
// extends the best of the prefixes at step t-1 that no better-ranked prefix to (t, j) has used.
// Stopping counts as one more step, to tag number `tags`, so the prefixes there are whole paths.
//
// Layout: prefixes are appended to one vector, and refer to each other by index. Those of one step
// and tag form a list in order of rank. The heads of a step's lists form another list.
//
// Invariant: before a prefix's runner-up is sought, that of the prefix it extends is known.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/buffer.h"
#include "crf/kernels.h"

namespace ortops::crf {

template <class Real>
class PathRanker {
 public:
  // `chain` has been through the forward pass. `paths` is how many will be asked for.
  PathRanker(const Kernels<Real>& kernels, const Weights<Real>& weights, const Chain<Real>& chain,
             int64_t paths)
      : kernels_(kernels),
        weights_(weights),
        chain_(chain),
        newest_head_(static_cast<size_t>(chain.steps + 1), kNone),
        offers_(weights.stride * static_cast<int64_t>(sizeof(Real))) {
    // Room that is never written costs nothing, while growing would copy.
    prefixes_.reserve(static_cast<size_t>((chain.steps + 1) * std::min<int64_t>(paths, 8)));
    platform::prefer_huge_pages(prefixes_.data(), prefixes_.capacity() * sizeof(Prefix));
  }

  // Moves to the next path and returns its score, or -inf if there is none.
  Real advance() {
    if (current_ == kUnknown) {
      current_ = best_prefix(chain_.steps, weights_.tags);
    } else {
      current_ = runner_up(current_);
    }
    return score_of(current_);
  }

  void read_path(int32_t* tags, int64_t stride) {
    Id id = current_;
    for (int64_t step = chain_.steps - 1; step >= 0; --step) {
      id = at(id).before;
      tags[step * stride] = at(id).tag;
    }
  }

 private:
  using Id = int64_t;
  static constexpr Id kNone = -1;     // There is no such prefix.
  static constexpr Id kUnknown = -2;  // It has not been sought yet.

  struct Prefix {
    Real score;
    int32_t tag;
    Id before;      // The same path, a step shorter.
    Id next;        // The next best with this step and tag.
    Id rival;       // An earlier one with this step and tag; see `follow`.
    Id older_head;  // In a head: that of another tag at this step.
  };

  Prefix& at(Id id) { return prefixes_[id]; }
  Id next_id() const { return static_cast<Id>(prefixes_.size()); }
  Real score_of(Id id) { return id == kNone ? -INFINITY : at(id).score; }
  const Real* best_scores(int64_t step) const { return chain_.history + step * weights_.stride; }

  // The best tag to come from, given the scores of the step before, and the score on arriving.
  int64_t arrive(const Real* before, int64_t step, int64_t tag, Real* score) const {
    const Real* moves = weights_.into + tag * weights_.stride;
    const int64_t from = kernels_.best_sum(before, moves, weights_.stride, score);
    if (step < chain_.steps) *score += chain_.emission[step * weights_.tags + tag];
    return from;
  }

  Id find_head(int64_t step, int64_t tag) {
    Id id = newest_head_[step];
    while (id != kNone && at(id).tag != tag) id = at(id).older_head;
    return id;
  }

  // The caller sets its score, and the prefix before it.
  Id add_head(int64_t step, int64_t tag) {
    const Id id = next_id();
    const Id next = step == 0 ? kNone : kUnknown;  // There is only one way to start at a tag.
    prefixes_.push_back({/*score=*/0, static_cast<int32_t>(tag), /*before=*/kNone, next,
                         /*rival=*/kNone, /*older_head=*/newest_head_[step]});
    newest_head_[step] = id;
    return id;
  }

  // Walks back, adding a head at each step, until it meets one that is known.
  Id best_prefix(int64_t step, int64_t tag) {
    const Id known = find_head(step, tag);
    if (known != kNone) return known;

    const Id wanted = add_head(step, tag);
    Id id = wanted;
    for (; step > 0; --step) {
      tag = arrive(best_scores(step - 1), step, tag, &at(id).score);
      const Id met = find_head(step - 1, tag);
      if (met != kNone) {
        at(id).before = met;
        return wanted;
      }
      const Id added = add_head(step - 1, tag);
      at(id).before = added;
      id = added;
    }
    at(id).score = best_scores(0)[tag];
    return wanted;
  }

  // Goes back to a prefix whose runner-up is known, and then forward.
  Id runner_up(Id path) {
    pending_.clear();
    for (Id id = path; at(id).next == kUnknown; id = at(id).before) pending_.push_back(id);
    for (auto depth = static_cast<int64_t>(pending_.size()) - 1; depth >= 0; --depth) {
      const Id id = pending_[depth];
      const Id next = follow(id, chain_.steps - depth);  // This may move the prefixes.
      at(id).next = next;
    }
    return at(path).next;
  }

  // Adds the prefix that ranks after `last`, which ends its list so far. `last` and its rivals are
  // the latest in that list to come from each tag, so the work does not grow with the rank.
  Id follow(Id last, int64_t step) {
    // Each tag of the step before offers its best prefix that this list has not used.
    Real* offers = offers_.as<Real>();
    std::copy_n(best_scores(step - 1), weights_.stride, offers);
    for (Id id = last; id != kNone; id = at(id).rival) {
      const Prefix& used = at(at(id).before);
      offers[used.tag] = score_of(used.next);
    }
    Real score;
    const int64_t from = arrive(offers, step, at(last).tag, &score);
    if (score == -INFINITY) return kNone;

    // The new prefix takes the place of the rival that came from the same tag, if there is one.
    Id rivals = last;
    Id* link = &rivals;
    while (*link != kNone && at(at(*link).before).tag != from) link = &at(*link).rival;
    Id before;
    if (*link == kNone) {
      before = best_prefix(step - 1, from);
    } else {
      before = at(at(*link).before).next;
      *link = at(*link).rival;
    }

    const Id id = next_id();
    prefixes_.push_back(
        {score, at(last).tag, before, /*next=*/kUnknown, rivals, /*older_head=*/kNone});
    return id;
  }

  const Kernels<Real>& kernels_;
  const Weights<Real>& weights_;
  const Chain<Real>& chain_;
  std::vector<Prefix> prefixes_;
  std::vector<Id> newest_head_;  // Of each step.
  std::vector<Id> pending_;
  Buffer offers_;
  Id current_ = kUnknown;
};

}  // namespace ortops::crf

// Two plans are drawn up, with and without a core, and the cheaper is packed. Costs are in the
// vector operations of a dense product, whose loads serve several totals each.
#include "simd/sparse_packer.h"

namespace ortops::simd {
namespace {

constexpr int64_t kTermCost = 2;    // Its loads serve nothing else.
constexpr int64_t kVectorCost = 6;  // Starting and finishing the loops of one vector of columns.
constexpr int64_t kCopyCost = 1;    // Moving one value into or out of the core.

using Indexes = std::vector<int32_t>;
using Columns = std::vector<Indexes>;  // For each column, the rows of the entries that count.

struct Plan {
  Indexes core_rows;
  Indexes core_columns;
  Indexes term_counts;
  Indexes term_rows;
  int64_t cost = 0;
};

// Empty if too many entries count for any plan to pay.
template <class Real>
Columns entries_of(const SparseSource<Real>& source) {
  const int64_t size = source.size;
  int64_t count = 0;
  for (int64_t row = 0; row < size; ++row) {
    const Real* values = source.matrix + row * size;
    const Real floor = source.floors[row];
    count += std::count_if(values, values + size, [floor](Real value) { return value > floor; });
  }
  if (3 * count > 2 * size * size) return {};

  Columns columns(static_cast<size_t>(size));
  for (int32_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column < size; ++column) {
      if (source.matrix[row * size + column] > source.floors[row]) columns[column].push_back(row);
    }
  }
  return columns;
}

void sort_distinct(Indexes& indexes) {
  std::sort(indexes.begin(), indexes.end());
  indexes.erase(std::unique(indexes.begin(), indexes.end()), indexes.end());
}

class Planner {
 public:
  Planner(const Columns& columns, int64_t lanes)
      : columns_(columns),
        size_(length_of(columns)),
        lanes_(lanes),
        vectors_(divide_up(size_, lanes)),
        on_row_(columns.size()),
        on_diagonal_(columns.size()) {}

  // The columns with more than `crowded` entries make the core.
  Plan plan(int64_t crowded) {
    Plan plan;
    std::vector<bool> reaches_core(columns_.size());
    for (int32_t column = 0; column < size_; ++column) {
      if (length_of(columns_[column]) <= crowded) continue;
      plan.core_columns.push_back(column);
      for (int32_t row : columns_[column]) reaches_core[row] = true;
    }
    for (int32_t row = 0; row < size_; ++row) {
      if (reaches_core[row]) plan.core_rows.push_back(row);
    }
    for (int64_t vector = 0; vector < vectors_; ++vector) add_terms(vector, crowded, plan);

    const int64_t depth = length_of(plan.core_rows);
    const int64_t width = length_of(plan.core_columns);
    const int64_t core_cost = depth * divide_up(width, lanes_) + kCopyCost * (depth + width);
    plan.cost = core_cost + kTermCost * length_of(plan.term_rows) + kVectorCost * vectors_;
    return plan;
  }

 private:
  // Calls visit(row, diagonal) for the vector's entries outside the core. A diagonal is named by
  // its first row, or is -1 if a vector from there would leave the padded row of inputs.
  template <class Visit>
  void for_each_entry(int64_t vector, int64_t crowded, Visit visit) const {
    const int64_t first = vector * lanes_;
    const int64_t last_diagonal = (vectors_ - 1) * lanes_;
    for (int32_t lane = 0; lane < std::min(lanes_, size_ - first); ++lane) {
      const Indexes& rows = columns_[first + lane];
      if (length_of(rows) > crowded) continue;
      for (int32_t row : rows) {
        const int32_t diagonal = row - lane;
        visit(row, diagonal >= 0 && diagonal <= last_diagonal ? diagonal : -1);
      }
    }
  }

  // Each entry goes to its row or its diagonal, whichever has more.
  void add_terms(int64_t vector, int64_t crowded, Plan& plan) {
    std::fill(on_row_.begin(), on_row_.end(), 0);
    std::fill(on_diagonal_.begin(), on_diagonal_.end(), 0);
    Indexes every_row;
    for_each_entry(vector, crowded, [&](int32_t row, int32_t diagonal) {
      if (on_row_[row] == 0) every_row.push_back(row);
      ++on_row_[row];
      if (diagonal >= 0) ++on_diagonal_[diagonal];
    });
    Indexes diagonals;
    Indexes rows;
    for_each_entry(vector, crowded, [&](int32_t row, int32_t diagonal) {
      if (diagonal >= 0 && on_diagonal_[diagonal] >= std::max(on_row_[row], 2)) {
        diagonals.push_back(diagonal);
      } else {
        rows.push_back(row);
      }
    });
    sort_distinct(diagonals);
    sort_distinct(rows);
    if (every_row.size() <= diagonals.size() + rows.size()) {
      diagonals.clear();
      rows = every_row;
    }
    for (const Indexes* terms : {&diagonals, &rows}) {
      plan.term_counts.push_back(static_cast<int32_t>(terms->size()));
      plan.term_rows.insert(plan.term_rows.end(), terms->begin(), terms->end());
    }
  }

  const Columns& columns_;
  const int64_t size_;
  const int64_t lanes_;
  const int64_t vectors_;
  Indexes on_row_;  // Counts of one vector's entries.
  Indexes on_diagonal_;
};

Plan cheapest_plan(const Columns& columns, int64_t lanes) {
  int64_t entries = 0;
  for (const Indexes& rows : columns) entries += length_of(rows);
  Planner planner(columns, lanes);
  const Plan without_core = planner.plan(/*crowded=*/length_of(columns));
  const Plan with_core = planner.plan(/*crowded=*/entries / length_of(columns));
  return with_core.cost < without_core.cost ? with_core : without_core;
}

// Hands out each entry once. After that, and where none counts, it gives nothing.
template <class Real>
class Entries {
 public:
  explicit Entries(const SparseSource<Real>& source)
      : source_(source), is_taken_(static_cast<size_t>(source.size * source.size)) {}

  Real take(int64_t row, int64_t column) {
    if (row >= source_.size || column >= source_.size) return source_.nothing;
    const int64_t at = row * source_.size + column;
    if (is_taken_[at] || source_.matrix[at] <= source_.floors[row]) return source_.nothing;
    is_taken_[at] = true;
    return source_.matrix[at];
  }

 private:
  const SparseSource<Real>& source_;
  std::vector<bool> is_taken_;
};

template <class Real>
void write_terms(const Plan& plan, int64_t lanes, Entries<Real>& entries, Real* weights) {
  const int32_t* row = plan.term_rows.data();
  for (int64_t list = 0; list < length_of(plan.term_counts); ++list) {
    const int64_t first_column = list / 2 * lanes;
    const int64_t slope = list % 2 == 0 ? 1 : 0;  // Diagonal terms come first.
    for (int32_t term = 0; term < plan.term_counts[list]; ++term) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        weights[lane] = entries.take(*row + slope * lane, first_column + lane);
      }
      weights += lanes;
      ++row;
    }
  }
}

}  // namespace

template <class Real>
std::unique_ptr<PackedSparse<Real>> PackedSparse<Real>::find(const SparseSource<Real>& source) {
  const int64_t lanes = source.lanes;
  if (source.size < kFewestSparseVectors * lanes) return nullptr;
  const Columns columns = entries_of(source);
  if (columns.empty()) return nullptr;
  Plan plan = cheapest_plan(columns, lanes);
  const int64_t dense_cost = source.size * divide_up(source.size, lanes);
  if (4 * plan.cost > 3 * dense_cost) return nullptr;

  auto packed = std::make_unique<PackedSparse>();
  packed->cost = plan.cost;
  packed->core_depth = length_of(plan.core_rows);
  packed->core_width = length_of(plan.core_columns);
  Entries<Real> entries(source);
  std::vector<Real> core;
  for (int32_t row : plan.core_rows) {
    for (int32_t column : plan.core_columns) core.push_back(entries.take(row, column));
  }
  packed->core_panels_ =
      std::make_unique<Packer<Real>>(packed->core_width, lanes, packed->core_depth, source.nothing);
  packed->core_panels = packed->core_panels_->panels(core.data(), packed->core_depth);

  packed->term_weights_ = Buffer(length_of(plan.term_rows) * lanes * int64_t{sizeof(Real)});
  Real* weights = packed->term_weights_.template as<Real>();
  write_terms(plan, lanes, entries, weights);
  packed->term_weights = weights;

  const auto keep = [](Indexes& owner, Indexes& indexes) {
    owner = std::move(indexes);
    return owner.data();
  };
  packed->core_rows = keep(packed->core_rows_, plan.core_rows);
  packed->core_columns = keep(packed->core_columns_, plan.core_columns);
  packed->term_counts = keep(packed->term_counts_, plan.term_counts);
  packed->term_rows = keep(packed->term_rows_, plan.term_rows);
  return packed;
}

template class PackedSparse<float>;
template class PackedSparse<double>;

}  // namespace ortops::simd

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "ops/indexing/run_numbers.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/rearrange.h"
#include "plait/ops/reduction.h"
#include "plait/ops/search.h"
#include "plait/ops/sort.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The slices that are compared, along dimension 0.
Tensor items_of(std::string_view op, const Tensor& input, std::optional<int64_t> dim) {
  check_has_values(op, input);
  if (!dim) return flatten(input);
  PLAIT_CHECK_AS(IndexError, input.dim() > 0, "{}: expected no dim for a 0-d tensor, but got {}",
                 op, *dim);
  return movedim(input, wrap_dim(op, *dim, input.dim()), 0);
}

Unique runs_of(const Tensor& items, const UniqueOptions& options) {
  const int64_t count = items.size(0);
  const TensorOptions integers{DType::Int64, items.device()};
  Tensor changes = slice(items, 0, 1) != slice(items, 0, 0, -1);
  if (items.dim() > 1) changes = any(flatten(changes, 1), 1);
  const int64_t first = std::min<int64_t>(count, 1);
  const Tensor starts = where(cat({ones(first, changes.options()), changes}))[0];
  Unique result{index_select(items, 0, starts), {}, {}};
  if (options.dim) result.values = movedim(result.values, 0, *options.dim);
  if (options.return_inverse) result.inverse = run_numbers(slice(starts, 0, 1), count);
  if (options.return_counts) result.counts = diff(starts, 1, 0, {}, full(1, count, integers));
  return result;
}

Unique shaped_for(const Tensor& input, const UniqueOptions& options, Unique result) {
  if (options.return_inverse && !options.dim) result.inverse = view(result.inverse, input.shape());
  return result;
}

/// Slices are ordered as words are, by stable sorts from their last element to their first.
ValuesAndIndices sort_items(const Tensor& items) {
  if (items.dim() == 1) return sort(items);
  const Tensor rows = flatten(items, 1);
  Tensor order = arange(rows.size(0), {DType::Int64, items.device()});
  for (int64_t column = rows.size(1); rows.size(0) > 1 && column-- > 0;) {
    order = index_select(order, 0, argsort(index_select(select(rows, 1, column), 0, order)));
  }
  return {index_select(items, 0, order), order};
}

}  // namespace

Unique unique(const Tensor& input, const UniqueOptions& options) {
  const auto [sorted, order] = sort_items(items_of("unique", input, options.dim));
  Unique result = runs_of(sorted, options);
  if (options.return_inverse) {
    result.inverse = index_copy_(empty_like(order), 0, order, result.inverse);
  }
  return shaped_for(input, options, std::move(result));
}

Unique unique_consecutive(const Tensor& input, const UniqueOptions& options) {
  return shaped_for(input, options,
                    runs_of(items_of("unique_consecutive", input, options.dim), options));
}

}  // namespace plait

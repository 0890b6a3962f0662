#include "plait/ops/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/dispatch.h"
#include "ops/attributes/search.h"
#include "ops/pointwise.h"
#include "ops/run_numbers.h"
#include "ops/selection.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/rearrange.h"
#include "plait/ops/reduction.h"
#include "plait/ops/sort.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

class SearchSorted final : public StructuredOp<SearchSorted, SearchSortedAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[1].shape(), DType::Int64)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor sorted = inputs[0].dim() == 1 ? inputs[0] : unsqueeze(inputs[0], -2);
    const Tensor values = unsqueeze(inputs[1], -1);
    return {((attributes.right ? sorted <= values : sorted < values) | isnan(values)).sum(-1)};
  }
};

class RunNumbers final : public StructuredOp<RunNumbers, RunNumbersAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    return {ResultSpec::contiguous(attributes.length, DType::Int64)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor positions = arange(attributes.length, {DType::Int64, inputs[0].device()});
    return {searchsorted(inputs[0], positions, {.right = true})};
  }
};

void check_has_values(std::string_view op, const Tensor& input) {
  PLAIT_CHECK_AS(NotImplementedError, !input.device().is_meta(),
                 "{}: expected a tensor with values, which decide the result's shape, but got one "
                 "on the meta device",
                 op);
}

/// The slices that are compared, along dimension 0.
Tensor items_of(std::string_view op, const Tensor& input, std::optional<int64_t> dim) {
  check_has_values(op, input);
  if (!dim) return flatten(input.detach());
  PLAIT_CHECK_AS(IndexError, input.dim() > 0, "{}: expected no dim for a 0-d tensor, but got {}",
                 op, *dim);
  return movedim(input.detach(), wrap_dim(op, *dim, input.dim()), 0);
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

Tensor add_into_bins(std::string_view op, const Tensor& bins, int64_t count,
                     const Tensor& weights) {
  check_shape(op, count);
  return Selection::of_slices({op}, {count}, {0}, {bins})
      .scatter_into_zeros({count}, weights, Combine::Add);
}

}  // namespace

Tensor run_numbers(const Tensor& ends, int64_t length) {
  return apply_one(RunNumbers({length}), {ends});
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options,
                    const Tensor& sorter) {
  const Dims& shape = sorted.shape();
  PLAIT_CHECK(
      sorted.dim() == 1 || (sorted.dim() > 1 && values.dim() == sorted.dim() &&
                            std::equal(shape.begin(), shape.end() - 1, values.shape().begin())),
      "searchsorted: expected one sequence, or one for each row of the values {}, but got "
      "shape {}",
      values.shape(), shape);
  PLAIT_CHECK(!options.out_int32 || shape.back() <= std::numeric_limits<int32_t>::max(),
              "searchsorted: expected a length that int32 holds, but got {}", shape.back());
  PLAIT_CHECK(!sorter.defined() || (sorter.shape() == shape && sorter.dtype() == DType::Int64),
              "searchsorted: expected an int64 sorter of shape {}, but got {} of shape {}", shape,
              sorter.dtype(), sorter.shape());
  const DType dtype = result_type(sorted, values);
  const Tensor sequence = sorter.defined() ? gather(sorted.detach(), -1, sorter) : sorted.detach();
  // A 0-d value does not widen the dtype in promotion, but must not wrap around either.
  const DType common = is_integer(dtype) ? promote_types(sorted.dtype(), values.dtype()) : dtype;
  return apply_one(SearchSorted({options.right}), {sequence.to(common), values.detach().to(common)})
      .to(options.out_int32 ? DType::Int32 : DType::Int64);
}

Tensor bucketize(const Tensor& input, const Tensor& boundaries, const SearchOptions& options) {
  PLAIT_CHECK(boundaries.dim() == 1, "bucketize: expected a vector of boundaries, but got shape {}",
              boundaries.shape());
  return searchsorted(boundaries, input, options);
}

Tensor isin(const Tensor& elements, const Tensor& test_elements, bool invert) {
  const int64_t count = test_elements.numel();
  if (count == 0) return full(elements.shape(), invert, {DType::Bool, elements.device()});
  Tensor nearest = test_elements;
  if (test_elements.dim() != 0) {
    const Tensor sorted = sort(flatten(test_elements.detach())).values;
    nearest = take(sorted, searchsorted(slice(sorted, 0, 0, -1), elements));
    if (elements.dim() == 0) return isin(unsqueeze(nearest, 0), elements, invert).view({});
  }
  return (invert ? elements != nearest : elements == nearest).contiguous();
}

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

Tensor count_nonzero(const Tensor& input, const Dims& dims) {
  return input.detach().to(DType::Bool).sum(dims);
}

Tensor bincount(const Tensor& input, const Tensor& weights, int64_t minlength) {
  check_has_values("bincount", input);
  PLAIT_CHECK_AS(NotImplementedError, is_integer(input.dtype()),
                 "bincount: expected integers, but got {}", input.dtype());
  PLAIT_CHECK(input.dim() == 1, "bincount: expected a vector, but got shape {}", input.shape());
  PLAIT_CHECK(minlength >= 0, "bincount: expected a minlength of at least 0, but got {}",
              minlength);
  PLAIT_CHECK(!weights.defined() || weights.shape() == input.shape(),
              "bincount: expected weights of shape {}, but got {}", input.shape(), weights.shape());
  const TensorOptions integers{DType::Int64, input.device()};
  if (input.numel() == 0) return zeros(minlength, integers);
  const auto least = input.amin().item<int64_t>();
  PLAIT_CHECK(least >= 0, "bincount: expected no negative number, but got {}", least);
  // What is clamped here fails as an impossible size.
  const int64_t largest = std::min(input.amax().item<int64_t>(), int64_t{1} << 62);
  const Tensor addends = !weights.defined()                  ? ones({}, integers)
                         : weights.dtype() == DType::Float32 ? weights.detach()
                                                             : weights.detach().to(DType::Float64);
  return add_into_bins("bincount", input.to(compute_dtype(input.dtype())),
                       std::max(largest + 1, minlength), addends);
}

Tensor histc(const Tensor& input, int64_t bins, double min, double max) {
  // Values outside the range, and NaN, go to one more bin, which is dropped.
  static const Pointwise& bin_of = *new Pointwise("histc", Rule::First, 4, [](const Variables& v) {
    const Expr &x = v.in[0], &low = v.in[1], &high = v.in[2], &count = v.in[3];
    const Expr bin = plait::min(floor((x - low) * count / (high - low)), count - 1);
    return Formula{where(x >= low && x <= high, bin, count)};
  });
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "histc: expected a floating-point input, but got {}", input.dtype());
  PLAIT_CHECK(bins > 0, "histc: expected a positive number of bins, but got {}", bins);
  check_shape("histc", bins);
  const Tensor values = flatten(input.detach());
  if (min == max && values.numel() != 0 && !values.device().is_meta()) {
    min = values.amin().item<double>();
    max = values.amax().item<double>();
  }
  if (min == max) {
    min -= 1;
    max += 1;
  }
  PLAIT_CHECK(std::isfinite(max - min) && min < max,
              "histc: expected a finite range with min below max, but got [{}, {}]", min, max);
  const bool needs_double = bins > (1 << 24) || (max - min) * static_cast<double>(bins) > 1e38 ||
                            static_cast<float>(min) == static_cast<float>(max);
  const DType dtype = needs_double ? DType::Float64 : compute_dtype(input.dtype());
  const Tensor positions = bin_of({values.to(dtype), min, max, bins}).to(DType::Int64);
  const Tensor counts = add_into_bins("histc", positions, bins + 1, ones({}, positions.options()));
  return narrow(counts, 0, 0, bins).to(input.dtype());
}

}  // namespace plait

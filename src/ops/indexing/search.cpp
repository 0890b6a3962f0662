#include "plait/ops/search.h"

#include <algorithm>
#include <limits>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/search.h"
#include "ops/indexing/run_numbers.h"
#include "ops/kernel_rule.h"
#include "ops/shape/pieces.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/scatter.h"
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

  TensorList vmap(const Batch& batch) const override {
    if (batch.rank(0) > 1) return batch.through(*this);
    if (!batch.is_batched[0]) return plait::apply(*this, batch.inputs);
    const Tensor values = batch.expanded(1);
    const Tensor rows = values.unsqueeze(-1).flatten(1);
    return {apply_one(*this, {batch.inputs[0], rows}).view(values.shape())};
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

/// Like `promote_types`, which however refuses uint16 and uint32 beside a plain number's int64.
DType holding_both(DType a, DType b) {
  const auto signed_room = [](DType dtype) {
    return dtype == DType::UInt16 || dtype == DType::UInt32 ? DType::Int64 : dtype;
  };
  return a == b ? a : promote_types(signed_room(a), signed_room(b));
}

void check_sequences(const Tensor& sorted, const Tensor& values) {
  const Dims& shape = sorted.shape();
  PLAIT_CHECK(
      sorted.dim() == 1 || (sorted.dim() > 1 && values.dim() == sorted.dim() &&
                            std::equal(shape.begin(), shape.end() - 1, values.shape().begin())),
      "searchsorted: expected one sequence, or one for each row of the values {}, but got "
      "shape {}",
      values.shape(), shape);
}

const KernelRule kSearch(+[](const SearchSortedAttributes& search, const Operands& given) {
  check_sequences(given.any(0), given.any(1));
  return SearchSorted(search);
});

const KernelRule kRuns(+[](const RunNumbersAttributes& runs, const Operands& given) {
  given.indices(0);
  return RunNumbers(runs);
});

}  // namespace

Tensor run_numbers(const Tensor& ends, int64_t length) {
  return apply_one(RunNumbers({length}), {ends});
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options,
                    const Tensor& sorter) {
  const Dims& shape = sorted.shape();
  check_sequences(sorted, values);
  PLAIT_CHECK(!options.out_int32 || shape.back() <= std::numeric_limits<int32_t>::max(),
              "searchsorted: expected a length that int32 holds, but got {}", shape.back());
  PLAIT_CHECK(!sorter.defined() || (sorter.shape() == shape && sorter.dtype() == DType::Int64),
              "searchsorted: expected an int64 sorter of shape {}, but got {} of shape {}", shape,
              sorter.dtype(), sorter.shape());
  const DType dtype = result_type(sorted, values);
  const Tensor sequence = sorter.defined() ? gather(sorted.detach(), -1, sorter) : sorted.detach();
  // A 0-d value does not widen the dtype in promotion, but must not wrap around either.
  const DType common = is_integer(dtype) ? holding_both(sorted.dtype(), values.dtype()) : dtype;
  const Tensor steps = sequence.to(common).contiguous();
  const DType result = options.out_int32 ? DType::Int32 : DType::Int64;
  const auto search = [&](const Tensor& part) {
    return apply_one(SearchSorted({options.right}), {steps, part.to(common)}).to(result);
  };
  const bool casts = options.out_int32 || values.dtype() != common;
  if (!casts || sorted.dim() > 1) return search(values.detach());
  return map_pieces(values.detach(), result, search);
}

Tensor bucketize(const Tensor& input, const Tensor& boundaries, const SearchOptions& options) {
  PLAIT_CHECK(boundaries.dim() == 1, "bucketize: expected a vector of boundaries, but got shape {}",
              boundaries.shape());
  return searchsorted(boundaries, input, options);
}

Tensor isin(const Tensor& elements, const Tensor& test_elements, bool invert) {
  const int64_t count = test_elements.numel();
  if (count == 0) return full(elements.shape(), invert, {DType::Bool, elements.device()});
  const auto matches = [&](const Tensor& part, const Tensor& nearest) {
    return (invert ? part != nearest : part == nearest).contiguous();
  };
  if (test_elements.dim() == 0) return matches(elements, test_elements);
  if (count == 1 && elements.dim() > 0) return matches(elements, flatten(test_elements));
  const Tensor sorted = sort(flatten(test_elements.detach())).values;
  if (elements.dim() == 0) {
    const Tensor nearest = take(sorted, searchsorted(slice(sorted, 0, 0, -1), elements));
    return isin(unsqueeze(nearest, 0), elements, invert).view({});
  }
  const Tensor steps = slice(sorted, 0, 0, -1).to(result_type(sorted, elements));
  return map_pieces(elements, DType::Bool, [&](const Tensor& part) {
    return matches(part, take(sorted, searchsorted(steps, part)));
  });
}

Tensor count_nonzero(const Tensor& input, const Dims& dims) {
  return input.detach().to(DType::Bool).sum(dims);
}

}  // namespace plait

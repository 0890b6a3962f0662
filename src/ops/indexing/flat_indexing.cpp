// The ops that address a tensor by row-major position.

#include "ops/indexing/selection.h"
#include "ops/results.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/scan.h"
#include "plait/ops/scatter.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Selection positions_in(std::string_view op, const Tensor& input, const Tensor& index) {
  return Selection::of_slices({.op = op, .wraps = true}, {input.numel()}, {0}, {index});
}

}  // namespace

Tensor take(const Tensor& input, const Tensor& index) {
  return positions_in("take", input, index).gather(flatten(input));
}

const Tensor& put_(const Tensor& input, const Tensor& index, const Tensor& source,
                   bool accumulate) {
  PLAIT_CHECK_AS(IndexError, source.numel() == index.numel(),
                 "put_: expected a source with the index's {} elements, but got shape {}",
                 index.numel(), source.shape());
  const Selection selection = positions_in("put_", input, index);
  const Tensor values = reshape(source, index.shape());
  const Combine combine = accumulate ? Combine::Add : Combine::Overwrite;
  if (!input.is_contiguous()) {
    return input.copy_(selection.scatter(flatten(input), values, combine).view(input.shape()));
  }
  selection.scatter_in_place(flatten(input), values, combine);
  return input;
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  PLAIT_CHECK(mask.dtype() == DType::Bool, "masked_scatter: expected a bool mask, but got {}",
              mask.dtype());
  PLAIT_CHECK(source.dtype() == input.dtype(),
              "masked_scatter: expected a source of the input's dtype {}, but got {}",
              input.dtype(), source.dtype());
  const Dims shape = broadcast_shapes("masked_scatter", input.shape(), mask.shape());
  const Tensor counts = cumsum(flatten(expand(mask, shape)), 0);
  if (counts.numel() != 0) {
    require(
        counts[-1] <= source.numel(),
        {fmt::format(
            "masked_scatter: expected a source with at least the mask's {{}} elements, but got {}",
            source.numel())},
        {counts[-1]});
  }
  // Places outside the mask read some element, which `where` then drops.
  const Tensor values = source.numel() == 0 ? source.sum().to(source.dtype())
                                            : take(source, counts.sub_(1).view(shape));
  return where(mask, values, input).contiguous();
}

const Tensor& masked_scatter_(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return assign_in_place("masked_scatter_", input, masked_scatter(input, mask, source));
}

std::vector<Tensor> unravel_index(const Tensor& indices, const Dims& shape) {
  PLAIT_CHECK_AS(TypeError, is_integer(indices.dtype()),
                 "unravel_index: expected integer indices, but got {}", indices.dtype());
  for (const int64_t size : shape) {
    PLAIT_CHECK_AS(ValueError, size >= 0, "unravel_index: expected no negative size, but got {}",
                   shape);
  }
  std::vector<Tensor> coordinates(shape.size());
  Tensor rest = indices.to(DType::Int64);
  for (size_t d = shape.size(); d-- > 0;) {
    const Tensor quotient = floor_divide(rest, shape[d]);
    coordinates[d] = sub(rest, quotient, shape[d]);
    rest = quotient;
  }
  return coordinates;
}

Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate) {
  return put_(input.clone(), index, source, accumulate);
}

}  // namespace plait

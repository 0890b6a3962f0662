#include "ops/reduction/reduced_dims.h"

#include "ops/shape/view_op.h"

namespace plait {

int64_t reduced_count(const Dims& shape, DimSet dims) {
  int64_t count = 1;
  for (int64_t d = 0; d < shape.rank(); ++d) count *= dims.contains(d) ? shape[d] : 1;
  return count;
}

DimSet reduced_dims(std::string_view op, const Tensor& input, const Dims& dims) {
  return dims.empty() ? DimSet::all() : DimSet(op, dims, input.dim());
}

void check_not_empty(std::string_view op, const Tensor& input, DimSet dims, bool over_all) {
  if (reduced_count(input.shape(), dims) > 0) return;
  const std::string message = fmt::format(
      "{}: expected reduced dimensions of non-zero size, but got shape {}", op, input.shape());
  if (over_all) throw Error(message);
  throw IndexError(message);
}

Tensor drop_reduced(const Tensor& result, DimSet dims, bool keepdim) {
  if (keepdim) return result;
  Dims shape;
  for (int64_t d = 0; d < result.dim(); ++d) {
    if (!dims.contains(d)) shape.push_back(result.shape()[d]);
  }
  return unlinked_view(result, shape);
}

}  // namespace plait

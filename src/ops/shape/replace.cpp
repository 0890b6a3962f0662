#include "plait/ops/replace.h"

#include "core/check.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor replaced(std::string_view op, const Tensor& input, const Tensor& src,
                FunctionRef<Tensor(const Tensor&)> part_of) {
  const Dims shape = part_of(input).shape();
  PLAIT_CHECK(src.shape() == shape, "{}: expected a src of shape {}, but got {}", op, shape,
              src.shape());
  PLAIT_CHECK(src.device() == input.device(),
              "{}: expected all tensors to be on the same device, but got {} and {}", op,
              input.device(), src.device());
  // Under vmap, samples of `src` can only be written into a tensor that has samples too.
  const Tensor result = is_batched(src) && !is_batched(input)
                            ? new_empty(src, input.shape(), input.options()).copy_(input)
                            : input.clone();
  part_of(result).copy_(src);
  return result;
}

}  // namespace

Tensor select_scatter(const Tensor& input, const Tensor& src, int64_t dim, int64_t index) {
  return replaced("select_scatter", input, src,
                  [&](const Tensor& whole) { return select(whole, dim, index); });
}

Tensor slice_scatter(const Tensor& input, const Tensor& src, int64_t dim,
                     std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  return replaced("slice_scatter", input, src,
                  [&](const Tensor& whole) { return slice(whole, dim, start, end, step); });
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& src, int64_t offset, int64_t dim1,
                        int64_t dim2) {
  return replaced("diagonal_scatter", input, src,
                  [&](const Tensor& whole) { return diagonal(whole, offset, dim1, dim2); });
}

}  // namespace plait

// Reductions that are built from others, each with one fused pass over the input.

#include <algorithm>

#include "core/dispatch.h"
#include "ops/pointwise.h"
#include "ops/reduced_dims.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

/// In float32 for half types. The centre comes first in the formula, so that its dtype is used.
Tensor wide_variance(std::string_view op, const Tensor& input, const Dims& dims, double correction,
                     bool keepdim) {
  static const Pointwise squared_deviation("var", Rule::First, 2, [](const Variables& v) {
    const Expr deviation = v.in[1] - v.in[0];
    return Formula{deviation * deviation, {-2 * v.g * deviation, 2 * v.g * deviation}};
  });
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "{}: expected a floating-point dtype, but got {}", op, input.dtype());
  const DimSet set = reduced_dims(op, input, dims);
  const Tensor centre = mean(input, dims, true, compute_dtype(input.dtype()));
  const double freedom = static_cast<double>(reduced_count(input.shape(), set)) - correction;
  return drop_reduced(squared_deviation.sum({centre, input}, set) / std::max(freedom, 0.0), set,
                      keepdim);
}

}  // namespace

Tensor var(const Tensor& input, const Dims& dims, double correction, bool keepdim) {
  return wide_variance("var", input, dims, correction, keepdim).to(input.dtype());
}

Tensor stddev(const Tensor& input, const Dims& dims, double correction, bool keepdim) {
  // Unlike that of sqrt, the gradient at zero is zero.
  static const Pointwise root("std", Rule::First, 1, [](const Variables& v) {
    return Formula{sqrt(v.in[0]), {where(v.out == 0, 0, v.g / (2 * v.out))}};
  });
  return root({wide_variance("std", input, dims, correction, keepdim)}).to(input.dtype());
}

Tensor logsumexp(const Tensor& input, const Dims& dims, bool keepdim) {
  static const Pointwise shifted_exp("logsumexp", Rule::First, 2, [](const Variables& v) {
    const Expr value = exp(v.in[1] - v.in[0]);
    return Formula{value, {std::nullopt, v.g * value}};
  });
  const Tensor x = input.is_floating_point() ? input : input.to(get_default_dtype());
  const DimSet set = reduced_dims("logsumexp", x, dims);
  if (x.numel() == 0) return log(sum(x, dims, keepdim));
  const Tensor largest = amax(x.detach(), dims, true).to(compute_dtype(x.dtype()));
  const Tensor shift = where(isinf(largest), 0, largest);
  return drop_reduced((log(shifted_exp.sum({shift, x}, set)) + shift).to(x.dtype()), set, keepdim);
}

}  // namespace plait

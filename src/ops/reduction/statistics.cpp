// Reductions that are built from others, each with one fused pass over the input.

#include "plait/ops/statistics.h"

#include <algorithm>

#include "core/dispatch.h"
#include "core/host.h"
#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"
#include "ops/reduction/reduced_dims.h"
#include "plait/grad_mode.h"
#include "plait/ops/complex.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

/// Their sum times `factor`. `dims` are kept.
Tensor squared_deviations(const Tensor& centre, const Tensor& input, DimSet dims, double factor) {
  // The centre comes first, so that its dtype is used.
  static const Pointwise squared_deviation("var", Rule::First, 3, [](const Variables& v) {
    const Expr deviation = v.in[1] - v.in[0];
    const Expr grad = v.g * deviation * (2 * v.in[2]);
    return Formula{deviation * v.in[2] * deviation, {-grad, grad}};
  });
  return squared_deviation.sum({centre, input, factor}, dims);
}

/// `values`, which are differentiated as `rough` is.
Tensor refined(const Tensor& values, const Tensor& rough) {
  static const Pointwise choice("var", Rule::First, 2, [](const Variables& v) {
    return Formula{v.in[0], {std::nullopt, v.g}};
  });
  return choice({values, rough});
}

/// The variance and the mean. They are float64 where the input's squares could leave float32.
std::pair<Tensor, Tensor> wide_moments(std::string_view op, const Tensor& input, const Dims& dims,
                                       double correction, bool keepdim) {
  if (input.is_complex()) {
    const auto [across, x] = wide_moments(op, real(input), dims, correction, keepdim);
    const auto [upwards, y] = wide_moments(op, imag(input), dims, correction, keepdim);
    return {across + upwards, complex(x, y)};
  }
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "{}: expected a floating-point dtype, but got {}", op, input.dtype());
  const DimSet set = reduced_dims(op, input, dims);
  const int64_t count = reduced_count(input.shape(), set);
  const double freedom = std::max(static_cast<double>(count) - correction, 0.0);
  if (freedom == 0) {
    host().warn(fmt::format("{}: degrees of freedom is <= 0, with {} values and a correction of {}",
                            op, count, correction));
  }
  const DType narrow = compute_dtype(input.dtype());
  const DType wide = input.dtype() == DType::Float16 ? narrow : DType::Float64;
  // The gradient squares nothing, and takes a third of the time in the narrow dtype.
  const bool splits = wide != narrow && input.requires_grad() && is_grad_enabled();
  const Tensor values = splits ? input.detach() : input;
  Tensor centre = mean(values, dims, true, wide);
  Tensor variance = squared_deviations(centre, values, set, 1) / freedom;
  if (splits) {
    centre = refined(centre.to(narrow), mean(input, dims, true, narrow));
    variance = refined(variance, squared_deviations(centre, input, set, 1 / freedom));
  }
  return {drop_reduced(variance, set, keepdim), drop_reduced(centre, set, keepdim)};
}

/// Unlike that of sqrt, the gradient at zero is zero.
Tensor deviation_of(const Tensor& variance) {
  static const Pointwise root("std", Rule::First, 1, [](const Variables& v) {
    return Formula{sqrt(v.in[0]), {where(v.out == 0, 0, v.g / (2 * v.out))}};
  });
  return root({variance});
}

/// `dims` are kept.
Tensor sum_of_numbers(const Tensor& input, DimSet dims) {
  static const Pointwise number("nansum", Rule::First, 1, [](const Variables& v) {
    return Formula{where(isnan(v.in[0]), 0, v.in[0]), {where(isnan(v.in[0]), 0, v.g)}};
  });
  return number.sum({input}, dims);
}

}  // namespace

Tensor var(const Tensor& input, const Dims& dims, double correction, bool keepdim) {
  return wide_moments("var", input, dims, correction, keepdim).first.to(real_dtype(input.dtype()));
}

Tensor stddev(const Tensor& input, const Dims& dims, double correction, bool keepdim) {
  return deviation_of(wide_moments("std", input, dims, correction, keepdim).first)
      .to(real_dtype(input.dtype()));
}

std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dims, double correction,
                                   bool keepdim) {
  const auto [variance, centre] = wide_moments("var_mean", input, dims, correction, keepdim);
  return {variance.to(real_dtype(input.dtype())), centre.to(input.dtype())};
}

std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dims, double correction,
                                   bool keepdim) {
  const auto [variance, centre] = wide_moments("std_mean", input, dims, correction, keepdim);
  return {deviation_of(variance).to(real_dtype(input.dtype())), centre.to(input.dtype())};
}

Tensor nansum(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  const DimSet set = reduced_dims("nansum", input, dims);
  if (!is_differentiable(input.dtype())) return sum(input, dims, keepdim, dtype);
  if (input.is_complex() || (dtype && !is_floating_point(*dtype))) {
    return sum(where(isnan(input), 0, input), dims, keepdim, dtype);
  }
  return drop_reduced(sum_of_numbers(input.to(dtype.value_or(input.dtype())), set), set, keepdim);
}

Tensor nanmean(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  static const Pointwise is_number("nanmean", Rule::First, 1,
                                   [](const Variables& v) { return Formula{!isnan(v.in[0])}; });
  const DType result = dtype.value_or(input.dtype());
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point() && is_floating_point(result),
                 "nanmean: expected floating-point dtypes, but got {} and {}", input.dtype(),
                 result);
  const DimSet set = reduced_dims("nanmean", input, dims);
  const Tensor x = input.to(result).to(compute_dtype(result));
  return drop_reduced((sum_of_numbers(x, set) / is_number.sum({x}, set)).to(result), set, keepdim);
}

MinAndMax aminmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const Dims dims = dim ? Dims(*dim) : Dims();
  check_not_empty("aminmax", input, reduced_dims("aminmax", input, dims), !dim);
  return {amin(input, dims, keepdim), amax(input, dims, keepdim)};
}

Tensor logsumexp_uncast(const Tensor& input, const Dims& dims, bool keepdim) {
  static const Pointwise shifted_exp("logsumexp", Rule::First, 2, [](const Variables& v) {
    const Expr value = exp(v.in[1] - v.in[0]);
    return Formula{value, {std::nullopt, v.g * value}};
  });
  if (input.is_complex()) {
    const DimSet set = reduced_dims("logsumexp", input, dims);
    const Tensor level = logsumexp(real(input).detach(), dims, true);
    const Tensor shift = where(isinf(level), 0, level);
    return drop_reduced(log(sum(exp(input - shift), dims, true)) + shift, set, keepdim);
  }
  const Tensor x = input.is_floating_point() ? input : input.to(get_default_dtype());
  const DimSet set = reduced_dims("logsumexp", x, dims);
  if (x.numel() == 0) return log(sum(x, dims, keepdim));
  const Tensor largest = amax(x.detach(), dims, true).to(compute_dtype(x.dtype()));
  const Tensor shift = where(isinf(largest), 0, largest);
  return drop_reduced((log(shifted_exp.sum({shift, x}, set)) + shift).to(x.dtype()), set, keepdim);
}

}  // namespace plait

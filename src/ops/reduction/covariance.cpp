#include "core/check.h"
#include "core/dispatch.h"
#include "core/host.h"
#include "ops/transform_rules.h"
#include "ops/value_checks.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/statistics.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

void check_weights(std::string_view name, const Tensor& weights, int64_t count, bool floating) {
  PLAIT_CHECK(weights.dim() <= 1 && weights.numel() == count,
              "cov: expected {} for {} observations, but got shape {}", name, count,
              weights.shape());
  PLAIT_CHECK(weights.is_floating_point() == floating && weights.dtype() != DType::Bool,
              "cov: expected {} {}, but got {}", floating ? "floating-point" : "integer", name,
              weights.dtype());
  require_within(weights, fmt::format("cov: expected non-negative {}, but got {{}}", name), 0);
}

bool is_zero(const Tensor& number) {
  return !number.device().is_meta() && !is_batched(number) && number.item<double>() == 0;
}

DType result_dtype(const Tensor& input) {
  return is_differentiable(input.dtype()) ? input.dtype() : get_default_dtype();
}

/// Always a matrix, and in float32 for half types.
Tensor covariances(std::string_view op, const Tensor& input, const CovarianceOptions& options) {
  PLAIT_CHECK(input.dim() <= 2, "{}: expected at most 2 dimensions, but got shape {}", op,
              input.shape());
  PLAIT_CHECK_AS(NotImplementedError, input.dtype() != DType::Bool,
                 "{}: expected numbers, but got bool", op);
  const DType dtype = compute_dtype(result_dtype(input));
  const Tensor x = (input.dim() == 2 ? input : reshape(input, {1, input.numel()})).to(dtype);
  const int64_t count = x.size(1);
  const auto& [correction, fweights, aweights] = options;
  if (fweights.defined()) check_weights("fweights", fweights, count, false);
  if (aweights.defined()) check_weights("aweights", aweights, count, true);
  const bool weighted = fweights.defined() || aweights.defined();

  Tensor weights = ones({count}, {real_dtype(dtype), x.device()});
  if (fweights.defined()) weights = weights * fweights;
  if (aweights.defined()) weights = weights * aweights.to(real_dtype(dtype));
  const Tensor total = weights.sum();
  PLAIT_CHECK(!weighted || !is_zero(total), "cov: expected weights with a positive sum, but got 0");
  const Tensor used = aweights.defined() ? (weights * aweights.to(real_dtype(dtype))).sum() / total
                                         : ones_like(total);
  const Tensor freedom = clamp_min(total - correction * used, 0);
  const bool has_none = weighted ? is_zero(freedom) : static_cast<double>(count) <= correction;
  if (has_none) host().warn(fmt::format("{}: there are no degrees of freedom left", op));

  const Tensor centred = x - (weighted ? x * weights : x).sum(1, true) / total;
  return mm(centred, conj(weighted ? centred * weights : centred).t()) / freedom;
}

}  // namespace

Tensor cov(const Tensor& input, const CovarianceOptions& options) {
  return covariances("cov", input, options).to(result_dtype(input)).squeeze();
}

Tensor corrcoef(const Tensor& input) {
  const Tensor products = covariances("corrcoef", input, {});
  const Tensor spreads = sqrt(slice(flatten(products), 0, {}, {}, products.size(0) + 1));
  const Tensor ratios = products / spreads.unsqueeze(1) / spreads;
  if (ratios.is_complex()) return reshape_as_complex(clamp(view_as_real(ratios), -1, 1)).squeeze();
  return clamp(ratios, -1, 1).to(result_dtype(input)).squeeze();
}

}  // namespace plait

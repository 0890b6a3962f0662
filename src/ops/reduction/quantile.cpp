#include "core/check.h"
#include "core/layout.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/sort.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using Interpolation = QuantileInterpolation;

Tensor checked_fractions(std::string_view op, const Tensor& input, const Operand& q) {
  PLAIT_CHECK(input.dtype() == DType::Float32 || input.dtype() == DType::Float64,
              "{}: expected float32 or float64, but got {}", op, input.dtype());
  PLAIT_CHECK(input.numel() > 0, "{}: expected some values, but got shape {}", op, input.shape());
  if (!q.is_tensor()) {
    const auto fraction = q.scalar().as<double>();
    PLAIT_CHECK(fraction >= 0 && fraction <= 1, "{}: expected q in [0, 1], but got {}", op,
                fraction);
    return full({}, fraction, input.options());
  }
  const Tensor& fractions = q.tensor();
  PLAIT_CHECK(fractions.dim() <= 1 && fractions.dtype() == input.dtype(),
              "{}: expected q to be a number or a vector of {}, but got shape {} and {}", op,
              input.dtype(), fractions.shape(), fractions.dtype());
  require_within(fractions, fmt::format("{}: expected q in [0, 1], but got {{}}", op), 0, 1);
  return fractions;
}

/// The values at fractional `places` in the last dimension, none of which is past `last`.
Tensor values_at(const Tensor& sorted, const Tensor& places, const Tensor& last,
                 Interpolation interpolation) {
  const auto at = [&](const Tensor& whole) {
    // In float32, the last place of a long line can round up.
    return gather(sorted, -1, minimum(whole.detach().to(DType::Int64), last));
  };
  if (interpolation == Interpolation::Lower) return at(floor(places));
  if (interpolation == Interpolation::Higher) return at(ceil(places));
  if (interpolation == Interpolation::Nearest) return at(round(places));
  const Tensor below = floor(places.detach());
  if (interpolation == Interpolation::Midpoint) return lerp(at(below), at(ceil(places)), 0.5);
  return lerp(at(below), at(ceil(places)), places - below);
}

Tensor quantiles(std::string_view op, const Tensor& input, const Operand& q,
                 const QuantileOptions& options, bool skips_nan) {
  const Tensor fractions = checked_fractions(op, input, q);
  const int64_t dim = options.dim ? wrap_dim(op, *options.dim, input.dim()) : 0;
  const bool flat = !options.dim || input.dim() == 0;
  const Tensor sorted = sort(flat ? flatten(input) : movedim(input, dim, -1)).values;

  // NaN sorts last. Where it counts, every quantile is taken from there.
  const int64_t length = sorted.size(-1);
  const Tensor nans = isnan(sorted).sum(-1, true);
  const Tensor last = clamp_min(length - 1 - (skips_nan ? nans : zeros_like(nans)), 0);
  Tensor places = flatten(fractions) * last;
  if (!skips_nan) places = masked_fill(places, nans > 0, length - 1);

  Dims shape = fractions.shape();
  for (int64_t d = 0; d < input.dim(); ++d) {
    const bool reduced = flat || d == dim;
    if (!reduced || options.keepdim) shape.push_back(reduced ? 1 : input.size(d));
  }
  return reshape(movedim(values_at(sorted, places, last, options.interpolation), -1, 0), shape);
}

}  // namespace

Tensor quantile_uncast(const Tensor& input, const Operand& q, const QuantileOptions& options) {
  return quantiles("quantile", input, q, options, false);
}

Tensor nanquantile_uncast(const Tensor& input, const Operand& q, const QuantileOptions& options) {
  return quantiles("nanquantile", input, q, options, true);
}

}  // namespace plait

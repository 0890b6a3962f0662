#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/pointwise.h"
#include "ops/selection.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor add_into_bins(std::string_view op, const Tensor& bins, int64_t count,
                     const Tensor& weights) {
  check_shape(op, count);
  return Selection::of_slices({op}, {count}, {0}, {bins})
      .scatter_into_zeros({count}, weights, Combine::Add);
}

}  // namespace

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
                         : weights.dtype() == DType::Float32 ? weights
                                                             : weights.to(DType::Float64);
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

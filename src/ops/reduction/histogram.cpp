#include <algorithm>
#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "ops/indexing/selection.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shape/pieces.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor empty_bins(std::string_view op, int64_t count, TensorOptions options) {
  check_shape(op, count);
  return zeros(count, options);
}

void add_into_bins(std::string_view op, const Tensor& totals, const Tensor& bins,
                   const Tensor& weights) {
  Selection::of_slices({op}, totals.shape(), {0}, {bins})
      .scatter_in_place(totals, weights, Combine::Add);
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
  if (weights.defined()) check_has_values("bincount", weights);
  PLAIT_CHECK(!weights.defined() || weights.device() == input.device(),
              "bincount: expected all tensors to be on the same device, but got {} and {}",
              input.device(), weights.device());
  const TensorOptions integers{DType::Int64, input.device()};
  if (input.numel() == 0) return zeros(minlength, integers);
  const auto least = input.amin().item<int64_t>();
  PLAIT_CHECK(least >= 0, "bincount: expected no negative number, but got {}", least);
  // What is clamped here fails as an impossible size.
  const int64_t largest = std::min(input.amax().item<int64_t>(), int64_t{1} << 62);
  const DType dtype = !weights.defined()                  ? DType::Int64
                      : weights.dtype() == DType::Float32 ? DType::Float32
                                                          : DType::Float64;
  Tensor totals = empty_bins("bincount", std::max(largest + 1, minlength), {dtype, input.device()});
  const std::vector<Tensor> bins = pieces_of(input);
  const std::vector<Tensor> addends =
      weights.defined() ? pieces_of(weights) : std::vector<Tensor>(bins.size(), ones({}, integers));
  for (size_t i = 0; i < bins.size(); ++i) {
    add_into_bins("bincount", totals, bins[i].to(compute_dtype(input.dtype())),
                  addends[i].to(dtype));
  }
  return totals;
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
  const Tensor counts = empty_bins("histc", bins + 1, {DType::Int64, input.device()});
  const Tensor one = ones({}, counts.options());
  for (const Tensor& piece : pieces_of(values)) {
    add_into_bins("histc", counts, bin_of({piece.to(dtype), min, max, bins}).to(DType::Int64), one);
  }
  return narrow(counts, 0, 0, bins).to(input.dtype());
}

}  // namespace plait

#include "plait/ops/derived_samplers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/dispatch.h"
#include "ops/attributes/poisson.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/pointwise/pointwise.h"
#include "ops/random/sampler.h"
#include "ops/value_checks.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/scan.h"
#include "plait/ops/search.h"
#include "plait/ops/sort.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

void check_finite_and_not_negative(std::string_view op, std::string_view what, const Tensor& x) {
  require_within(x, fmt::format("{}: expected finite {} of at least 0, but got {{}}", op, what), 0,
                 std::numeric_limits<double>::max());
}

/// In float64, since the tails of a distribution come from the last bits.
Tensor uniforms(const Dims& shape, Device device, const Generator& generator) {
  return rand(shape, {DType::Float64, device}, generator);
}

Tensor exponentials(const Dims& shape, Device device, double rate, const Generator& generator) {
  static const Pointwise& inverse =
      *new Pointwise("exponential", Rule::First, 2,
                     [](const Variables& v) { return Formula{(0 - log(1 - v.in[0])) / v.in[1]}; });
  return inverse({uniforms(shape, device, generator), rate});
}

Tensor alpha_dropped(std::string_view op, const Tensor& input, const Dims& mask_shape, double p,
                     bool training, const Generator& generator) {
  // What SELU gives for a very negative input.
  constexpr double kSaturation = -1.7580993408473766;
  static const Pointwise& affine =
      *new Pointwise("alpha_dropout", Rule::First, 3, [](const Variables& v) {
        return Formula{fma(v.in[0], v.in[1], v.in[2]), {v.g * v.in[1]}};
      });
  check_probability(op, p);
  if (!training || p == 0 || input.numel() == 0) return input;
  check_floating(op, input.dtype());
  const double scale = p == 1 ? 0 : 1 / std::sqrt((kSaturation * kSaturation * p + 1) * (1 - p));
  const Tensor factors = empty(mask_shape, {compute_dtype(input.dtype()), input.device()});
  bernoulli_(factors, 1 - p, generator).mul_(scale);
  return affine({input, factors, sub(kSaturation * scale * (1 - p), factors, kSaturation)});
}

const KernelRule kPoisson(+[](const PoissonAttributes& poisson, const Operands& given) {
  const Tensor& rates = given.floats(0);
  return Sampler(poisson, ResultSpec::contiguous(rates.shape(), rates.dtype()));
});

}  // namespace

Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement,
                   const Generator& generator) {
  PLAIT_CHECK(weights.is_floating_point(),
              "multinomial: expected floating-point weights, but got {}", weights.dtype());
  PLAIT_CHECK(
      (weights.dim() == 1 || weights.dim() == 2) && weights.size(-1) > 0,
      "multinomial: expected a vector or a matrix with at least one category, but got shape {}",
      weights.shape());
  PLAIT_CHECK(num_samples > 0, "multinomial: expected at least one sample, but got {}",
              num_samples);
  PLAIT_CHECK(replacement || num_samples <= weights.size(-1),
              "multinomial: expected at most {} samples without replacement, but got {}",
              weights.size(-1), num_samples);
  const Device device = weights.device();
  const Tensor values = weights.detach();
  check_finite_and_not_negative("multinomial", "weights", values);
  const Tensor largest = values.amax(-1, true).to(DType::Float64);
  require(largest > 0,
          {"multinomial: expected a positive weight in each row, but got a row of zeros"});
  const Tensor scaled = values / largest;
  if (!replacement && num_samples > 1) {
    // The order in which independent exponential clocks with these rates ring.
    const Tensor times = exponentials(scaled.shape(), device, 1, generator);
    return topk(where(scaled > 0, scaled / times, -1), num_samples).indices;
  }
  const Tensor totals = cumsum(scaled, -1);
  Dims shape = weights.shape();
  shape.back() = num_samples;
  // The total is at least 1, so each point stays below it after rounding.
  const Tensor points = uniforms(shape, device, generator) * slice(totals, -1, -1);
  return searchsorted(totals, points, {.right = true});
}

Tensor poisson(const Tensor& rates, const Generator& generator) {
  check_floating("poisson", rates.dtype());
  check_finite_and_not_negative("poisson", "rates", rates.detach());
  const Sampler op(PoissonAttributes{stream_for(rates, generator)},
                   ResultSpec::contiguous(rates.shape(), rates.dtype()));
  return apply_one(op, {rates});
}

const Tensor& exponential_(const Tensor& tensor, double rate, const Generator& generator) {
  check_floating("exponential_", tensor.dtype());
  PLAIT_CHECK(rate > 0, "exponential_: expected a positive rate, but got {}", rate);
  return tensor.copy_(exponentials(tensor.shape(), tensor.device(), rate, generator));
}

const Tensor& geometric_(const Tensor& tensor, double p, const Generator& generator) {
  PLAIT_CHECK(p > 0 && p < 1, "geometric_: expected p strictly between 0 and 1, but got {}", p);
  return tensor.copy_(
      exponentials(tensor.shape(), tensor.device(), -std::log1p(-p), generator).floor_().add_(1));
}

const Tensor& cauchy_(const Tensor& tensor, double median, double sigma,
                      const Generator& generator) {
  static const Pointwise& inverse =
      *new Pointwise("cauchy", Rule::First, 3, [](const Variables& v) {
        const Expr angle = std::numbers::pi * (v.in[0] - 0.5);
        return Formula{v.in[1] + v.in[2] * sin(angle) / cos(angle)};
      });
  check_floating("cauchy_", tensor.dtype());
  PLAIT_CHECK(sigma > 0, "cauchy_: expected a positive sigma, but got {}", sigma);
  return tensor.copy_(
      inverse({uniforms(tensor.shape(), tensor.device(), generator), median, sigma}));
}

const Tensor& log_normal_(const Tensor& tensor, double mean, double std,
                          const Generator& generator) {
  check_floating("log_normal_", tensor.dtype());
  PLAIT_CHECK(std > 0, "log_normal_: expected a positive std, but got {}", std);
  const TensorOptions options{compute_dtype(tensor.dtype()), tensor.device()};
  return tensor.copy_(normal(mean, std, tensor.shape(), options, generator).exp_());
}

Tensor alpha_dropout(const Tensor& input, double p, bool training, const Generator& generator) {
  return alpha_dropped("alpha_dropout", input, input.shape(), p, training, generator);
}

Tensor feature_alpha_dropout(const Tensor& input, double p, bool training,
                             const Generator& generator) {
  PLAIT_CHECK(input.dim() >= 2,
              "feature_alpha_dropout: expected an (N, C, ...) input, but got shape {}",
              input.shape());
  Dims shape = input.shape();
  std::fill(shape.begin() + 2, shape.end(), 1);
  return alpha_dropped("feature_alpha_dropout", input, shape, p, training, generator);
}

}  // namespace plait

#include "plait/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "core/host.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/reduction.h"

namespace plait::nn::init {
namespace {

/// A fan is zero only for an empty tensor, for which any deviation will do.
double deviation(double gain, double fan) { return gain / std::sqrt(std::max(fan, 1.0)); }

double xavier_deviation(const Tensor& tensor, double gain) {
  const auto [in, out] = fans(tensor);
  return deviation(gain, static_cast<double>(in + out) / 2);
}

double kaiming_deviation(const Tensor& tensor, const KaimingOptions& options) {
  const auto [in, out] = fans(tensor);
  return deviation(calculate_gain(options.nonlinearity, options.a),
                   static_cast<double>(options.mode == FanMode::FanIn ? in : out));
}

const Tensor& uniform_with_deviation(const Tensor& tensor, double std, const Generator& generator) {
  const double bound = std::numbers::sqrt3 * std;
  return init::uniform_(tensor, -bound, bound, generator);
}

/// Standard normal values in [low, high], by rejection.
Tensor truncated_normal(const Dims& shape, const TensorOptions& options, double low, double high,
                        const Generator& generator) {
  const double mass =
      (std::erf(high / std::numbers::sqrt2) - std::erf(low / std::numbers::sqrt2)) / 2;
  // Normal proposals would rarely land in a narrow or distant range. There they are uniform around
  // the mode, as far as the density is above e^-kDepth of its peak, so over 1 in kDepth is
  // accepted.
  constexpr double kDepth = 20;
  const double mode = std::clamp(0.0, low, high);
  const double reach = 2 * kDepth / (std::hypot(mode, std::sqrt(2 * kDepth)) + std::abs(mode));

  Tensor result = empty(shape, options);
  Tensor done = zeros(shape, {.dtype = DType::Bool, .device = options.device});
  while (!all(done).item<bool>()) {
    host().check_interrupt();
    Tensor proposal;
    Tensor accepted;
    if (mass > 0.25) {
      proposal = randn(shape, options, generator);
      accepted = (proposal >= low) & (proposal <= high);
    } else {
      const Tensor offset = empty(shape, options);
      plait::uniform_(offset, std::max(low - mode, -reach), std::min(high - mode, reach),
                      generator);
      accepted = rand(shape, options, generator) <= exp(offset * (-0.5 * offset - mode));
      proposal = offset + mode;
    }
    result = where(done, result, proposal);
    done = done | accepted;
  }
  return result;
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::Tanh:
      return 5.0 / 3;
    case Nonlinearity::ReLU:
      return std::numbers::sqrt2;
    case Nonlinearity::LeakyReLU:
      return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::SELU:
      return 0.75;
    default:
      return 1;
  }
}

Fans fans(const Tensor& weight) {
  const Dims& shape = weight.shape();
  PLAIT_CHECK_AS(ValueError, shape.rank() >= 2,
                 "init: expected at least 2 dimensions for fan in and fan out, but got shape {}",
                 shape);
  const int64_t window = Dims(shape.begin() + 2, shape.end()).product();
  return {.in = shape[1] * window, .out = shape[0] * window};
}

const Tensor& constant_(const Tensor& tensor, Scalar value) {
  const NoGrad no_grad;
  return tensor.fill_(value);
}

const Tensor& eye_(const Tensor& tensor) {
  PLAIT_CHECK_AS(ValueError, tensor.dim() == 2, "eye_: expected a matrix, but got shape {}",
                 tensor.shape());
  const NoGrad no_grad;
  return tensor.copy_(eye(tensor.size(0), tensor.size(1), tensor.options()));
}

const Tensor& uniform_(const Tensor& tensor, double a, double b, const Generator& generator) {
  const NoGrad no_grad;
  return plait::uniform_(tensor, a, b, generator);
}

const Tensor& normal_(const Tensor& tensor, double mean, double std, const Generator& generator) {
  const NoGrad no_grad;
  return plait::normal_(tensor, mean, std, generator);
}

const Tensor& trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b,
                            const Generator& generator) {
  const double low = (a - mean) / std;
  const double high = (b - mean) / std;
  PLAIT_CHECK(std > 0 && low <= high && std::isfinite(std::clamp(0.0, low, high)),
              "trunc_normal_: expected a finite mean, std > 0 and a <= b, but got mean={}, std={}, "
              "a={} and b={}",
              mean, std, a, b);
  PLAIT_CHECK(tensor.is_floating_point(),
              "trunc_normal_: expected a floating-point tensor, but got {}", tensor.dtype());
  if (tensor.device().is_meta()) return tensor;
  const NoGrad no_grad;
  const TensorOptions options = {.dtype = DType::Float64, .device = tensor.device()};
  const Tensor standard = truncated_normal(tensor.shape(), options, low, high, generator);
  return tensor.copy_(clamp(standard * std + mean, a, b));
}

const Tensor& xavier_uniform_(const Tensor& tensor, double gain, const Generator& generator) {
  return uniform_with_deviation(tensor, xavier_deviation(tensor, gain), generator);
}

const Tensor& xavier_normal_(const Tensor& tensor, double gain, const Generator& generator) {
  return init::normal_(tensor, 0, xavier_deviation(tensor, gain), generator);
}

const Tensor& kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options,
                               const Generator& generator) {
  return uniform_with_deviation(tensor, kaiming_deviation(tensor, options), generator);
}

const Tensor& kaiming_normal_(const Tensor& tensor, const KaimingOptions& options,
                              const Generator& generator) {
  return init::normal_(tensor, 0, kaiming_deviation(tensor, options), generator);
}

void reset_weight_and_bias(const Tensor& weight, const Tensor& bias) {
  const int64_t fan_in = fans(weight).in;
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

}  // namespace plait::nn::init

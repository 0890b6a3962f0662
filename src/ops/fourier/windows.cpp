#include "plait/ops/windows.h"

#include <cmath>
#include <numbers>
#include <string_view>

#include "core/check.h"
#include "core/function_ref.h"
#include "ops/dtypes.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// A window's value at each signed distance from its middle. Its ends are at `reach`.
using Profile = FunctionRef<Tensor(const Tensor& distance, double reach)>;

Tensor window(std::string_view op, int64_t length, bool periodic, const TensorOptions& options,
              Profile profile) {
  PLAIT_CHECK(length >= 0, "{}: expected a length of at least 0, but got {}", op, length);
  const DType dtype = options.dtype.value_or(get_default_dtype());
  check_floating(op, dtype);
  const double reach = length > 1 ? static_cast<double>(periodic ? length : length - 1) / 2 : 0;
  const Tensor index = arange(length, {.dtype = DType::Float64, .device = options.device});
  const Tensor result = profile(index - reach, reach).to(dtype);
  if (options.requires_grad) result.requires_grad_();
  return result;
}

/// For a profile over the positions from -1 to 1. A window of one sample is then 1.
Tensor stretched(std::string_view op, int64_t length, bool periodic, const TensorOptions& options,
                 FunctionRef<Tensor(const Tensor&)> profile) {
  return window(op, length, periodic, options, [&](const Tensor& distance, double reach) {
    return reach == 0 ? ones_like(distance) : profile(distance / reach);
  });
}

Tensor cosine_sum(std::string_view op, int64_t length, const std::vector<double>& heights,
                  bool periodic, const TensorOptions& options) {
  return stretched(op, length, periodic, options, [&](const Tensor& position) {
    Tensor sum = full_like(position, heights[0]);
    for (size_t k = 1; k < heights.size(); ++k) {
      sum = sum + cos(position * (std::numbers::pi * static_cast<double>(k))) * heights[k];
    }
    return sum;
  });
}

}  // namespace

Tensor hann_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return cosine_sum("hann_window", window_length, {0.5, 0.5}, periodic, options);
}

Tensor hamming_window(int64_t window_length, bool periodic, double alpha, double beta,
                      const TensorOptions& options) {
  return cosine_sum("hamming_window", window_length, {alpha, beta}, periodic, options);
}

Tensor blackman_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return cosine_sum("blackman_window", window_length, {0.42, 0.5, 0.08}, periodic, options);
}

Tensor nuttall_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return cosine_sum("nuttall", window_length, {0.3635819, 0.4891775, 0.1365995, 0.0106411},
                    periodic, options);
}

Tensor general_cosine_window(int64_t window_length, const std::vector<double>& a, bool periodic,
                             const TensorOptions& options) {
  PLAIT_CHECK_AS(ValueError, !a.empty(), "general_cosine: expected coefficients, but got none");
  return cosine_sum("general_cosine", window_length, a, periodic, options);
}

Tensor bartlett_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return stretched("bartlett_window", window_length, periodic, options,
                   [](const Tensor& position) { return 1 - abs(position); });
}

Tensor kaiser_window(int64_t window_length, bool periodic, double beta,
                     const TensorOptions& options) {
  PLAIT_CHECK(std::abs(beta) <= 700, "kaiser_window: expected a beta of at most 700, but got {}",
              beta);
  return stretched("kaiser_window", window_length, periodic, options, [&](const Tensor& position) {
    // The power series of the Bessel function I0, whose terms soon vanish once k passes beta.
    const auto bessel = [&](const Tensor& square) {
      Tensor sum = ones_like(square);
      for (int k = 20 + static_cast<int>(std::abs(beta)); k > 0; --k) {
        sum = 1 + sum * square / (4 * k * k);
      }
      return sum;
    };
    const Tensor peak = full({}, beta * beta, position.options());
    return bessel(peak * (1 - position * position)) / bessel(peak);
  });
}

Tensor cosine_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return window("cosine", window_length, periodic, options,
                [](const Tensor& distance, double reach) {
                  return cos(distance * (std::numbers::pi / (2 * reach + 1)));
                });
}

Tensor gaussian_window(int64_t window_length, bool periodic, double deviation,
                       const TensorOptions& options) {
  PLAIT_CHECK_AS(ValueError, deviation > 0, "gaussian: expected a positive std, but got {}",
                 deviation);
  return window("gaussian", window_length, periodic, options,
                [&](const Tensor& distance, double /*reach*/) {
                  const Tensor scaled = distance / deviation;
                  return exp(scaled * scaled * -0.5);
                });
}

Tensor exponential_window(int64_t window_length, bool periodic, std::optional<double> center,
                          double tau, const TensorOptions& options) {
  PLAIT_CHECK_AS(ValueError, tau > 0, "exponential: expected a positive tau, but got {}", tau);
  PLAIT_CHECK_AS(ValueError, periodic || !center,
                 "exponential: expected no center for a symmetric window, but got {}", *center);
  return window("exponential", window_length, periodic, options,
                [&](const Tensor& distance, double reach) {
                  return exp(abs(distance + (reach - center.value_or(reach))) / -tau);
                });
}

}  // namespace plait

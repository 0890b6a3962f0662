#include "plait/ops/densities.h"

#include <numbers>
#include <vector>

#include "ops/pointwise/pointwise.h"

namespace plait {
namespace {

using Arguments = const std::vector<Expr>&;

constexpr double kLogPi = 1.1447298858494002;
constexpr double kLogRootTwoPi = (kLogPi + std::numbers::ln2) / 2;

/// A formula whose gradients are derived from it.
Pointwise differentiated(const char* name, int operands, Expr (*formula)(Arguments)) {
  return {name, Rule::ToFloat, operands, [formula](const Variables& v) {
            Formula result{formula(v.in)};
            for (const Expr& operand : v.in) {
              result.gradients.push_back(differentiate(result.value, *operand.input_index(), v.g));
            }
            return result;
          }};
}

/// log(base^exponent) with 0^0 = 1. An exponent of 0 keeps its gradient.
Expr log_power(const Expr& base, const Expr& exponent) {
  return exponent * log(where(exponent == 0 && base == 0, 1, base));
}

Expr squared(const Expr& x) { return x * x; }

}  // namespace

Tensor normal_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale) {
  static const Pointwise density = differentiated("normal_log_prob", 3, [](Arguments in) {
    return -0.5 * squared((in[0] - in[1]) / in[2]) - log(in[2]) - kLogRootTwoPi;
  });
  return density({value, loc, scale});
}

Tensor normal_kl(const Tensor& p_loc, const Tensor& p_scale, const Tensor& q_loc,
                 const Tensor& q_scale) {
  static const Pointwise divergence = differentiated("normal_kl", 4, [](Arguments in) {
    const Expr ratio = in[1] / in[3];
    return 0.5 * (squared(ratio) - 1 + squared((in[0] - in[2]) / in[3])) - log(ratio);
  });
  return divergence({p_loc, p_scale, q_loc, q_scale});
}

Tensor laplace_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale) {
  static const Pointwise density = differentiated("laplace_log_prob", 3, [](Arguments in) {
    return -abs(in[0] - in[1]) / in[2] - log(2 * in[2]);
  });
  return density({value, loc, scale});
}

Tensor cauchy_log_prob(const Tensor& value, const Tensor& loc, const Tensor& scale) {
  static const Pointwise density = differentiated("cauchy_log_prob", 3, [](Arguments in) {
    return -log1p(squared((in[0] - in[1]) / in[2])) - log(in[2]) - kLogPi;
  });
  return density({value, loc, scale});
}

// Parameters are often far fewer than values, so a normalizer that needs lgamma has its own pass.

Tensor student_t_log_prob(const Tensor& value, const Tensor& df, const Tensor& loc,
                          const Tensor& scale) {
  static const Pointwise normalizer = differentiated("student_t_log_prob", 2, [](Arguments in) {
    // With many degrees of freedom the two lgammas cancel, and their series stands in.
    const Expr half = 0.5 * min(in[0], 100);
    const Expr exact = lgamma(half) - lgamma(half + 0.5) + 0.5 * log(half);
    const Expr t = 1 / max(in[0], 50);
    const Expr series = t * (0.25 + squared(t) * (-1.0 / 24 + squared(t) / 20));
    return where(in[0] < 90, exact, series) + kLogRootTwoPi + log(in[1]);
  });
  static const Pointwise density = differentiated("student_t_log_prob", 5, [](Arguments in) {
    return -0.5 * (in[1] + 1) * log1p(squared((in[0] - in[2]) / in[3]) / in[1]) - in[4];
  });
  return density({value, df, loc, scale, normalizer({df, scale})});
}

Tensor gamma_log_prob(const Tensor& value, const Tensor& concentration, const Tensor& rate) {
  static const Pointwise normalizer = differentiated(
      "gamma_log_prob", 2, [](Arguments in) { return lgamma(in[0]) - log_power(in[1], in[0]); });
  static const Pointwise density = differentiated("gamma_log_prob", 4, [](Arguments in) {
    return log_power(in[0], in[1] - 1) - in[2] * in[0] - in[3];
  });
  return density({value, concentration, rate, normalizer({concentration, rate})});
}

Tensor beta_log_prob(const Tensor& value, const Tensor& concentration1,
                     const Tensor& concentration0) {
  static const Pointwise normalizer = differentiated("beta_log_prob", 2, [](Arguments in) {
    return lgamma(in[0]) + lgamma(in[1]) - lgamma(in[0] + in[1]);
  });
  static const Pointwise density = differentiated("beta_log_prob", 4, [](Arguments in) {
    return log_power(in[0], in[1] - 1) + log_power(1 - in[0], in[2] - 1) - in[3];
  });
  return density(
      {value, concentration1, concentration0, normalizer({concentration1, concentration0})});
}

Tensor poisson_log_prob(const Tensor& value, const Tensor& rate) {
  static const Pointwise density = differentiated("poisson_log_prob", 2, [](Arguments in) {
    return log_power(in[1], in[0]) - in[1] - lgamma(in[0] + 1);
  });
  return density({value, rate});
}

}  // namespace plait

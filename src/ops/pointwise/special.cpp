#include "plait/ops/special.h"

#include <limits>
#include <numbers>

#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"

namespace plait {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kRootTwo = std::numbers::sqrt2;
constexpr double kRootTwoPi = kRootTwo / std::numbers::inv_sqrtpi;

Expr log_odds(const Expr& p) { return log(p / (1 - p)); }

}  // namespace

Tensor logit(const Tensor& input, std::optional<double> eps) {
  static const Pointwise plain("logit", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr& x = v.in[0];
    return Formula{log_odds(x), {where(x < 0 || x > 1, kNaN, v.g / (x * (1 - x)))}};
  });
  static const Pointwise limited("logit", Rule::ToFloat, 2, [](const Variables& v) {
    const Expr& x = v.in[0];
    const Expr& low = v.in[1];
    return Formula{log_odds(where(x < low, low, min(x, 1 - low))),
                   {where(x >= low && x <= 1 - low, v.g / (x * (1 - x)), 0)}};
  });
  return eps && *eps >= 0 ? limited({input, *eps}) : plain({input});
}

Tensor polygamma(int64_t n, const Tensor& input) {
  static const Pointwise function("polygamma", Rule::ToFloat, 2, [](const Variables& v) {
    return Formula{polygamma(v.in[1], v.in[0]), {v.g * polygamma(v.in[1] + 1, v.in[0])}};
  });
  PLAIT_CHECK(n >= 0, "polygamma: expected an n of at least 0, but got {}", n);
  return function({input, n});
}

Tensor xlog1py(const Operand& input, const Operand& other) {
  static const Pointwise function("xlog1py", Rule::ToFloat, 2, [](const Variables& v) {
    const Expr& x = v.in[0];
    const Expr& y = v.in[1];
    return Formula{where(x == 0 && !isnan(y), 0, x * log1p(y)),
                   {where(x == 0 && y <= -1, 0, v.g * log1p(y)), v.g * x / (1 + y)}};
  });
  return function({input, other});
}

Tensor entr(const Tensor& input) {
  static const Pointwise function("entr", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr& x = v.in[0];
    return Formula{where(x < 0, -kInfinity, -x * log(where(x <= 0, 1, x))), {-v.g * (1 + log(x))}};
  });
  return function({input});
}

Tensor ndtr(const Tensor& input) {
  static const Pointwise function("ndtr", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr& x = v.in[0];
    return Formula{0.5 * erfc(x * (-1 / kRootTwo)), {v.g * exp(-0.5 * x * x) / kRootTwoPi}};
  });
  return function({input});
}

Tensor ndtri(const Tensor& input) {
  static const Pointwise function("ndtri", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr& p = v.in[0];
    return Formula{kRootTwo * erfinv(2 * p - 1, 2 * min(p, 1 - p)),
                   {v.g * kRootTwoPi * exp(0.5 * v.out * v.out)}};
  });
  return function({input});
}

}  // namespace plait

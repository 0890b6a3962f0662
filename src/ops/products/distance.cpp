#include "plait/ops/distance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/autocast_state.h"
#include "core/dispatch.h"
#include "ops/dtypes.h"
#include "ops/linalg/singular_values.h"
#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"
#include "ops/reduction/reduced_dims.h"
#include "plait/ops/contraction.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The dtype of a norm that was asked for in `dtype`.
DType norm_dtype(std::string_view op, const Tensor& input, std::optional<DType> asked) {
  check_differentiable(op, input.dtype());
  const DType dtype = asked.value_or(input.dtype());
  PLAIT_CHECK(
      promote_types(input.dtype(), dtype) == dtype && is_complex(dtype) == input.is_complex(),
      "{}: expected a dtype that holds {} without narrowing, but got {}", op, input.dtype(), dtype);
  return dtype;
}

Tensor widened(const Tensor& input, DType dtype) { return input.to(compute_dtype(dtype)); }

/// Rounding can make a sum of squares negative, which counts as zero.
Tensor square_root(const Tensor& squares) {
  static const Pointwise kRoot("norm", Rule::First, 1, [](const Variables& v) {
    const Expr is_zero = v.out == 0;
    return Formula{sqrt(max(v.in[0], 0)), {where(is_zero, 0, v.g / where(is_zero, 1, 2 * v.out))}};
  });
  return kRoot({squares});
}

/// What norms add up, as functions of x, y and the order. Without `kSubtracts`, y is not read.
template <bool kSubtracts>
struct Terms {
  using Function = Expr (*)(const Expr& gap, const Expr& order);

  static Pointwise term(Function value, Function slope) {
    return {"norm", Rule::First, 3, [=](const Variables& v) {
              const Expr gap = kSubtracts ? v.in[0] - v.in[1] : v.in[0];
              const Expr grad = v.g * slope(gap, v.in[2]);
              return Formula{value(gap, v.in[2]), {grad, -grad}};
            }};
  }

  /// An infinite order gives magnitudes.
  static const Pointwise& of_order(double p) {
    using In = const Expr&;
    static const Pointwise kCount =
        term([](In gap, In) { return gap != 0; }, [](In, In) { return Expr(0); });
    static const Pointwise kMagnitude =
        term([](In gap, In) { return abs(gap); }, [](In gap, In) { return sign(gap); });
    static const Pointwise kSquare =
        term([](In gap, In) { return gap * gap; }, [](In gap, In) { return 2 * gap; });
    static const Pointwise kPower =
        term([](In gap, In order) { return pow(abs(gap), order); },
             [](In gap, In order) {
               return order * sign(gap) * pow(where(gap == 0, 1, abs(gap)), order - 1);
             });
    if (p == 0) return kCount;
    if (p == 1 || std::isinf(p)) return kMagnitude;
    return p == 2 ? kSquare : kPower;
  }
};

/// The norm of `x - y` over `dims`, which are kept. `y` may be undefined. A finite order does not
/// store the differences.
Tensor norm_of_difference(const Tensor& x, const Tensor& y, double p, const Dims& dims,
                          DimSet set) {
  static const Pointwise kRoot("norm", Rule::First, 2, [](const Variables& v) {
    const Expr slope = v.g * v.in[1] * v.out / where(v.out == 0, 1, v.in[0]);
    return Formula{pow(v.in[0], v.in[1]), {slope}};
  });
  const Pointwise& term = y.defined() ? Terms<true>::of_order(p) : Terms<false>::of_order(p);
  const Operand other = y.defined() ? Operand(y) : Operand(0);
  if (std::isinf(p)) {
    const Tensor magnitudes = term({x, other, p});
    if (magnitudes.numel() == 0) return sum(magnitudes, dims, true);
    return p > 0 ? amax(magnitudes, dims, true) : amin(magnitudes, dims, true);
  }
  Tensor total = term.sum({x, other, p}, set);
  if (p == 0 || p == 1) return total;
  return p == 2 ? square_root(total) : kRoot({total, 1 / p});
}

/// With `dims` kept, in the dtype that `dtype` is computed in.
Tensor kept_norm(std::string_view op, const Tensor& x, double p, const Dims& dims, DType dtype) {
  if (x.is_complex()) return kept_norm(op, abs(x.to(dtype)), p, dims, real_dtype(dtype));
  const DimSet set = reduced_dims(op, x, dims);
  PLAIT_CHECK((p >= 0 && !std::isinf(p)) || std::isnan(p) || reduced_count(x.shape(), set) > 0,
              "{}: expected some values for a norm of order {}, but got shape {}", op, p,
              x.shape());
  const DType wide = compute_dtype(dtype);
  // Magnitudes are exact in any dtype.
  if (x.dtype() == wide || std::isinf(p)) return norm_of_difference(x, {}, p, dims, set).to(wide);
  // The first operand decides the dtype, so `x` is widened as it is read.
  return norm_of_difference(zeros({}, {wide, x.device()}), x, p, dims, set);
}

Tensor norm_as(std::string_view op, const Tensor& input, double p, const Dims& dims, bool keepdim,
               std::optional<DType> asked = {}) {
  const DType dtype = norm_dtype(op, input, asked);
  const Tensor norms = kept_norm(op, input, p, dims, dtype).to(real_dtype(dtype));
  return drop_reduced(norms, reduced_dims(op, input, dims), keepdim);
}

/// |a - b|^2 = |a|^2 - 2 a.b + |b|^2, where two more columns let the product add the squares.
Tensor distances_by_product(const Tensor& a, const Tensor& b) {
  const Tensor a_squares = square(a).sum(-1, true);
  const Tensor b_squares = square(b).sum(-1, true);
  return square_root(matmul(cat({a * -2, a_squares, ones_like(a_squares)}, -1),
                            cat({b, ones_like(b_squares), b_squares}, -1).transpose(-1, -2)));
}

}  // namespace

Tensor vector_norm_uncast(const Tensor& input, double p, const Dims& dims, bool keepdim,
                          std::optional<DType> dtype) {
  return norm_as("vector_norm", input, p, dims, keepdim, dtype);
}

Tensor matrix_norm_uncast(const Tensor& input, std::optional<double> order, const Dims& dims,
                          bool keepdim, std::optional<DType> dtype) {
  constexpr std::string_view kOp = "matrix_norm";
  PLAIT_CHECK(input.dim() >= 2 && dims.size() == 2,
              "{}: expected two of at least two dimensions, but got dimensions {} of shape {}", kOp,
              dims, input.shape());
  if (!order) return norm_as(kOp, input, 2, dims, keepdim, dtype);
  if (std::abs(*order) == 2) {
    const double extreme = *order * std::numeric_limits<double>::infinity();
    return linalg::norm_of_singular_values(kOp, input, extreme, dims, keepdim, dtype);
  }
  const bool of_rows = std::isinf(*order);
  PLAIT_CHECK(of_rows || std::abs(*order) == 1,
              "{}: expected order 1, 2 or inf, or one of their negatives, but got {}", kOp, *order);
  const DimSet set(kOp, dims, input.dim());
  const Tensor sums = norm_as(kOp, input, 1, dims[of_rows ? 1 : 0], true, dtype);
  if (*order > 0 && sums.numel() == 0) return sum(sums, dims, keepdim);
  return drop_reduced(*order > 0 ? amax(sums, dims, true) : amin(sums, dims, true), set, keepdim);
}

Tensor dist_uncast(const Tensor& input, const Tensor& other, double p) {
  return norm_as("dist", input - other, p, {}, false);
}

Tensor cdist_uncast(const Tensor& x1, const Tensor& x2, double p, DistanceByProduct by_product) {
  constexpr int64_t kMostPointsWithoutProduct = 25;
  PLAIT_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
              "cdist: expected matrices with equally many columns, but got shapes {} and {}",
              x1.shape(), x2.shape());
  PLAIT_CHECK(x1.is_floating_point() && x1.dtype() == x2.dtype(),
              "cdist: expected one floating-point dtype, but got {} and {}", x1.dtype(),
              x2.dtype());
  PLAIT_CHECK(p >= 0, "cdist: expected a non-negative p, but got {}", p);
  const Tensor a = widened(x1, x1.dtype());
  const Tensor b = widened(x2, x1.dtype());
  const bool many = std::max(a.size(-2), b.size(-2)) > kMostPointsWithoutProduct;
  if (p == 2 && (by_product == DistanceByProduct::Always ||
                 (by_product == DistanceByProduct::Automatic && many))) {
    return distances_by_product(a, b).to(x1.dtype());
  }
  const DimSet last("cdist", -1, std::max(a.dim(), b.dim()) + 1);
  const Tensor distances = norm_of_difference(a.unsqueeze(-2), b.unsqueeze(-3), p, -1, last);
  return drop_reduced(distances.to(x1.dtype()), last, false);
}

Tensor pairwise_distance_uncast(const Tensor& x1, const Tensor& x2, double p, double eps,
                                bool keepdim) {
  static const Pointwise kGap(
      "pairwise_distance", Rule::ToFloat, 3,
      [](const Variables& v) {
        return Formula{v.in[0] - v.in[1] + v.in[2], {v.g, -v.g}};
      },
      kHolomorphic);
  return norm_as(kGap.name(), kGap({x1, x2, eps}), p, -1, keepdim);
}

Tensor normalize_uncast(const Tensor& input, double p, const Dims& dims, double eps) {
  check_differentiable("normalize", input.dtype());
  const Tensor x = widened(input, input.dtype());
  return (x / clamp_min(kept_norm("normalize", x, p, dims, x.dtype()), eps)).to(input.dtype());
}

Tensor cosine_similarity_uncast(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  constexpr std::string_view kOp = "cosine_similarity";
  const DType dtype = result_type(x1, x2);
  // Autocast would round the dot products to a half type.
  const AutocastPause pause;
  PLAIT_CHECK(is_floating_point(dtype), "{}: expected a floating-point dtype, but got {}", kOp,
              dtype);
  PLAIT_CHECK(eps >= 0, "{}: expected a non-negative eps, but got {}", kOp, eps);
  const Dims shape = broadcast_shapes(kOp, x1.shape(), x2.shape());
  const int64_t along = wrap_dim(kOp, dim, shape.rank());
  const auto lengths = [&](const Tensor& x) {
    // Broadcasting changes a vector's length only along `dim`.
    Dims own = Dims::filled(shape.size(), 1);
    std::copy_backward(x.shape().begin(), x.shape().end(), own.end());
    if (!own.empty()) own[along] = shape[along];
    return clamp_min(norm_as(kOp, expand(x, own), 2, along, false), eps);
  };
  const Tensor a = widened(x1, dtype);
  const Tensor b = widened(x2, dtype);
  return (vecdot(a, b, along) / lengths(a) / lengths(b)).to(dtype);
}

Tensor renorm(const Tensor& input, double p, int64_t dim, double maxnorm) {
  constexpr double kEps = 1e-7;
  PLAIT_CHECK(p > 0 && maxnorm >= 0, "renorm: expected p > 0 and maxnorm >= 0, but got {} and {}",
              p, maxnorm);
  PLAIT_CHECK(input.dim() >= 2, "renorm: expected at least 2 dimensions, but got shape {}",
              input.shape());
  check_differentiable("renorm", input.dtype());
  const int64_t kept = wrap_dim("renorm", dim, input.dim());
  Dims others;
  for (int64_t d = 0; d < input.dim(); ++d) {
    if (d != kept) others.push_back(d);
  }
  const Tensor x = widened(input, input.dtype());
  const Tensor norms = kept_norm("renorm", x, p, others, x.dtype());
  return (x * where(norms > maxnorm, maxnorm / (norms + kEps), 1)).to(input.dtype());
}

}  // namespace plait

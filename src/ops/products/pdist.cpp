// The op takes (..., n, k) points in float32 or float64. Only vmap gives it leading dimensions.

#include "ops/attributes/pdist.h"

#include <cmath>
#include <limits>
#include <span>

#include "core/op.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/distance.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// What (..., n, n) matrices hold above their diagonals, with a value for each pair.
Tensor pairs_of(const Tensor& square) {
  const int64_t n = square.size(-1);
  const Tensor ends = triu_indices(n, n, 1, {DType::Int64, square.device()});
  return index_select(flatten(square, -2), -1, select(ends, 0, 0) * n + select(ends, 0, 1));
}

/// The symmetric (..., n, n) matrices with these values for the pairs, and zeros on the diagonal.
Tensor square_of(const Tensor& pairs, int64_t n) {
  const Tensor rows = arange(n, {DType::Int64, pairs.device()});
  const Tensor i = minimum(unsqueeze(rows, 1), rows);
  const Tensor j = maximum(unsqueeze(rows, 1), rows);
  // Places count from 1, after a zero that the diagonal reads.
  const Tensor places = where(i == j, 0, floor_divide(i * (2 * n - 1 - i), 2) + j - i);
  Dims column = pairs.shape();
  column.back() = 1;
  const Tensor padded = cat({zeros(column, pairs.options()), pairs}, -1);
  return unflatten(index_select(padded, -1, flatten(places)), -1, {n, n});
}

/// A function of (a, b, distance, weight, p): the weight times the distance's derivative by `a`.
/// It is zero where the distance is, and `slope` never gets that distance.
Pointwise weighted(Expr (*slope)(const Expr& gap, const Expr& distance, const Expr& p)) {
  return {"pdist", Rule::First, 5, [slope](const Variables& v) {
            const Expr gap = v.in[0] - v.in[1];
            const Expr is_zero = v.in[2] == 0;
            const Expr value =
                v.in[3] * where(is_zero, 0, slope(gap, where(is_zero, 1, v.in[2]), v.in[4]));
            Formula formula{value};
            for (const Expr& operand : std::span(v.in).first(4)) {
              formula.gradients.push_back(differentiate(value, *operand.input_index(), v.g));
            }
            return formula;
          }};
}

const Pointwise& weighted_slope(double p) {
  using In = const Expr&;
  static const Pointwise kCount = weighted([](In, In, In) { return Expr(0); });
  static const Pointwise kSum = weighted([](In gap, In, In) { return sign(gap); });
  static const Pointwise kEuclid = weighted([](In gap, In distance, In) { return gap / distance; });
  // As in PyTorch, each of several largest gaps gets the whole gradient.
  static const Pointwise kLargest =
      weighted([](In gap, In distance, In) { return sign(gap) * (abs(gap) == distance); });
  static const Pointwise kPower = weighted([](In gap, In distance, In order) {
    return sign(gap) * pow(where(gap == 0, 1, abs(gap) / distance), order - 1);
  });
  if (p == 0) return kCount;
  if (p == 1) return kSum;
  if (p == 2) return kEuclid;
  return std::isinf(p) ? kLargest : kPower;
}

/// Sums a function of the (..., n, n, k) gaps over `dim`, without storing them.
Tensor sum_of_slopes(const Tensor& x, const Tensor& distances, const Tensor& weights, double p,
                     int64_t dim) {
  const Tensor square = unsqueeze(square_of(distances, x.size(-2)), -1);
  const Tensor sums = weighted_slope(p).sum(
      {unsqueeze(x, -2), unsqueeze(x, -3), square, weights, p}, DimSet("pdist", dim, x.dim() + 1));
  return squeeze(sums, dim);
}

class Pdist final : public StructuredOp<Pdist, PdistAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    const int64_t n = inputs[0].size(-2);
    shape.back() = n;
    check_shape("pdist", shape);  // so that n * n cannot overflow
    shape.pop_back();
    shape.back() = n * (n - 1) / 2;
    return {ResultSpec::contiguous(shape, inputs[0].dtype())};
  }

  TensorList decompose(TensorSpan inputs) const override {
    // cdist would count a NaN as one more difference.
    static const Pointwise kDiffers("pdist", Rule::First, 2, [](const Variables& v) {
      const Expr gap = v.in[0] - v.in[1];
      return Formula{where(isnan(gap), gap, gap != 0), {Expr(0), Expr(0)}};
    });
    const Tensor& x = inputs[0];
    if (attributes.p != 0) return {pairs_of(cdist(x, x, attributes.p, DistanceByProduct::Never))};
    const DimSet last("pdist", -1, x.dim() + 1);
    return {pairs_of(squeeze(kDiffers.sum({unsqueeze(x, -2), unsqueeze(x, -3)}, last), -1))};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    request.save_output(0);
  }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor x = context.input(0);
    const Tensor weights = unsqueeze(square_of(context.grad(), x.size(-2)), -1);
    return {sum_of_slopes(x, context.output(), weights, attributes.p, -2)};
  }

  // Without these two, the transforms would differentiate cdist, which treats ties otherwise.
  TensorList jvp(const Tangents& tangents) const override {
    const Tensor by_first = sum_of_slopes(tangents.input(0), tangents.output(),
                                          unsqueeze(tangents.of(0), -2), attributes.p, -1);
    return {pairs_of(by_first + transpose(by_first, -1, -2))};
  }
  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }
};

const KernelRule kRule(+[](const PdistAttributes& pdist, const Operands& given) {
  given.expect(!is_half(given.floats(0, 2).dtype()), "float32 or float64 points");
  given.expect(pdist.p >= 0, "a non-negative p");
  return Pdist(pdist);
});

}  // namespace

Tensor pdist_uncast(const Tensor& input, double p) {
  PLAIT_CHECK(input.dim() == 2, "pdist: expected a matrix, but got shape {}", input.shape());
  check_floating("pdist", input.dtype());
  PLAIT_CHECK(p >= 0, "pdist: expected a non-negative p, but got {}", p);
  // As in PyTorch, an order that float32 cannot hold is infinite there.
  if (input.dtype() != DType::Float64 && p > std::numeric_limits<float>::max()) {
    p = std::numeric_limits<double>::infinity();
  }
  // The gradient needs distances that have not been rounded to a half type.
  return apply_one(Pdist({p}), {widened(input)}).to(input.dtype());
}

}  // namespace plait

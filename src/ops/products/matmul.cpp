#include "plait/ops/matmul.h"

#include <algorithm>
#include <string_view>

#include <array>
#include "core/check.h"
#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/matmul.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/pointwise.h"
#include "ops/reduction/reduced_dims.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// A batch of matrices, or their transposes. A flag costs less than a view and its gradient.
struct Factor {
  Tensor tensor;
  bool transposed = false;

  Factor flipped() const { return {tensor, !transposed}; }
  Tensor matrices() const { return transposed ? tensor.transpose(-1, -2) : tensor; }
};

Tensor multiply(const Factor& a, const Factor& b, const Tensor& bias = {});

Dims batch_shape(const Tensor& matrices) {
  const Dims& shape = matrices.shape();
  return {shape.begin(), shape.end() - std::min<int64_t>(shape.rank(), 2)};
}

/// The matrices of the batch, each beneath the last.
Tensor stacked_rows(const Factor& factor) { return factor.matrices().flatten(0, -2); }

/// The gradient `a b` of an input with this shape. If that is one matrix, the sum over the batch
/// joins the product's own sum, and no gradient for each sample is ever stored.
Tensor factor_gradient(const Factor& a, const Factor& b, const Dims& shape) {
  if (shape.rank() > 2 || a.tensor.dim() == 2) return multiply(a, b);
  return multiply({stacked_rows(a.flipped()), true}, {stacked_rows(b)});
}

/// As one real product. A row of `a` is twice as many real numbers, and each element x + iy of `b`
/// becomes the block ((x, y), (-y, x)). That doubles a factor, so the smaller one is put last.
Tensor complex_product(const Tensor& a, const Tensor& b) {
  static const FusedUpdate spread(
      "matmul", std::array{Expr::input(0), Expr::input(1), -Expr::input(1), Expr::input(0)});
  if (b.numel() > a.numel()) {
    return complex_product(b.transpose(-1, -2), a.transpose(-1, -2)).transpose(-1, -2);
  }
  Dims shape = batch_shape(b);
  for (const int64_t size : {b.size(-2), int64_t{2}, b.size(-1), int64_t{2}}) shape.push_back(size);
  const Tensor blocks = empty(shape, {real_dtype(b.dtype()), b.device()});
  const auto entry = [&](int64_t i, int64_t j) { return blocks.select(-3, i).select(-1, j); };
  const Tensor x = stored_part(b, 0);
  const Tensor y = stored_part(b, 1);
  spread(std::array<Operand, 2>{x, y},
         std::array{entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1)});
  const Tensor rows = stored(a.stride(-1) == 1 ? a : a.contiguous()).flatten(-2);
  const Tensor product = multiply({rows}, {blocks.flatten(-2).flatten(-3, -2)});
  return from_stored(unflatten(product, -1, {b.size(-1), 2}), a.dtype());
}

/// Its callers check the inputs, so that messages give the shapes that the user passed.
class Matmul final : public StructuredOp<Matmul, MatmulAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& a = inputs[0];
    const Tensor& b = inputs[1];
    Dims shape = broadcast_shapes(name(), batch_shape(a), batch_shape(b));
    shape.push_back(a.size(attributes.transpose_a ? -1 : -2));
    shape.push_back(b.size(attributes.transpose_b ? -2 : -1));
    check_shape(name(), shape);
    return {ResultSpec::contiguous(shape, a.dtype())};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const DType dtype = inputs[0].dtype();
    const Tensor a = left(inputs[0]).matrices().to(compute_dtype(dtype));
    const Tensor b = right(inputs[1]).matrices().to(compute_dtype(dtype));
    const Tensor product = sum(a.unsqueeze(-1) * b.unsqueeze(-3), -2);
    return {
        (inputs[2].defined() ? product + inputs[2].to(a.dtype()) : product).to(dtype).contiguous()};
  }

  TensorList lower(const OpCall& call) const override {
    const TensorSpan inputs = call.inputs;
    if (!inputs[0].is_complex()) return {};
    const Tensor product = complex_product(left(inputs[0]).matrices(), right(inputs[1]).matrices());
    return {inputs[2].defined() ? product + inputs[2] : product};
  }

  Gradient gradient() const override { return Gradient::Defined; }

  void save(SaveRequest& request) const override {
    if (request.needs(0)) request.save_input(1);
    if (request.needs(1)) request.save_input(0);
  }

  TensorList backward(const BackwardContext& context) const override {
    const Factor grad{context.grad()};
    TensorList grads(3, Tensor());
    if (context.needs(0)) {
      const Factor b = right(conj(context.input(1)));
      const Dims& shape = context.input_shape(0);
      grads[0] = attributes.transpose_a ? factor_gradient(b, grad.flipped(), shape)
                                        : factor_gradient(grad, b.flipped(), shape);
    }
    if (context.needs(1)) {
      const Factor a = left(conj(context.input(0)));
      const Dims& shape = context.input_shape(1);
      grads[1] = attributes.transpose_b ? factor_gradient(grad.flipped(), a, shape)
                                        : factor_gradient(a.flipped(), grad, shape);
    }
    if (context.needs(2)) grads[2] = grad.tensor;
    return grads;
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.bilinear(*this); }

  TensorList vmap(const Batch& batch) const override {
    const int64_t rank = batch.results[0].layout.shape.rank();
    const Factor a = left(batch.aligned(0, rank));
    const Factor b = right(batch.aligned(1, rank));
    // A kernel joins the rows of a batch that shares its right factor, so columns become rows.
    const bool is_column = !batch.is_batched[0] && batch.results[0].layout.shape.back() == 1;
    const bool is_outer = a.tensor.size(a.transposed ? -2 : -1) == 1;
    if (!is_column && !is_outer && !batch.is_batched[2]) {
      return {multiply(a, b, batch.inputs[2])};
    }
    const Tensor product = is_outer    ? a.matrices() * b.matrices()
                           : is_column ? multiply(b.flipped(), a.flipped()).transpose(-1, -2)
                                       : multiply(a, b);
    return {batch.inputs[2].defined() ? product + batch.aligned(2, rank) : product};
  }

 private:
  Factor left(const Tensor& a) const { return {a, attributes.transpose_a}; }
  Factor right(const Tensor& b) const { return {b, attributes.transpose_b}; }
};

Tensor multiply(const Factor& a, const Factor& b, const Tensor& bias) {
  return apply_one(Matmul({.transpose_a = a.transposed, .transpose_b = b.transposed}),
                   {a.tensor, b.tensor, bias});
}

/// Gradients are row-major. Undoing a transposed view, as in `x @ w.t()`, gives `w` a gradient in
/// its own layout, which it can keep without a copy.
Factor as_stored(const Factor& factor) {
  const Tensor& tensor = factor.tensor;
  if (!tensor.requires_grad() || tensor.stride(-2) != 1 || tensor.stride(-1) <= 1) return factor;
  return {tensor.transpose(-1, -2), !factor.transposed};
}

void check_ranks(std::string_view op, const Tensor& a, int64_t rank_a, const Tensor& b,
                 int64_t rank_b) {
  PLAIT_CHECK(a.dim() == rank_a && b.dim() == rank_b,
              "{}: expected a {}-D and a {}-D tensor, but got shapes {} and {}", op, rank_a, rank_b,
              a.shape(), b.shape());
}

void check_batches(std::string_view op, const Tensor& a, const Tensor& b) {
  check_ranks(op, a, 3, b, 3);
  PLAIT_CHECK(a.size(0) == b.size(0), "{}: expected equal batch sizes, but got shapes {} and {}",
              op, a.shape(), b.shape());
}

/// Whether `bias` has one value for each of the product's columns, so that the kernel can add it.
bool is_row(const Tensor& bias, int64_t columns) {
  return bias.dim() == 1 && bias.size(0) == columns;
}

/// `matmul` under the name `op`. `row` is undefined, or satisfies `is_row`.
Tensor checked_product(std::string_view op, const Tensor& a, const Factor& b,
                       const Tensor& row = {}) {
  const Dims& shape_b = b.tensor.shape();
  PLAIT_CHECK(a.dim() > 0 && !shape_b.empty(),
              "{}: expected tensors with at least one dimension, but got shapes {} and {}", op,
              a.shape(), shape_b);
  const bool a_is_vector = a.dim() == 1;
  const bool b_is_vector = shape_b.rank() == 1;
  const int64_t rows_b = b.tensor.size(b_is_vector || b.transposed ? -1 : -2);
  PLAIT_CHECK(a.size(-1) == rows_b,
              "{}: expected equal inner sizes, but got {} and {}: shapes {} and {} cannot be "
              "multiplied",
              op, a.size(-1), rows_b, a.shape(), shape_b);
  check_same_dtype(op, a, b.tensor);
  PLAIT_CHECK_AS(NotImplementedError, a.dtype() != DType::Bool,
                 "{}: expected tensors of numbers, but got bool", op);

  Tensor result = multiply(a_is_vector ? Factor{a.unsqueeze(0)} : as_stored({a}),
                           b_is_vector ? Factor{b.tensor.unsqueeze(1)} : as_stored(b), row);
  if (a_is_vector) result = result.squeeze(-2);
  return b_is_vector ? result.squeeze(-1) : result;
}

void check_addend(std::string_view op, const Tensor& addend, const Tensor& product) {
  PLAIT_CHECK(broadcasts_to(addend.shape(), product.shape()),
              "{}: expected a term that broadcasts to the product's shape {}, but got shape {}", op,
              product.shape(), addend.shape());
}

Tensor add_scaled_product(std::string_view op, const Tensor& input, const Tensor& a,
                          const Tensor& b, Scalar beta, Scalar alpha) {
  check_same_dtype(op, input, a);
  if (!is_differentiable(a.dtype())) {
    PLAIT_CHECK(beta.fits(a.dtype()) && alpha.fits(a.dtype()),
                "{}: expected beta and alpha that {} can hold, but got {} and {}", op, a.dtype(),
                beta, alpha);
    beta = beta.as<int64_t>();
    alpha = alpha.as<int64_t>();
  }
  const auto is = [](Scalar number, double value) { return number.as<double>() == value; };
  if (is(beta, 1) && is(alpha, 1) && is_row(input, b.size(-1))) {
    return checked_product(op, a, {b}, input);
  }

  Tensor product = checked_product(op, a, {b});
  check_addend(op, input, product);
  if (!is(alpha, 1)) product = product * alpha;
  if (!is(beta, 0)) return add(product, input, beta);
  if (!input.requires_grad()) return product;
  // Gives `input` its gradient of zeros without letting its NaNs through.
  return product + masked_fill(input, full({}, true, {.device = input.device()}), 0);
}

const KernelRule kRule(+[](const MatmulAttributes& product, const Operands& given) {
  const Tensor& a = given.any(0, 2);
  const Tensor& b = given.any(1, 2);
  given.expect(a.dtype() == b.dtype() && a.dtype() != DType::Bool &&
                   a.size(product.transpose_a ? -2 : -1) == b.size(product.transpose_b ? -1 : -2),
               "matrices of numbers with one dtype and one inner size");
  given.shaped_if_given(2, b.size(product.transpose_b ? -2 : -1), a.dtype());
  return Matmul(product);
});

}  // namespace

Tensor matmul_uncast(const Tensor& input, const Tensor& other) {
  return checked_product("matmul", input, {other});
}

Tensor mm_uncast(const Tensor& input, const Tensor& mat2) {
  check_ranks("mm", input, 2, mat2, 2);
  return checked_product("mm", input, {mat2});
}

Tensor bmm_uncast(const Tensor& input, const Tensor& mat2) {
  check_batches("bmm", input, mat2);
  return checked_product("bmm", input, {mat2});
}

Tensor mv(const Tensor& input, const Tensor& vec) {
  check_ranks("mv", input, 2, vec, 1);
  return checked_product("mv", input, {vec});
}

Tensor dot_uncast(const Tensor& input, const Tensor& other) {
  check_ranks("dot", input, 1, other, 1);
  // A matrix product would make wide copies of narrow vectors.
  const bool is_narrow = itemsize(input.dtype()) <= 2 && input.dtype() != DType::Bool;
  if (is_narrow && input.dtype() == other.dtype() && input.shape() == other.shape()) {
    static const Pointwise kProduct("dot", Rule::First, 2, [](const Variables& v) {
      return Formula{v.in[0] * v.in[1], {v.g * v.in[1], v.g * v.in[0]}};
    });
    return drop_reduced(kProduct.sum({input, other}, DimSet::all()), DimSet::all(), false);
  }
  return checked_product("dot", input, {other});
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  check_ranks("outer", input, 1, vec2, 1);
  return input.unsqueeze(1) * vec2;
}

Tensor addmm_uncast(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta,
                    Scalar alpha) {
  check_ranks("addmm", mat1, 2, mat2, 2);
  return add_scaled_product("addmm", input, mat1, mat2, beta, alpha);
}

Tensor baddbmm_uncast(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta,
                      Scalar alpha) {
  check_batches("baddbmm", batch1, batch2);
  return add_scaled_product("baddbmm", input, batch1, batch2, beta, alpha);
}

Tensor linear_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  PLAIT_CHECK(weight.dim() == 1 || weight.dim() == 2,
              "linear: expected a 1-D or 2-D weight, but got shape {}", weight.shape());
  if (bias.defined()) check_same_dtype("linear", input, bias);
  if (!bias.defined() || (weight.dim() == 2 && is_row(bias, weight.size(0)))) {
    return checked_product("linear", input, {weight, true}, bias);
  }
  const Tensor product = checked_product("linear", input, {weight, true});
  // One output feature still has a bias of shape (1).
  const Tensor addend = bias.numel() == 1 ? bias.squeeze() : bias;
  check_addend("linear", addend, product);
  return product + addend;
}

}  // namespace plait

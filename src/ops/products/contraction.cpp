#include "plait/ops/contraction.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "core/autocast_state.h"
#include "core/host.h"
#include "ops/dtypes.h"
#include "ops/pointwise/pointwise.h"
#include "ops/products/labelled.h"
#include "ops/reduction/reduced_dims.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/linalg.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Dims counting(int64_t first, int64_t count) {
  Dims numbers = Dims::filled(count, 0);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void check_addend(std::string_view op, const Tensor& input, const Dims& shape) {
  PLAIT_CHECK(broadcasts_to(input.shape(), shape),
              "{}: expected a term that broadcasts to the product's shape {}, but got shape {}", op,
              shape, input.shape());
}

Tensor sum_over_pairs(std::string_view op, const Tensor& a, const Tensor& b, const Dims& dims_a,
                      const Dims& dims_b) {
  check_same_dtype(op, a, b);
  PLAIT_CHECK(dims_a.size() == dims_b.size() && dims_a.rank() <= std::min(a.dim(), b.dim()),
              "{}: expected equally many dimensions of shapes {} and {}, but got {} and {}", op,
              a.shape(), b.shape(), dims_a, dims_b);
  const DimSet summed_a(op, dims_a, a.dim());
  const DimSet summed_b(op, dims_b, b.dim());
  Dims labels_b = counting(a.dim(), b.dim());
  for (size_t i = 0; i < dims_a.size(); ++i) {
    labels_b[wrap_dim(op, dims_b[i], b.dim())] = wrap_dim(op, dims_a[i], a.dim());
  }
  Dims result;
  for (int64_t d = 0; d < a.dim() + b.dim(); ++d) {
    if (!(d < a.dim() ? summed_a.contains(d) : summed_b.contains(d - a.dim()))) result.push_back(d);
  }
  // As in PyTorch, a single number comes from a dot product, which autocast leaves alone.
  std::optional<AutocastPause> pause;
  const auto is_single = [&](int64_t d) {
    return (d < a.dim() ? a.size(d) : b.size(d - a.dim())) == 1;
  };
  if (std::all_of(result.begin(), result.end(), is_single)) pause.emplace();
  return contract(op, {{a, counting(0, a.dim())}, {b, labels_b}}, result);
}

/// Finds where each run of a chain of matrices is best split, by the count of multiplications.
class Chain {
 public:
  explicit Chain(const std::vector<Tensor>& matrices)
      : matrices_(matrices), plans_(matrices.size() * matrices.size()) {
    for (size_t last = 1; last < matrices.size(); ++last) {
      host().check_interrupt();
      for (size_t first = last; first-- > 0;) choose_split(first, last);
    }
  }

  Tensor product(size_t first, size_t last) {
    if (first == last) return matrices_[first];
    const size_t split = plan(first, last).split;
    return mm(product(first, split), product(split + 1, last));
  }

 private:
  struct Plan {
    double cost = 0;
    /// The last matrix of the left factor.
    size_t split = 0;
  };

  Plan& plan(size_t first, size_t last) { return plans_[first * matrices_.size() + last]; }
  double size(size_t matrix, int64_t dim) const {
    return static_cast<double>(matrices_[matrix].size(dim));
  }

  void choose_split(size_t first, size_t last) {
    Plan best = {std::numeric_limits<double>::infinity(), first};
    for (size_t split = first; split < last; ++split) {
      const double cost = plan(first, split).cost + plan(split + 1, last).cost +
                          size(first, 0) * size(split, 1) * size(last, 1);
      if (cost < best.cost) best = {cost, split};
    }
    plan(first, last) = best;
  }

  const std::vector<Tensor>& matrices_;
  std::vector<Plan> plans_;
};

}  // namespace

Tensor tensordot_uncast(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  return sum_over_pairs("tensordot", a, b, dims_a, dims_b);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  PLAIT_CHECK(count >= 0 && count <= std::min(a.dim(), b.dim()),
              "tensordot: expected a count of dimensions that shapes {} and {} have, but got {}",
              a.shape(), b.shape(), count);
  return tensordot(a, b, counting(-count, count), counting(0, count));
}

Tensor inner(const Tensor& input, const Tensor& other) {
  if (input.dim() == 0 || other.dim() == 0) return input * other;
  PLAIT_CHECK(input.size(-1) == other.size(-1),
              "inner: expected equal last dimensions, but got shapes {} and {}", input.shape(),
              other.shape());
  return sum_over_pairs("inner", input, other, -1, -1);
}

Tensor vecdot_uncast(const Tensor& x, const Tensor& y, int64_t dim) {
  static const Pointwise kProduct("vecdot", Rule::Floating, 2, [](const Variables& v) {
    return Formula{v.in[0] * v.in[1], {v.g * v.in[1], v.g * v.in[0]}};
  });
  check_same_dtype("vecdot", x, y);
  const DimSet dims("vecdot", dim, std::max(x.dim(), y.dim()));
  if (x.is_complex()) return sum(conj(x) * y, dim);
  return drop_reduced(kProduct.sum({x, y}, dims), dims, false);
}

Tensor cross_uncast(const Tensor& input, const Tensor& other, std::optional<int64_t> dim) {
  static const Pointwise kMinor(
      "cross", Rule::Numeric, 4,
      [](const Variables& v) {
        const auto& x = v.in;
        return Formula{x[0] * x[1] - x[2] * x[3],
                       {v.g * x[1], v.g * x[0], -v.g * x[3], -v.g * x[2]}};
      },
      kHolomorphic);
  check_same_dtype("cross", input, other);
  const Dims& shape = input.shape();
  const int64_t along = dim ? wrap_dim("cross", *dim, input.dim())
                            : std::find(shape.begin(), shape.end(), 3) - shape.begin();
  PLAIT_CHECK(input.dim() == other.dim() && along < input.dim() && input.size(along) == 3 &&
                  other.size(along) == 3,
              "cross: expected equal ranks and vectors of length 3, but got shapes {} and {}",
              shape, other.shape());
  const std::vector<Tensor> a = unbind(input, along);
  const std::vector<Tensor> b = unbind(other, along);
  const auto minor_of = [&](size_t i, size_t j) { return kMinor({a[i], b[j], a[j], b[i]}); };
  return stack({minor_of(1, 2), minor_of(2, 0), minor_of(0, 1)}, along);
}

Tensor multi_dot(const std::vector<Tensor>& tensors) {
  PLAIT_CHECK(tensors.size() >= 2, "multi_dot: expected at least 2 tensors, but got {}",
              tensors.size());
  std::vector<Tensor> matrices = tensors;
  const bool starts_with_row = tensors.front().dim() == 1;
  const bool ends_with_column = tensors.back().dim() == 1;
  if (starts_with_row) matrices.front() = tensors.front().unsqueeze(0);
  if (ends_with_column) matrices.back() = tensors.back().unsqueeze(1);
  for (size_t i = 0; i < matrices.size(); ++i) {
    PLAIT_CHECK(matrices[i].dim() == 2, "multi_dot: expected tensor {} to be 2-D, but got shape {}",
                i, tensors[i].shape());
    if (i == 0) continue;
    check_same_dtype("multi_dot", tensors[0], tensors[i]);
    PLAIT_CHECK(matrices[i - 1].size(1) == matrices[i].size(0),
                "multi_dot: expected equal inner sizes, but got shapes {} and {}",
                tensors[i - 1].shape(), tensors[i].shape());
  }
  Tensor product = Chain(matrices).product(0, matrices.size() - 1);
  if (ends_with_column) product = product.squeeze(1);
  return starts_with_row ? product.squeeze(0) : product;
}

Tensor matrix_power(const Tensor& input, int64_t n) {
  PLAIT_CHECK(input.dim() >= 2 && input.size(-1) == input.size(-2),
              "matrix_power: expected square matrices, but got shape {}", input.shape());
  if (n < 0) {
    // The most negative power has no positive twin.
    const Tensor inverse = inv(input);
    return n == -1 ? inverse : matmul(matrix_power(inverse, -(n + 1)), inverse);
  }
  if (n == 0) return input.clone().copy_(eye(input.size(-1), {}, input.options()));
  if (n == 1) return input.clone();
  const Tensor root = n / 2 == 1 ? input : matrix_power(input, n / 2);
  return n % 2 == 0 ? matmul(root, root) : matmul(matmul(root, root), input);
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, Scalar beta, Scalar alpha) {
  PLAIT_CHECK(mat.dim() == 2 && vec.dim() == 1 && mat.size(1) == vec.size(0),
              "addmv: expected shapes (m, k) and (k), but got {} and {}", mat.shape(), vec.shape());
  check_addend("addmv", input, mat.size(0));
  return addmm(input.unsqueeze(-1), mat, vec.unsqueeze(1), beta, alpha).squeeze(1);
}

Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, Scalar beta,
            Scalar alpha) {
  static const Pointwise kUpdate(
      "addr", Rule::Promote, 5,
      [](const Variables& v) {
        const auto& x = v.in;
        return Formula{fma(x[4] * x[1], x[2], x[3] * x[0]),
                       {v.g * x[3], v.g * x[4] * x[2], v.g * x[4] * x[1]}};
      },
      kHolomorphic);
  PLAIT_CHECK(vec1.dim() == 1 && vec2.dim() == 1,
              "addr: expected two vectors, but got shapes {} and {}", vec1.shape(), vec2.shape());
  check_addend("addr", input, {vec1.size(0), vec2.size(0)});
  const bool floating = is_differentiable(input.dtype()) || is_differentiable(vec1.dtype()) ||
                        is_differentiable(vec2.dtype());
  PLAIT_CHECK(floating || (!beta.is_floating_point() && !alpha.is_floating_point()),
              "addr: expected integer factors for integer tensors, but got {} and {}", beta, alpha);
  if (input.dtype() == DType::Bool && result_type(vec1, vec2) == DType::Bool) {
    beta = beta.as<bool>();
    alpha = alpha.as<bool>();
  }
  // Masking keeps NaN out, and still gives `input` its gradient of zeros.
  const Tensor addend = beta.as<double>() == 0
                            ? masked_fill(input, full({}, true, {.device = input.device()}), 0)
                            : input;
  return kUpdate({addend, vec1.unsqueeze(1), vec2, beta, alpha});
}

Tensor addbmm_uncast(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta,
                     Scalar alpha) {
  PLAIT_CHECK(batch1.dim() == 3 && batch2.dim() == 3 && batch1.size(0) == batch2.size(0) &&
                  batch1.size(2) == batch2.size(1),
              "addbmm: expected shapes (b, m, k) and (b, k, n), but got {} and {}", batch1.shape(),
              batch2.shape());
  check_addend("addbmm", input, {batch1.size(1), batch2.size(2)});
  return addmm(input, flatten(batch1.transpose(0, 1), 1), flatten(batch2, 0, 1), beta, alpha);
}

Tensor bilinear_uncast(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                       const Tensor& bias) {
  const Dims& shape = input1.shape();
  PLAIT_CHECK(weight.dim() == 3 && input1.dim() > 0 && input1.dim() == input2.dim() &&
                  std::equal(shape.begin(), shape.end() - 1, input2.shape().begin()) &&
                  input1.size(-1) == weight.size(1) && input2.size(-1) == weight.size(2),
              "bilinear: expected shapes (..., i), (..., j) and (o, i, j), but got {}, {} and {}",
              shape, input2.shape(), weight.shape());
  check_same_dtype("bilinear", input1, input2);
  check_same_dtype("bilinear", input1, weight);
  // It is on none of autocast's lists, though the products inside it are.
  const AutocastPause pause;
  const Tensor product = einsum("...i,oij,...j->...o", {input1, weight, input2});
  if (!bias.defined()) return product;
  check_same_dtype("bilinear", input1, bias);
  PLAIT_CHECK(bias.shape() == Dims(weight.size(0)),
              "bilinear: expected a bias of shape [{}], but got {}", weight.size(0), bias.shape());
  return product + bias;
}

}  // namespace plait

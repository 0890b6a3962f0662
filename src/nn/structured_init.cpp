// Initial values with a structure, rather than independent draws.

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/host.h"
#include "plait/grad_mode.h"
#include "plait/nn/init.h"
#include "plait/ops/creation.h"
#include "plait/ops/distance.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/sort.h"

namespace plait::nn::init {
namespace {

/// Gram-Schmidt by halves, so that nearly all of the work is in large matrix products.
void orthonormalize(const Tensor& rows) {
  const int64_t count = rows.size(0);
  if (count == 1) {
    rows /= vector_norm(rows);
    return;
  }
  host().check_interrupt();
  const Tensor done = rows.narrow(0, 0, count / 2);
  const Tensor rest = rows.narrow(0, count / 2, count - count / 2);
  orthonormalize(done);
  // The second round removes what rounding left.
  for (int round = 0; round < 2; ++round) rest -= mm(mm(rest, done.t()), done);
  orthonormalize(rest);
}

void check_floating(std::string_view op, const Tensor& tensor) {
  PLAIT_CHECK(tensor.is_floating_point(), "{}: expected a floating-point tensor, but got {}", op,
              tensor.dtype());
}

}  // namespace

const Tensor& orthogonal_(const Tensor& tensor, double gain, const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, tensor.dim() >= 2,
                 "orthogonal_: expected at least 2 dimensions, but got shape {}", tensor.shape());
  check_floating("orthogonal_", tensor);
  if (tensor.numel() == 0 || tensor.device().is_meta()) return tensor;
  const NoGrad no_grad;
  const int64_t rows = tensor.size(0);
  const int64_t columns = tensor.numel() / rows;
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)},
                             {.dtype = DType::Float64, .device = tensor.device()}, generator);
  orthonormalize(basis);
  return tensor.copy_(((rows <= columns ? basis : basis.t()) * gain).reshape(tensor.shape()));
}

const Tensor& dirac_(const Tensor& tensor, int64_t groups) {
  PLAIT_CHECK_AS(ValueError, tensor.dim() >= 3 && tensor.dim() <= 5,
                 "dirac_: expected 3 to 5 dimensions, but got shape {}", tensor.shape());
  PLAIT_CHECK_AS(ValueError, groups > 0 && tensor.size(0) % groups == 0,
                 "dirac_: expected groups that divide {} channels, but got {}", tensor.size(0),
                 groups);
  if (tensor.numel() == 0) return tensor;
  const NoGrad no_grad;
  Tensor centre = tensor.zero_();
  while (centre.dim() > 2) centre = centre.select(-1, centre.size(-1) / 2);
  const int64_t width = tensor.size(0) / groups;
  centre.view({groups, width, tensor.size(1)}).copy_(eye(width, tensor.size(1), tensor.options()));
  return tensor;
}

const Tensor& sparse_(const Tensor& tensor, double sparsity, double std,
                      const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, tensor.dim() == 2, "sparse_: expected a matrix, but got shape {}",
                 tensor.shape());
  PLAIT_CHECK_AS(ValueError, sparsity >= 0 && sparsity <= 1,
                 "sparse_: expected a sparsity in [0, 1], but got {}", sparsity);
  check_floating("sparse_", tensor);
  const NoGrad no_grad;
  const auto zeros =
      static_cast<int64_t>(std::ceil(sparsity * static_cast<double>(tensor.size(0))));
  const Tensor lots =
      rand(tensor.shape(), {.dtype = DType::Float32, .device = tensor.device()}, generator);
  return masked_fill_(init::normal_(tensor, 0, std, generator), argsort(lots, 0) < zeros, 0);
}

}  // namespace plait::nn::init

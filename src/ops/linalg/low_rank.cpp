// Truncated singular value decompositions, by Halko, Martinsson and Tropp's random projections.

#include <algorithm>

#include "ops/linalg/matrices.h"
#include "plait/ops/random.h"

namespace plait {

using namespace linalg;

namespace {

SvdWithV truncated_svd(std::string_view op, const Tensor& a, std::optional<int64_t> q,
                       int64_t iterations) {
  constexpr int64_t kUsualRank = 6;
  const int64_t rank = q.value_or(kUsualRank);
  PLAIT_CHECK_AS(ValueError, rank >= 0 && iterations >= 0,
                 "{}: expected q and niter of at least 0, but got {} and {}", op, rank, iterations);
  // Each iteration needs a factorization, and a few dozen reach the limit of float64.
  constexpr int64_t kMostIterations = 10'000;
  PLAIT_CHECK_AS(ValueError, iterations <= kMostIterations,
                 "{}: expected a niter of at most {}, but got {}", op, kMostIterations, iterations);
  const int64_t columns = std::min({rank, a.size(-2), a.size(-1)});
  Tensor basis = qr(times(a, randn({a.size(-1), columns}, a.options()))).q;
  for (int64_t i = 0; i < iterations; ++i) {
    basis = qr(times(a, qr(times(mh(a), basis)).q)).q;
  }
  const auto [u, s, vh] = svd(times(mh(basis), a), false);
  return {times(basis, u), s, mh(vh)};
}

}  // namespace

SvdWithV svd_lowrank(const Tensor& input, std::optional<int64_t> q, int64_t niter,
                     const Tensor& mean) {
  const Tensor a = checked_matrices("svd_lowrank", input);
  return truncated_svd("svd_lowrank", mean.defined() ? a - expand(mean, a.shape()) : a, q, niter);
}

SvdWithV pca_lowrank(const Tensor& input, std::optional<int64_t> q, bool center, int64_t niter) {
  const Tensor a = checked_matrices("pca_lowrank", input);
  PLAIT_CHECK_AS(ValueError, !q || *q <= std::min(a.size(-2), a.size(-1)),
                 "pca_lowrank: expected a q of at most either size of {}, but got {}", a.shape(),
                 *q);
  return truncated_svd("pca_lowrank", center ? a - mean(a, -2, true) : a, q, niter);
}

}  // namespace plait

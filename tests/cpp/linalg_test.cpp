#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

Tensor definite() { return tensor({4.0, 2.0, 2.0, 5.0}).view({2, 2}); }

TEST(Factorizations, CholeskySolves) {
  const Tensor factor = cholesky(definite());
  EXPECT_EQ(factor.to_vector<double>(), (std::vector<double>{2, 0, 1, 2}));
  const Tensor x = cholesky_solve(tensor({8.0, 12.0}).view({2, 1}), factor);
  EXPECT_EQ(x.to_vector<double>(), (std::vector<double>{1, 2}));
}

TEST(Factorizations, SvdRebuildsItsInput) {
  const auto [u, s, vh] = svd(definite());
  EXPECT_LT(dist(matmul(u * s, vh), definite()).item<double>(), 1e-13);
}

TEST(Factorizations, DeterminantHasItsCofactorsAsGradient) {
  const Tensor a = definite().requires_grad_();
  det(a).backward();
  EXPECT_LT(dist(a.grad(), tensor({5.0, -2.0, -2.0, 4.0}).view({2, 2})).item<double>(), 1e-13);
}

TEST(Factorizations, SingularMatricesThrowOrReport) {
  EXPECT_THROW(inv(ones({2, 2})), LinAlgError);
  EXPECT_EQ(inv_ex(ones({2, 2})).info.item<int>(), 2);
}

}  // namespace
}  // namespace plait

#include <gtest/gtest.h>

#include <complex>
#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

using Number = std::complex<float>;
using Numbers = std::vector<Number>;

TEST(Complex, TakesAndGivesStandardNumbers) {
  const Tensor z = tensor({Number(1, 2), Number(0, -1)});
  EXPECT_EQ(z.dtype(), DType::Complex64);
  EXPECT_EQ((z * Number(0, 1) + 1).to_vector<Number>(), (Numbers{{-1, 1}, {2, 0}}));
  EXPECT_EQ(vdot(z, z).item<Number>(), Number(6, 0));
  EXPECT_EQ(full({1}, Number(3, 4)).abs().item<float>(), 5);
  EXPECT_THROW(z[0].item(), Error);
}

TEST(Complex, HasGradients) {
  const Tensor z = tensor({Number(1, 2)}, {.requires_grad = true});
  real(z * conj(z)).sum().backward();
  EXPECT_EQ(z.grad().item<Number>(), Number(2, 4));
}

}  // namespace
}  // namespace plait

#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

TEST(Fourier, TransformsAndInverts) {
  const Tensor x = tensor({1.F, 2.F, 3.F, 4.F});
  const Tensor spectrum = rfft(x);
  EXPECT_TRUE(allclose(real(spectrum), tensor({10.F, -2.F, -2.F})));
  EXPECT_TRUE(allclose(imag(spectrum), tensor({0.F, 2.F, 0.F})));
  EXPECT_TRUE(allclose(irfft(spectrum), x));
  EXPECT_THROW(rfft(spectrum), Error);
}

TEST(Fourier, IstftUndoesStft) {
  const Tensor x = linspace(1, 2, 64, {.dtype = DType::Float64});
  const Tensor window = hann_window(16, /*periodic=*/true, x.options());
  const Tensor spectra = stft(x, 16, {.window = window});
  EXPECT_EQ(spectra.shape(), (Dims{9, 17}));
  EXPECT_TRUE(allclose(istft(spectra, 16, {.window = window}), x));
}

}  // namespace
}  // namespace plait

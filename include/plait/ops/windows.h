#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

// Window functions. A periodic window suits `stft`: it is the symmetric one of the next length,
// without its last value. In Python's `plait.signal.windows`, `sym=False` asks for that.

namespace plait {

/// Hann's window: one period of a raised cosine.
PLAIT_OP(function)
PLAIT_OP(windows, "hann(M, *, sym=True, **options)", periodic = !sym)
Tensor hann_window(int64_t window_length, bool periodic = true, const TensorOptions& options = {});

/// Hamming's window: `alpha` less a cosine, whose height is `beta` or else `1 - alpha`.
PLAIT_OP(function)
PLAIT_OP(windows, "hamming(M, *, sym=True, **options)", periodic = !sym)
PLAIT_OP(windows, "general_hamming(M, *, alpha=0.54, sym=True, **options)", periodic = !sym,
         beta = 1 - alpha)
Tensor hamming_window(int64_t window_length, bool periodic = true, double alpha = 0.54,
                      double beta = 0.46, const TensorOptions& options = {});

/// Blackman's window, a sum of three cosines.
PLAIT_OP(function)
PLAIT_OP(windows, "blackman(M, *, sym=True, **options)", periodic = !sym)
Tensor blackman_window(int64_t window_length, bool periodic = true,
                       const TensorOptions& options = {});

/// Nuttall's window, a sum of four cosines.
PLAIT_OP(windows, "nuttall(M, *, sym=True, **options)", periodic = !sym)
Tensor nuttall_window(int64_t window_length, bool periodic = true,
                      const TensorOptions& options = {});

/// The sum of `a[k] * cos(k * t)`, as `t` goes from -pi to pi.
PLAIT_OP(windows, "general_cosine(M, *, a, sym=True, **options)", periodic = !sym)
Tensor general_cosine_window(int64_t window_length, const std::vector<double>& a,
                             bool periodic = true, const TensorOptions& options = {});

/// Bartlett's window, a triangle.
PLAIT_OP(function)
PLAIT_OP(windows, "bartlett(M, *, sym=True, **options)", periodic = !sym)
Tensor bartlett_window(int64_t window_length, bool periodic = true,
                       const TensorOptions& options = {});

/// Kaiser's window, which a larger `beta` narrows.
PLAIT_OP(function)
PLAIT_OP(windows, "kaiser(M, *, beta=12.0, sym=True, **options)", periodic = !sym)
Tensor kaiser_window(int64_t window_length, bool periodic = true, double beta = 12,
                     const TensorOptions& options = {});

/// Half a period of a cosine.
PLAIT_OP(windows, "cosine(M, *, sym=True, **options)", periodic = !sym)
Tensor cosine_window(int64_t window_length, bool periodic = true,
                     const TensorOptions& options = {});

/// A bell curve with a standard deviation of `std` samples.
PLAIT_OP(windows, "gaussian(M, *, std=1.0, sym=True, **options)", periodic = !sym)
Tensor gaussian_window(int64_t window_length, bool periodic = true, double deviation = 1,
                       const TensorOptions& options = {});

/// Falls by a factor of e in `tau` samples, on both sides of `center`. A symmetric window takes no
/// `center`.
PLAIT_OP(windows, "exponential(M, *, center=None, tau=1.0, sym=True, **options)", periodic = !sym)
Tensor exponential_window(int64_t window_length, bool periodic = true,
                          std::optional<double> center = {}, double tau = 1,
                          const TensorOptions& options = {});

}  // namespace plait

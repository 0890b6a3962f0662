#pragma once

#include <cstdint>
#include <optional>

#include "plait/op_modes.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Discrete Fourier transforms of any length; `plait.fft` in Python. float64 and complex128 keep
// their precision, the half types give single precision, and integers that of the default dtype.

namespace plait {

/// Which direction is divided by the length. Under Ortho, both are by its root.
enum class FftNorm : uint8_t { Backward, Ortho, Forward };
PLAIT_CHOICES(FftNorm, Error)

/// The spectrum along `dim`. The input is first cropped, or padded with zeros, to length `n`.
PLAIT_OP(fft, out, "fft(input, n=None, dim=-1, norm=None)")
Tensor fft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
           FftNorm norm = FftNorm::Backward);

/// The inverse of `fft`.
PLAIT_OP(fft, out, "ifft(input, n=None, dim=-1, norm=None)")
Tensor ifft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
            FftNorm norm = FftNorm::Backward);

/// The `n / 2 + 1` frequencies of a real input's `fft` that are not negative.
PLAIT_OP(fft, out, "rfft(input, n=None, dim=-1, norm=None)")
Tensor rfft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
            FftNorm norm = FftNorm::Backward);

/// The inverse of `rfft`, with `n` real values. Without `n`, their number is even.
PLAIT_OP(fft, out, "irfft(input, n=None, dim=-1, norm=None)")
Tensor irfft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
             FftNorm norm = FftNorm::Backward);

/// The `n` real values of the `fft` of a Hermitian signal, of which the input is the first half.
PLAIT_OP(fft, out, "hfft(input, n=None, dim=-1, norm=None)")
Tensor hfft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
            FftNorm norm = FftNorm::Backward);

/// The inverse of `hfft`, from a real input.
PLAIT_OP(fft, out, "ihfft(input, n=None, dim=-1, norm=None)")
Tensor ihfft(const Tensor& input, std::optional<int64_t> n = {}, int64_t dim = -1,
             FftNorm norm = FftNorm::Backward);

/// `fft` along each of `dim`, with the lengths `s`, of which -1 keeps the input's. Without `dim`,
/// it runs along as many last dimensions as `s` has, or else along all.
PLAIT_OP(fft, out, "fftn(input, s=None, dim=None, norm=None)")
Tensor fftn(const Tensor& input, const std::optional<Dims>& s = {},
            const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// The inverse of `fftn`.
PLAIT_OP(fft, out, "ifftn(input, s=None, dim=None, norm=None)")
Tensor ifftn(const Tensor& input, const std::optional<Dims>& s = {},
             const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// `fftn` of a real input, without the negative frequencies of the last of `dim`.
PLAIT_OP(fft, out, "rfftn(input, s=None, dim=None, norm=None)")
Tensor rfftn(const Tensor& input, const std::optional<Dims>& s = {},
             const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// The inverse of `rfftn`. `s` is the size of the result.
PLAIT_OP(fft, out, "irfftn(input, s=None, dim=None, norm=None)")
Tensor irfftn(const Tensor& input, const std::optional<Dims>& s = {},
              const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// `fftn` of a Hermitian signal, of which the input holds half along the last of `dim`.
PLAIT_OP(fft, out, "hfftn(input, s=None, dim=None, norm=None)")
Tensor hfftn(const Tensor& input, const std::optional<Dims>& s = {},
             const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// The inverse of `hfftn`, from a real input.
PLAIT_OP(fft, out, "ihfftn(input, s=None, dim=None, norm=None)")
Tensor ihfftn(const Tensor& input, const std::optional<Dims>& s = {},
              const std::optional<Dims>& dim = {}, FftNorm norm = FftNorm::Backward);

/// `fftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "fft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor fft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
            FftNorm norm = FftNorm::Backward);

/// `ifftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "ifft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor ifft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
             FftNorm norm = FftNorm::Backward);

/// `rfftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "rfft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor rfft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
             FftNorm norm = FftNorm::Backward);

/// `irfftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "irfft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor irfft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
              FftNorm norm = FftNorm::Backward);

/// `hfftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "hfft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor hfft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
             FftNorm norm = FftNorm::Backward);

/// `ihfftn`, by default along the last two dimensions.
PLAIT_OP(fft, out, "ihfft2(input, s=None, dim=(-2, -1), norm=None)")
Tensor ihfft2(const Tensor& input, const std::optional<Dims>& s = {}, const Dims& dim = {-2, -1},
              FftNorm norm = FftNorm::Backward);

/// The frequencies of an `fft` of `n` samples that are `d` apart: zero, the positive ones, and then
/// the negative ones.
PLAIT_OP(fft, deciding_out)
Tensor fftfreq(int64_t n, double d = 1, const TensorOptions& options = {});

/// The frequencies of an `rfft` of `n` samples that are `d` apart.
PLAIT_OP(fft, deciding_out)
Tensor rfftfreq(int64_t n, double d = 1, const TensorOptions& options = {});

/// Rolls frequency zero to the middle of each of `dim`, or of all dimensions.
PLAIT_OP(fft)
Tensor fftshift(const Tensor& input, const std::optional<Dims>& dim = {});

/// The inverse of `fftshift`.
PLAIT_OP(fft)
Tensor ifftshift(const Tensor& input, const std::optional<Dims>& dim = {});

struct StftOptions {
  /// The distance between frames; `n_fft / 4` if it is left out.
  std::optional<int64_t> hop_length{};
  /// The window lies in the middle of a frame, and by default fills it.
  std::optional<int64_t> win_length{};
  /// Ones if it is left out.
  Tensor window{};
  /// Pads the signal, so that frame `t` has its middle at `t * hop_length`.
  bool center = true;
  PadMode pad_mode = PadMode::Reflect;
  /// Divides by the root of `n_fft`.
  bool normalized = false;
  /// Leaves out the negative frequencies. That is the default for a real signal and window.
  std::optional<bool> onesided{};
  /// False gives pairs of real numbers. As in PyTorch, a real signal and window need a choice.
  std::optional<bool> return_complex = true;
  /// Without `center`, pads with zeros so that the first window starts where the signal does.
  std::optional<bool> align_to_window{};
};

/// The spectra of overlapping frames of `n_fft` samples, each times `window`. A signal or a batch
/// of them gives (frequencies, frames) for each.
PLAIT_OP(function, method,
         "stft(input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
         "pad_mode='reflect', normalized=False, onesided=None, return_complex=None, "
         "align_to_window=None)")
Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options = {});

/// The first five are those that `stft` was given.
struct IstftOptions {
  std::optional<int64_t> hop_length{};
  std::optional<int64_t> win_length{};
  Tensor window{};
  bool center = true;
  bool normalized = false;
  /// By default, whether the input has fewer than `n_fft` frequencies.
  std::optional<bool> onesided{};
  /// The result is cropped, or padded with zeros, to this.
  std::optional<int64_t> length{};
  bool return_complex = false;
};

/// The signal whose `stft` is nearest to the input. Some window must reach each of its samples.
PLAIT_OP(function, method)
Tensor istft(const Tensor& input, int64_t n_fft, const IstftOptions& options = {});

}  // namespace plait

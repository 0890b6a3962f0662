// The short-time transform and its inverse.

#include <algorithm>
#include <string_view>

#include "core/check.h"
#include "core/layout.h"
#include "ops/value_checks.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/fourier.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pad.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Where the frames lie in a signal, and the window in a frame.
struct Framing {
  int64_t n_fft;
  int64_t hop;
  int64_t window_length;

  Framing(std::string_view op, const Tensor& input, int64_t frame_length, const auto& options)
      : n_fft(frame_length),
        hop(options.hop_length.value_or(frame_length / 4)),
        window_length(options.win_length.value_or(frame_length)) {
    PLAIT_CHECK(n_fft > 0 && hop > 0,
                "{}: expected a positive n_fft and hop_length, but got {} and {}", op, n_fft, hop);
    PLAIT_CHECK(window_length > 0 && window_length <= n_fft,
                "{}: expected a win_length from 1 to n_fft, which is {}, but got {}", op, n_fft,
                window_length);
    const Tensor& window = options.window;
    if (!window.defined()) return;
    PLAIT_CHECK(window.shape() == Dims(window_length),
                "{}: expected a window of shape [{}], which is win_length, but got {}", op,
                window_length, window.shape());
    PLAIT_CHECK(window.device() == input.device(), "{}: expected a window on {}, but got one on {}",
                op, input.device(), window.device());
  }

  /// The parts of a frame before and after its window.
  Dims margins() const {
    const int64_t before = (n_fft - window_length) / 2;
    return {before, n_fft - window_length - before};
  }

  /// As long as a frame, and at least as precise as `input`. Without one, it is ones.
  Tensor padded(const Tensor& window, const Tensor& input) const {
    const DType real = real_dtype(input.dtype());
    const Tensor given = window.defined() ? window.to(promote_types(window.dtype(), real))
                                          : ones(window_length, {real, input.device()});
    return window_length < n_fft ? pad(given, margins()) : given;
  }
};

FftNorm norm_of(bool normalized) { return normalized ? FftNorm::Ortho : FftNorm::Backward; }

bool is_complex_window(const Tensor& window) {
  return window.defined() && is_complex(window.dtype());
}

/// Sums (..., frames, samples) into one signal, in which the frames start `hop` apart. The same
/// `hop` samples of all frames do not overlap, so they are added at once.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  const int64_t samples = frames.size(-1);
  const int64_t parts = ceil_div(samples, hop);
  Tensor sum;
  for (int64_t part = 0; part < parts; ++part) {
    const Tensor piece = slice(frames, -1, part * hop, (part + 1) * hop);
    const Tensor placed = pad(piece, {0, hop - piece.size(-1), part, parts - 1 - part});
    sum = sum.defined() ? sum + placed : placed;
  }
  return narrow(flatten(sum, -2), -1, 0, samples + hop * (frames.size(-2) - 1));
}

}  // namespace

Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options) {
  PLAIT_CHECK_AS(NotImplementedError, is_differentiable(input.dtype()),
                 "stft: expected a floating-point or complex input, but got {}", input.dtype());
  PLAIT_CHECK(input.dim() == 1 || input.dim() == 2,
              "stft: expected a signal or a batch of them, but got shape {}", input.shape());
  const Framing framing("stft", input, n_fft, options);
  const bool is_real = !is_complex(input.dtype()) && !is_complex_window(options.window);
  const bool onesided = options.onesided.value_or(is_real);
  PLAIT_CHECK(is_real || !onesided, "stft: expected a real input and window for onesided=True");
  PLAIT_CHECK(!is_real || options.return_complex,
              "stft: expected return_complex to be given for a real input; True suits most uses");
  PLAIT_CHECK(!options.center || !options.align_to_window,
              "stft: expected align_to_window only with center=False");

  Tensor signal = input;
  if (options.center) {
    PLAIT_CHECK(options.pad_mode != PadMode::Reflect || input.size(-1) > n_fft / 2,
                "stft: expected more than n_fft / 2 = {} samples to reflect, but got {}", n_fft / 2,
                input.size(-1));
    signal = squeeze(pad(unsqueeze(input, -2), {n_fft / 2, n_fft / 2}, options.pad_mode), -2);
  }
  PLAIT_CHECK(n_fft <= signal.size(-1), "stft: expected at least n_fft = {} samples, but got {}",
              n_fft, signal.size(-1));
  if (options.align_to_window.value_or(false)) signal = pad(signal, framing.margins());
  Tensor frames = unfold(signal, -1, n_fft, framing.hop);
  if (options.window.defined() || framing.window_length < n_fft) {
    frames = frames * framing.padded(options.window, input);
  }
  const Tensor spectra =
      transpose((onesided ? rfft : fft)(frames, {}, -1, norm_of(options.normalized)), -2, -1);
  return options.return_complex.value_or(true) ? spectra : view_as_real(spectra);
}

Tensor istft(const Tensor& input, int64_t n_fft, const IstftOptions& options) {
  PLAIT_CHECK_AS(TypeError, is_complex(input.dtype()),
                 "istft: expected a complex input, but got {}", input.dtype());
  PLAIT_CHECK((input.dim() == 2 || input.dim() == 3) && input.numel() > 0,
              "istft: expected (frequencies, frames) or a batch of those, but got shape {}",
              input.shape());
  const Framing framing("istft", input, n_fft, options);
  PLAIT_CHECK(framing.hop <= framing.window_length,
              "istft: expected a hop_length of at most win_length, which is {}, but got {}",
              framing.window_length, framing.hop);
  const bool onesided = options.onesided.value_or(input.size(-2) != n_fft);
  const int64_t frequencies = onesided ? n_fft / 2 + 1 : n_fft;
  PLAIT_CHECK(input.size(-2) == frequencies,
              "istft: expected {} frequencies for n_fft = {}, but got shape {}", frequencies, n_fft,
              input.shape());
  PLAIT_CHECK(!options.return_complex || !onesided,
              "istft: expected all {} frequencies for return_complex=True, but got one side",
              n_fft);
  PLAIT_CHECK(options.return_complex || !is_complex_window(options.window),
              "istft: expected return_complex=True for a complex window");
  PLAIT_CHECK(options.length.value_or(1) > 0, "istft: expected a positive length, but got {}",
              *options.length);

  const Tensor window = framing.padded(options.window, input);
  const Tensor frames = (options.return_complex ? ifft : irfft)(transpose(input, -2, -1), n_fft, -1,
                                                                norm_of(options.normalized));
  const Tensor sum = overlap_add(frames * window, framing.hop);
  const Tensor weights = overlap_add(expand(window * window, {input.size(-1), n_fft}), framing.hop);
  const int64_t start = options.center ? n_fft / 2 : 0;
  const int64_t length = options.length.value_or(sum.size(-1) - 2 * start);
  const int64_t covered = std::min(length, sum.size(-1) - start);
  const Tensor envelope = narrow(weights, 0, start, covered);
  require(~any(abs(envelope) < 1e-11),
          {"istft: expected windows that overlap, but their sum is zero at some sample"});
  const Tensor signal = narrow(sum, -1, start, covered) / envelope;
  return covered < length ? pad(signal, {0, length - covered}) : signal;
}

}  // namespace plait

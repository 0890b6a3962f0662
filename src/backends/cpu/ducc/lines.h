#pragma once

// What libplait_fft.so and its wider twins offer: one-dimensional transforms of all the lines of an
// array. DUCC computes them. The files of this folder bring it the lines, a vector's worth at once.

#include <cstdint>

#include "core/tensor_view.h"
#include "ops/attributes/fourier.h"

namespace plait::cpu::ducc {

struct Twiddles;

/// See FourierAttributes.
struct LineTransform {
  FourierKind kind = FourierKind::Complex;
  bool inverse = false;
  bool is_adjoint = false;
  int64_t dim = 0;
  int64_t length = 1;
  double scale = 1;
  /// Factors for the results, where the lines are the columns of one long line; see split.h.
  const Twiddles* twiddles = nullptr;
};

/// The views are of float32 or float64, and may be the same. A complex one shows only the real
/// parts, each of which is followed by its imaginary part.
extern "C" [[gnu::visibility("default")]] void plait_transform_lines(const LineTransform& transform,
                                                                     const TensorView& input,
                                                                     const TensorView& output);

}  // namespace plait::cpu::ducc

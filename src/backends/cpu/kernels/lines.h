#pragma once

// Two ways for a kernel to walk the lines of a tensor along one dimension.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/cpu/runtime/threads.h"
#include "core/tensor_view.h"

namespace plait::cpu {

/// The same elements, with `dim` last.
inline TensorView rows_along(const TensorView& view, int64_t dim) {
  Layout layout = view.selected(dim, 0);
  layout.shape.push_back(view.shape[dim]);
  layout.strides.push_back(view.strides[dim]);
  return view.with(std::move(layout));
}

/// A row-major tensor as (outer, length, inner). Neighbouring lines lie side by side, so a band of
/// them can advance together.
struct Lines {
  static constexpr int64_t kBand = 512;

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  Lines(const Dims& shape, int64_t dim) : length(shape[dim]) {
    for (int64_t d = 0; d < dim; ++d) outer *= shape[d];
    for (int64_t d = dim + 1; d < shape.rank(); ++d) inner *= shape[d];
  }

  /// Calls `body(outer index, first inner index, width)` for every band, in parallel.
  template <typename Body>
  void for_each_band(const Body& body) const {
    const int64_t bands = ceil_div(inner, kBand);
    const int64_t work = 4 * length * std::min(inner, kBand);
    parallel_for(outer * bands, grain_for(work), [&](int64_t begin, int64_t end) {
      int64_t index = begin / bands;
      int64_t first = begin % bands * kBand;
      for (int64_t left = end - begin; left > 0; --left) {
        body(index, first, std::min(kBand, inner - first));
        first += kBand;
        if (first >= inner) {
          first = 0;
          ++index;
        }
      }
    });
  }
};

}  // namespace plait::cpu

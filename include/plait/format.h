#pragma once

#include <cstdint>
#include <string_view>

namespace plait {

class Tensor;

/// How a tensor's elements are ordered in memory. It changes neither shape, strides nor any result.
/// The values are the codes that Python also accepts.
enum class Format : uint8_t {
  /// Row-major, as is ND.
  NCHW = 0,
  /// Dimension 1 varies fastest.
  NHWC = 1,
  ND = 2,
  /// (N, ceil(C / 16), H, W, 16), padded with zeros. Lower ranks count as (1, a, 1, 1),
  /// (1, a, b, 1) and (1, a, b, c).
  NC1HWC0 = 3,
};

std::string_view to_string(Format format);

/// The format that `input` was cast to. Otherwise NHWC if it lies channels-last, and else ND.
Format format_of(const Tensor& input);

/// A differentiable copy in `format`, or `input` itself if it has been cast to that already.
Tensor format_cast(const Tensor& input, Format format);

/// A copy of the memory of `input` in its physical shape, outside any graph.
Tensor packed_storage(const Tensor& input);

}  // namespace plait

#include "plait/ops/convolution.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "ops/convolution/convolution_ops.h"
#include "plait/ops/complex.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// The name and spatial rank of a public function, with the checks that all of them share.
struct Call {
  std::string_view op;
  int64_t rank;

  /// An option with one entry for each spatial dimension.
  Dims per_dimension(std::string_view option, const Dims& values, int64_t least) const {
    PLAIT_CHECK(values.rank() == 1 || values.rank() == rank,
                "{}: expected {} to be one integer or a list of {}, but got {}", op, option, rank,
                values);
    PLAIT_CHECK(*std::ranges::min_element(values) >= least,
                "{}: expected {} of at least {}, but got {}", op, option, least, values);
    return values.rank() == rank ? values : Dims::filled(static_cast<size_t>(rank), values[0]);
  }

  Dims spatial_size(const Tensor& tensor) const {
    return {tensor.shape().end() - rank, tensor.shape().end()};
  }
  bool is_batched(const Tensor& input) const { return input.dim() == rank + 2; }

  void check_operands(const Tensor& input, const Tensor& weight, int64_t groups) const {
    PLAIT_CHECK(input.dim() == rank + 1 || is_batched(input),
                "{}: expected a {}-D (unbatched) or {}-D (batched) input, but got shape {}", op,
                rank + 1, rank + 2, input.shape());
    PLAIT_CHECK(weight.dim() == rank + 2, "{}: expected a {}-D weight, but got shape {}", op,
                rank + 2, weight.shape());
    PLAIT_CHECK(groups > 0, "{}: expected groups of at least 1, but got {}", op, groups);
    PLAIT_CHECK(weight.size(0) > 0 && weight.size(0) % groups == 0,
                "{}: expected a weight whose first size is a positive multiple of groups={}, but "
                "got shape {}",
                op, groups, weight.shape());
    PLAIT_CHECK(spatial_size(weight).product() > 0,
                "{}: expected a kernel that is not empty, but got a weight of shape {}", op,
                weight.shape());
    PLAIT_CHECK(spatial_size(input).product() > 0 || input.size(0) == 0,
                "{}: expected an input with positive spatial sizes, but got shape {}", op,
                input.shape());
    PLAIT_CHECK(input.dtype() == weight.dtype(),
                "{}: expected an input and a weight of the same dtype, but got {} and {}", op,
                input.dtype(), weight.dtype());
    PLAIT_CHECK_AS(NotImplementedError, input.dtype() != DType::Bool,
                   "{}: expected tensors of numbers, but got bool", op);
  }

  void check_channels(const Tensor& input, const Tensor& weight, int64_t groups,
                      int64_t channels) const {
    PLAIT_CHECK(input.size(-rank - 1) == channels,
                "{}: expected an input with {} channels for a weight of shape {} and groups={}, "
                "but got shape {}",
                op, channels, weight.shape(), groups, input.shape());
  }

  void check_bias(const Tensor& bias, int64_t channels, DType dtype) const {
    if (!bias.defined()) return;
    PLAIT_CHECK(bias.dim() == 1 && bias.size(0) == channels,
                "{}: expected a bias of shape [{}], but got shape {}", op, channels, bias.shape());
    PLAIT_CHECK(bias.dtype() == dtype,
                "{}: expected an input and a bias of the same dtype, but got {} and {}", op, dtype,
                bias.dtype());
  }

  /// Keeps a product so far below the limit of int64 that sums of a few cannot overflow.
  void check_product(std::string_view what, int64_t a, int64_t b) const {
    PLAIT_CHECK(static_cast<double>(a) * static_cast<double>(b) < 0x1p60,
                "{}: expected {} to be below 2^60, but got {} * {}", op, what, a, b);
  }

  /// All of the geometry but the sizes of the two images.
  template <typename Options>
  ConvolutionGeometry window(const Tensor& weight, const Options& options) const {
    ConvolutionGeometry geometry;
    geometry.kernel_size = spatial_size(weight);
    geometry.stride = per_dimension("stride", options.stride, 1);
    geometry.padding = per_dimension("padding", options.padding, 0);
    geometry.dilation = per_dimension("dilation", options.dilation, 1);
    geometry.groups = options.groups;
    for (size_t d = 0; d < geometry.kernel_size.size(); ++d) {
      check_product("the dilated kernel size", geometry.kernel_size[d], geometry.dilation[d]);
      check_product("the padding of both sides", 2, geometry.padding[d]);
    }
    return geometry;
  }
};

/// A complex convolution, from four real ones.
Tensor by_parts(const Tensor& input, const Tensor& weight,
                FunctionRef<Tensor(const Tensor&, const Tensor&)> product) {
  const Tensor a = real(input).contiguous();
  const Tensor b = imag(input).contiguous();
  const Tensor c = real(weight).contiguous();
  const Tensor d = imag(weight).contiguous();
  return complex(product(a, c) - product(b, d), product(a, d) + product(b, c));
}

/// Adds a bias to each channel in place.
Tensor with_bias(const Tensor& result, const Tensor& bias, int64_t rank) {
  if (!bias.defined()) return result;
  Dims shape = Dims::filled(rank + 1, 1);
  shape[0] = bias.numel();
  return result.add_(bias.view(shape));
}

Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options) {
  call.check_operands(input, weight, options.groups);
  call.check_channels(input, weight, options.groups, weight.size(1) * options.groups);
  call.check_bias(bias, weight.size(0), input.dtype());

  ConvolutionGeometry geometry = call.window(weight, options);
  geometry.input_size = call.spatial_size(input);
  Dims widths = Dims::filled(2 * geometry.rank(), 0);
  for (size_t d = 0; d < geometry.rank(); ++d) {
    call.check_product("the input's size", geometry.input_size[d], 1);
    const int64_t span = geometry.span(d);
    int64_t padded = geometry.input_size[d] + 2 * geometry.padding[d];
    if (options.pad_same) {
      PLAIT_CHECK(geometry.stride[d] == 1 && geometry.padding[d] == 0,
                  "{}: expected stride 1 and no other padding with padding='same', but got stride "
                  "{} and padding {}",
                  call.op, options.stride, options.padding);
      // An odd zero goes after the input.
      geometry.padding[d] = (span - 1) / 2;
      padded += span - 1;
    }
    PLAIT_CHECK(span <= padded,
                "{}: expected a kernel no larger than the padded input, but got kernel size {} and "
                "dilation {} for input size {} and padding {}",
                call.op, geometry.kernel_size, geometry.dilation, geometry.input_size,
                options.padding);
    geometry.output_size.push_back((padded - span) / geometry.stride[d] + 1);
    if (options.padding_mode != PadMode::Constant) {
      const size_t pair = widths.size() - 2 * (d + 1);
      widths[pair] = std::exchange(geometry.padding[d], 0);
      widths[pair + 1] = padded - geometry.input_size[d] - widths[pair];
      geometry.input_size[d] = padded;
    }
  }
  const Tensor image =
      *std::ranges::max_element(widths) > 0 ? pad(input, widths, options.padding_mode) : input;
  const auto product = [&](const Tensor& x, const Tensor& w, const Tensor& term = {}) {
    if (call.is_batched(input)) return convolution(geometry, x, w, term);
    return convolution(geometry, x.unsqueeze(0), w, term).squeeze(0);
  };
  if (!input.is_complex()) return product(image, weight, bias);
  return with_bias(by_parts(image, weight, product), bias, call.rank);
}

Tensor convolve_transposed(const Call& call, const Tensor& input, const Tensor& weight,
                           const Tensor& bias, const ConvTransposeOptions& options) {
  call.check_operands(input, weight, options.groups);
  call.check_channels(input, weight, options.groups, weight.size(0));
  const int64_t channels = weight.size(1) * options.groups;
  call.check_bias(bias, channels, input.dtype());

  // This describes the convolution from the result back to the input.
  ConvolutionGeometry geometry = call.window(weight, options);
  geometry.output_size = call.spatial_size(input);
  const Dims extra = call.per_dimension("output_padding", options.output_padding, 0);
  for (size_t d = 0; d < extra.size(); ++d) {
    call.check_product("the strided input size", std::max<int64_t>(geometry.output_size[d], 1),
                       geometry.stride[d]);
    PLAIT_CHECK(extra[d] < std::max(geometry.stride[d], geometry.dilation[d]),
                "{}: expected output_padding below the stride or the dilation, but got {} with "
                "stride {} and dilation {}",
                call.op, extra, geometry.stride, geometry.dilation);
    geometry.input_size.push_back((geometry.output_size[d] - 1) * geometry.stride[d] +
                                  geometry.span(d) - 2 * geometry.padding[d] + extra[d]);
  }
  PLAIT_CHECK(*std::ranges::min_element(geometry.input_size) > 0,
              "{}: expected a result with positive spatial sizes, but got {} from input size {} "
              "and padding {}",
              call.op, geometry.input_size, geometry.output_size, geometry.padding);

  const bool batched = call.is_batched(input);
  const auto product = [&](const Tensor& x, const Tensor& w) {
    return convolution_data_gradient(geometry, batched ? x : x.unsqueeze(0), w);
  };
  const Tensor result =
      with_bias(input.is_complex() ? by_parts(input, weight, product) : product(input, weight),
                bias, call.rank);
  return batched ? result : result.squeeze(0);
}

}  // namespace

Tensor conv1d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const ConvOptions& options) {
  return convolve({"conv1d", 1}, input, weight, bias, options);
}

Tensor conv2d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const ConvOptions& options) {
  return convolve({"conv2d", 2}, input, weight, bias, options);
}

Tensor conv3d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const ConvOptions& options) {
  return convolve({"conv3d", 3}, input, weight, bias, options);
}

Tensor conv_transpose1d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose1d", 1}, input, weight, bias, options);
}

Tensor conv_transpose2d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose2d", 2}, input, weight, bias, options);
}

Tensor conv_transpose3d_uncast(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose3d", 3}, input, weight, bias, options);
}

}  // namespace plait

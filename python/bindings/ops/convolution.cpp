#include "plait/ops/convolution.h"

#include <nanobind/stl/variant.h>

#include <string>
#include <variant>

#include "binder.h"

namespace plait::python {
namespace {

template <typename Options>
using Convolve = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Options&);

using Padding = std::variant<Dims, std::string>;

ConvOptions direct_options(std::string_view op, const Dims& stride, const Padding& padding,
                           const Dims& dilation, int64_t groups) {
  ConvOptions options{.stride = stride, .dilation = dilation, .groups = groups};
  if (const auto* mode = std::get_if<std::string>(&padding)) {
    PLAIT_CHECK(*mode == "same" || *mode == "valid",
                "{}: expected padding to be 'same', 'valid' or integers, but got '{}'", op, *mode);
    options.pad_same = *mode == "same";
  } else {
    options.padding = std::get<Dims>(padding);
  }
  return options;
}

PadMode padding_mode_named(std::string_view op, const std::string& name) {
  if (name == "reflect") return PadMode::Reflect;
  if (name == "replicate") return PadMode::Replicate;
  if (name == "circular") return PadMode::Circular;
  PLAIT_CHECK_AS(ValueError, name == "zeros",
                 "{}: expected padding_mode 'zeros', 'reflect', 'replicate' or 'circular', but got "
                 "'{}'",
                 op, name);
  return PadMode::Constant;
}

void bind_direct(Binder& binder, const char* name, Convolve<ConvOptions> convolve) {
  // Layers call this form, since PyTorch's function has no padding mode.
  binder.module.def(
      fmt::format("_padded_{}", name).c_str(),
      [name, convolve](const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Dims& stride, const Padding& padding, const Dims& dilation,
                       int64_t groups, const std::string& padding_mode) {
        ConvOptions options = direct_options(name, stride, padding, dilation, groups);
        options.padding_mode = padding_mode_named(name, padding_mode);
        return convolve(input, weight, bias, options);
      },
      "input"_a, "weight"_a, "bias"_a.none(), "stride"_a, "padding"_a, "dilation"_a, "groups"_a,
      "padding_mode"_a);
  binder.module.def(
      name,
      [name, convolve](const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Dims& stride, const Padding& padding, const Dims& dilation,
                       int64_t groups) {
        return convolve(input, weight, bias,
                        direct_options(name, stride, padding, dilation, groups));
      },
      "input"_a, "weight"_a, "bias"_a.none() = nb::none(), "stride"_a = 1, "padding"_a = 0,
      "dilation"_a = 1, "groups"_a = 1,
      "Cross-correlates the input with a weight of shape (out_channels, in_channels / groups, "
      "...).");
}

void bind_transposed(Binder& binder, const char* name, Convolve<ConvTransposeOptions> convolve) {
  binder.module.def(
      name,
      [convolve](const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                 const Dims& padding, const Dims& output_padding, int64_t groups,
                 const Dims& dilation) {
        return convolve(input, weight, bias, {stride, padding, output_padding, groups, dilation});
      },
      "input"_a, "weight"_a, "bias"_a.none() = nb::none(), "stride"_a = 1, "padding"_a = 0,
      "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1,
      "The adjoint of a convolution, with a weight of shape (in_channels, out_channels / groups, "
      "...).");
}

}  // namespace

void bind_convolution(Binder& binder) {
  bind_direct(binder, "conv1d", conv1d);
  bind_direct(binder, "conv2d", conv2d);
  bind_direct(binder, "conv3d", conv3d);
  bind_transposed(binder, "conv_transpose1d", conv_transpose1d);
  bind_transposed(binder, "conv_transpose2d", conv_transpose2d);
  bind_transposed(binder, "conv_transpose3d", conv_transpose3d);
}

}  // namespace plait::python

#include "plait/ops/patches.h"

#include "binder.h"

namespace plait::python {

void bind_patches(Binder& binder) {
  nb::module_& module = binder.module;
  module.def("pixel_shuffle", pixel_shuffle, "input"_a, "upscale_factor"_a,
             "Rearranges (..., C * r * r, H, W) to (..., C, H * r, W * r).");
  module.def("pixel_unshuffle", pixel_unshuffle, "input"_a, "downscale_factor"_a,
             "Rearranges (..., C, H * r, W * r) to (..., C * r * r, H, W).");
  module.def("channel_shuffle", channel_shuffle, "input"_a, "groups"_a,
             "Splits the channels of (N, C, ...) into groups, and interleaves those.");
  module.def(
      "_im2col",
      [](const Tensor& input, const Dims& kernel_size, const Dims& dilation, const Dims& padding,
         const Dims& stride) {
        return im2col(input, kernel_size, {dilation, padding, stride});
      },
      "input"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1,
      "Copies each sliding patch of (N, C, H, W) to a column of (N, C * kernel area, patches).");
  module.def(
      "_col2im",
      [](const Tensor& input, const Dims& output_size, const Dims& kernel_size,
         const Dims& dilation, const Dims& padding, const Dims& stride) {
        return col2im(input, output_size, kernel_size, {dilation, padding, stride});
      },
      "input"_a, "output_size"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0,
      "stride"_a = 1, "The adjoint of unfold: it sums the columns into an image of output_size.");
}

}  // namespace plait::python

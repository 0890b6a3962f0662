#include "plait/ops/pooling.h"

#include "binder.h"

namespace plait::python {
namespace {

/// The functions for one number of spatial dimensions.
struct Poolings {
  int spatial_dims;
  decltype(&max_pool1d) max;
  decltype(&max_pool1d_with_indices) max_with_indices;
  decltype(&avg_pool1d) avg;
  decltype(&adaptive_max_pool1d) adaptive_max;
  decltype(&adaptive_max_pool1d_with_indices) adaptive_max_with_indices;
  decltype(&adaptive_avg_pool1d) adaptive_avg;
  decltype(&lp_pool1d) lp;
  decltype(&max_unpool1d) max_unpool;
};

nb::object to_tuple(const ValuesAndIndices& result) {
  return nb::make_tuple(result.values, result.indices);
}

void bind_poolings(nb::module_& module, const Poolings& pool) {
  const auto name = [&](std::string_view kind) {
    return fmt::format("_{}_pool{}d", kind, pool.spatial_dims);
  };
  module.def(
      name("max").c_str(),
      [pool](const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
             const Dims& padding, const Dims& dilation, bool ceil_mode, bool return_indices) {
        const MaxPoolOptions options{stride.value_or(Dims()), padding, dilation, ceil_mode};
        return return_indices ? to_tuple(pool.max_with_indices(input, kernel_size, options))
                              : nb::cast(pool.max(input, kernel_size, options));
      },
      "input"_a, "kernel_size"_a, "stride"_a.none(), "padding"_a, "dilation"_a, "ceil_mode"_a,
      "return_indices"_a);
  module.def(
      name("avg").c_str(),
      [pool](const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
             const Dims& padding, bool ceil_mode, bool count_include_pad,
             std::optional<int64_t> divisor_override) {
        return pool.avg(
            input, kernel_size,
            {stride.value_or(Dims()), padding, ceil_mode, count_include_pad, divisor_override});
      },
      "input"_a, "kernel_size"_a, "stride"_a.none(), "padding"_a, "ceil_mode"_a,
      "count_include_pad"_a, "divisor_override"_a.none());
  module.def(
      name("adaptive_max").c_str(),
      [pool](const Tensor& input, const Dims& output_size, bool return_indices) {
        return return_indices ? to_tuple(pool.adaptive_max_with_indices(input, output_size))
                              : nb::cast(pool.adaptive_max(input, output_size));
      },
      "input"_a, "output_size"_a, "return_indices"_a);
  module.def(name("adaptive_avg").c_str(), pool.adaptive_avg, "input"_a, "output_size"_a);
  module.def(
      name("lp").c_str(),
      [pool](const Tensor& input, double norm_type, const Dims& kernel_size,
             const std::optional<Dims>& stride, bool ceil_mode) {
        return pool.lp(input, norm_type, kernel_size, {stride.value_or(Dims()), ceil_mode});
      },
      "input"_a, "norm_type"_a, "kernel_size"_a, "stride"_a = nb::none(), "ceil_mode"_a = false,
      "The sum of each window's powers of norm_type, to the power of 1 / norm_type.");
  module.def(
      fmt::format("_max_unpool{}d", pool.spatial_dims).c_str(),
      [pool](const Tensor& input, const Tensor& indices, const Dims& kernel_size,
             const std::optional<Dims>& stride, const Dims& padding,
             const std::optional<Dims>& output_size) {
        return pool.max_unpool(input, indices, kernel_size,
                               {stride.value_or(Dims()), padding, output_size.value_or(Dims())});
      },
      "input"_a, "indices"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0,
      "output_size"_a = nb::none(),
      "Puts the results of max pooling back at their indices, among zeros.");
  module.def(
      fmt::format("max_pool{}d", pool.spatial_dims).c_str(),
      [pool](const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
             const Dims& padding, const Dims& dilation, bool ceil_mode) {
        return pool.max(input, kernel_size,
                        {stride.value_or(Dims()), padding, dilation, ceil_mode});
      },
      "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
      "ceil_mode"_a = false, "The largest value of each window. NaN wins.");
}

/// PyTorch has these outside `nn.functional` for one dimension only.
void bind_sequence_poolings(nb::module_& module) {
  module.def(
      "avg_pool1d",
      [](const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
         const Dims& padding, bool ceil_mode, bool count_include_pad) {
        return avg_pool1d(input, kernel_size,
                          {stride.value_or(Dims()), padding, ceil_mode, count_include_pad});
      },
      "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
      "count_include_pad"_a = true, "The mean of each window over the last dimension.");
  module.def("adaptive_avg_pool1d", adaptive_avg_pool1d, "input"_a, "output_size"_a,
             "Average pooling of the last dimension to output_size.");
  module.def(
      "adaptive_max_pool1d",
      [](const Tensor& input, const Dims& output_size) {
        return to_tuple(adaptive_max_pool1d_with_indices(input, output_size));
      },
      "input"_a, "output_size"_a,
      "Max pooling of the last dimension to output_size: the values and their positions.");
}

}  // namespace

void bind_pooling(Binder& binder) {
  bind_poolings(binder.module,
                {1, max_pool1d, max_pool1d_with_indices, avg_pool1d, adaptive_max_pool1d,
                 adaptive_max_pool1d_with_indices, adaptive_avg_pool1d, lp_pool1d, max_unpool1d});
  bind_poolings(binder.module,
                {2, max_pool2d, max_pool2d_with_indices, avg_pool2d, adaptive_max_pool2d,
                 adaptive_max_pool2d_with_indices, adaptive_avg_pool2d, lp_pool2d, max_unpool2d});
  bind_poolings(binder.module,
                {3, max_pool3d, max_pool3d_with_indices, avg_pool3d, adaptive_max_pool3d,
                 adaptive_max_pool3d_with_indices, adaptive_avg_pool3d, lp_pool3d, max_unpool3d});
  bind_sequence_poolings(binder.module);
}

}  // namespace plait::python

#include "ops/image/pool_axes.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "core/check.h"
#include "ops/image_axes.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// Keeps products of two arguments within 64 bits.
constexpr int64_t kMaxArgument = std::numeric_limits<int32_t>::max();

template <typename Exception>
void check_input(std::string_view op, const Dims& shape, int64_t spatial_dims) {
  PLAIT_CHECK_AS(Exception, shape.rank() == spatial_dims + 1 || shape.rank() == spatial_dims + 2,
                 "{}: expected a {}-D or {}-D input, but got shape {}", op, spatial_dims + 1,
                 spatial_dims + 2, shape);
  PLAIT_CHECK_AS(Exception, std::find(shape.end() - spatial_dims, shape.end(), 0) == shape.end(),
                 "{}: expected non-empty spatial dimensions, but got shape {}", op, shape);
}

template <typename Exception = Error>
Dims per_axis(std::string_view op, std::string_view name, const Dims& values, int64_t spatial_dims,
              int64_t least) {
  PLAIT_CHECK_AS(Exception, values.rank() == 1 || values.rank() == spatial_dims,
                 "{}: expected {} to be one number, or one for each of {} dimensions, but got {}",
                 op, name, spatial_dims, values);
  for (const int64_t value : values) {
    PLAIT_CHECK_AS(Exception, value >= least && value <= kMaxArgument,
                   "{}: expected {} between {} and {}, but got {}", op, name, least, kMaxArgument,
                   values);
  }
  return values.rank() == 1 ? Dims::filled(spatial_dims, values[0]) : values;
}

int64_t count_windows(const PoolAxis& axis, bool ceil_mode) {
  const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  const int64_t room = axis.input - span + 2 * axis.padding + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  // No window starts in the trailing padding.
  return std::min(room / axis.stride + 1, ceil_div(axis.input + axis.padding, axis.stride));
}

/// Whether a dilated window steps from the leading padding right over the input.
bool has_empty_window(const PoolAxis& axis) {
  if (axis.dilation <= axis.input) return false;
  // After more than `input` windows, their first taps inside the input can only repeat.
  const int64_t candidates =
      std::min({axis.output, axis.input + 1, ceil_div(axis.padding, axis.stride)});
  for (int64_t i = 0; i < candidates; ++i) {
    if (axis.window(i).taps == 0) return true;
  }
  return false;
}

/// `entry(window)` for each window of the axis.
template <typename Entry>
Tensor per_window(const PoolAxis& axis, Device device, const Entry& entry) {
  std::vector<int64_t> entries(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) entries[i] = entry(axis.window(i));
  return tensor(entries, {.device = device});
}

Tensor tap_numbers(const PoolAxis& axis, Device device) {
  return arange(axis.max_taps(), {.device = device});
}

/// The flat position of each combination of the axes' `coordinates`.
template <typename Coordinates>
Tensor flat_positions(const PoolAxes& axes, const Coordinates& coordinates) {
  Tensor positions = coordinates(axes[0]);
  for (const PoolAxis& axis : {axes[1], axes[2]}) {
    positions = positions.unsqueeze(-1) * axis.input + coordinates(axis);
  }
  return positions.flatten();
}

}  // namespace

PoolAxes sliding_axes(std::string_view op, const Dims& shape, int64_t spatial_dims,
                      const Dims& kernel_size, const MaxPoolOptions& options) {
  check_input<Error>(op, shape, spatial_dims);
  const Dims kernel = per_axis(op, "kernel_size", kernel_size, spatial_dims, 1);
  const Dims stride =
      options.stride.empty() ? kernel : per_axis(op, "stride", options.stride, spatial_dims, 1);
  const Dims padding = per_axis(op, "padding", options.padding, spatial_dims, 0);
  const Dims dilation = per_axis(op, "dilation", options.dilation, spatial_dims, 1);
  PoolAxes axes;
  for (int64_t i = 0; i < spatial_dims; ++i) {
    PoolAxis& axis = axes[axes.size() - spatial_dims + i];
    axis = {.input = shape[shape.rank() - spatial_dims + i],
            .kernel = kernel[i],
            .stride = stride[i],
            .padding = padding[i],
            .dilation = dilation[i]};
    PLAIT_CHECK(axis.padding <= axis.kernel / 2,
                "{}: expected padding of at most half the kernel size {}, but got {}", op, kernel,
                padding);
    axis.output = count_windows(axis, options.ceil_mode);
    PLAIT_CHECK(axis.output > 0 && !has_empty_window(axis),
                "{}: expected an input large enough for kernel size {}, padding {} and dilation "
                "{}, but got shape {}",
                op, kernel, padding, dilation, shape);
  }
  return axes;
}

Dims unpooled_size(std::string_view op, const Dims& shape, int64_t spatial_dims,
                   const Dims& kernel_size, const MaxUnpoolOptions& options) {
  check_input<Error>(op, shape, spatial_dims);
  const Dims kernel = per_axis(op, "kernel_size", kernel_size, spatial_dims, 1);
  const Dims stride =
      options.stride.empty() ? kernel : per_axis(op, "stride", options.stride, spatial_dims, 1);
  const Dims padding = per_axis(op, "padding", options.padding, spatial_dims, 0);
  const Dims pooled =
      per_axis(op, "input sizes", Dims(shape.end() - spatial_dims, shape.end()), spatial_dims, 1);
  const Dims& asked = options.output_size;
  PLAIT_CHECK_AS(ValueError,
                 asked.empty() || asked.rank() == spatial_dims || asked.rank() == spatial_dims + 2,
                 "{}: expected an output_size of {} or {} elements, but got {}", op, spatial_dims,
                 spatial_dims + 2, asked);
  Dims sizes;
  for (int64_t i = 0; i < spatial_dims; ++i) {
    const int64_t usual = (pooled[i] - 1) * stride[i] + kernel[i] - 2 * padding[i];
    const int64_t size = asked.empty() ? usual : asked[asked.rank() - spatial_dims + i];
    const int64_t least = std::max<int64_t>(usual - stride[i] + 1, 0);
    PLAIT_CHECK_AS(ValueError, size >= least && size < usual + stride[i],
                   "{}: expected an output size from {} to {} in spatial dimension {}, but got {}",
                   op, least, usual + stride[i] - 1, i, size);
    sizes.push_back(size);
  }
  return sizes;
}

template <typename Exception>
PoolAxes adaptive_axes(std::string_view op, const Dims& shape, int64_t spatial_dims,
                       const Dims& output_size) {
  check_input<Exception>(op, shape, spatial_dims);
  const Dims output = per_axis<Exception>(op, "output_size", output_size, spatial_dims, 0);
  PoolAxes axes;
  for (int64_t i = 0; i < spatial_dims; ++i) {
    axes[axes.size() - spatial_dims + i] = {
        .input = shape[shape.rank() - spatial_dims + i], .output = output[i], .adaptive = true};
  }
  return axes;
}

template PoolAxes adaptive_axes<Error>(std::string_view, const Dims&, int64_t, const Dims&);
template PoolAxes adaptive_axes<ValueError>(std::string_view, const Dims&, int64_t, const Dims&);

bool is_sound(const PoolAxis& axis) {
  if (axis.input < 1 || axis.input >= int64_t{1} << 60 || axis.output < 0) return false;
  if (!axis.part.is_whole()) {
    if (!is_sound(axis.part.whole_of(axis)) || !lies_in_whole(axis)) return false;
    for (int64_t i = 0; i < axis.output; ++i) {
      const PoolWindow window = axis.window(i);
      if (window.start < 0 || window.start + (window.taps - 1) * axis.dilation >= axis.input) {
        return false;
      }
    }
    return true;
  }
  const auto [least, most] = std::minmax({axis.kernel, axis.stride, axis.dilation});
  if (axis.adaptive) return least == 1 && most == 1 && axis.output <= kMaxArgument;
  return least >= 1 && most <= kMaxArgument && axis.padding >= 0 &&
         axis.padding <= axis.kernel / 2 && axis.output <= count_windows(axis, true) &&
         !has_empty_window(axis);
}

Dims resized(Dims shape, const PoolAxes& axes, int64_t PoolAxis::*size) {
  for (size_t i = 2; i < shape.size(); ++i) shape[i] = axes[axes.size() + i - shape.size()].*size;
  return shape;
}

int64_t box_taps(const PoolAxes& axes) {
  return axes[0].max_taps() * axes[1].max_taps() * axes[2].max_taps();
}

Tensor window_starts(const PoolAxes& axes, Device device) {
  return flat_positions(axes, [&](const PoolAxis& axis) {
    return per_window(axis, device, [](const PoolWindow& window) { return window.start; });
  });
}

Tensor tap_offsets(const PoolAxes& axes, Device device) {
  return flat_positions(
      axes, [&](const PoolAxis& axis) { return tap_numbers(axis, device) * axis.dilation; });
}

Tensor tap_mask(const PoolAxes& axes, Device device) {
  Tensor mask = full({1, 1}, true, {.device = device});
  for (const PoolAxis& axis : axes) {
    const Tensor taps =
        per_window(axis, device, [](const PoolWindow& window) { return window.taps; });
    const Tensor both =
        mask.unsqueeze(1).unsqueeze(3) & (tap_numbers(axis, device) < taps.view({-1, 1, 1}));
    mask = both.flatten(2).flatten(0, 1);
  }
  return mask;
}

Tensor window_divisors(const AvgPoolAttributes& attributes, Device device) {
  Tensor divisors = full({}, attributes.divisor_override.value_or(1), {.device = device});
  for (const PoolAxis& axis : attributes.axes) {
    divisors = divisors.unsqueeze(-1) * per_window(axis, device, [&](const PoolWindow& window) {
                 return attributes.divisor_override ? 1 : attributes.counted_taps(window);
               });
  }
  return divisors.flatten();
}

}  // namespace plait

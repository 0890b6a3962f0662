#include "plait/ops/patches.h"

#include <limits>
#include <string_view>

#include "core/check.h"
#include "core/dispatch.h"
#include "core/layout.h"
#include "core/split.h"
#include "core/tracer.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Keeps products of two arguments within 64 bits.
constexpr int64_t kMaxArgument = std::numeric_limits<int32_t>::max();

/// A copy of `parts` in `shape`, with channels-last strides if `model` has them. Dimensions 1 to
/// `channel_dims` of `parts` become the channels.
Tensor merged(const Tensor& parts, int64_t channel_dims, const Dims& shape, const Tensor& model) {
  if (model.dim() != 4 || model.is_contiguous() ||
      !model.is_contiguous(MemoryFormat::ChannelsLast)) {
    return parts.clone(MemoryFormat::Contiguous).view(shape);
  }
  Tensor moved = parts;
  for (int64_t i = 0; i < channel_dims; ++i) moved = movedim(moved, 1, -1);
  return moved.clone(MemoryFormat::Contiguous)
      .view({shape[0], shape[2], shape[3], shape[1]})
      .permute({0, 3, 1, 2});
}

/// The number of images, as all dimensions before the last three count.
int64_t check_shuffle(std::string_view op, const Tensor& input, int64_t factor) {
  PLAIT_CHECK(input.dim() >= 3, "{}: expected at least 3 dimensions, but got shape {}", op,
              input.shape());
  PLAIT_CHECK(factor > 0 && factor <= kMaxArgument,
              "{}: expected a factor from 1 to {}, but got {}", op, kMaxArgument, factor);
  return Dims(input.shape().begin(), input.shape().end() - 3).product();
}

Dims with_image_size(const Tensor& input, int64_t channels, int64_t height, int64_t width) {
  Dims shape(input.shape().begin(), input.shape().end() - 3);
  for (const int64_t size : {channels, height, width}) shape.push_back(size);
  return shape;
}

Dims pair_of(std::string_view op, std::string_view name, const Dims& values, int64_t least) {
  PLAIT_CHECK(values.rank() == 1 || values.rank() == 2,
              "{}: expected {} to be one number or two, but got {}", op, name, values);
  for (const int64_t value : values) {
    PLAIT_CHECK(value >= least && value <= kMaxArgument,
                "{}: expected {} between {} and {}, but got {}", op, name, least, kMaxArgument,
                values);
  }
  return {values.front(), values.back()};
}

/// The patches that slide over a padded image.
class Patches {
 public:
  Patches(std::string_view op, const Dims& image_size, const Dims& kernel_size,
          const PatchOptions& options)
      : size_(image_size),
        kernel_(pair_of(op, "kernel_size", kernel_size, 1)),
        dilation_(pair_of(op, "dilation", options.dilation, 1)),
        padding_(pair_of(op, "padding", options.padding, 0)),
        stride_(pair_of(op, "stride", options.stride, 1)) {
    for (size_t d = 0; d < 2; ++d) {
      padded_.push_back(size_[d] + 2 * padding_[d]);
      const int64_t room = padded_[d] - (kernel_[d] - 1) * dilation_[d] - 1;
      PLAIT_CHECK(room >= 0,
                  "{}: expected an image large enough for kernel size {}, dilation {} and padding "
                  "{}, but got size {}",
                  op, kernel_, dilation_, padding_, size_);
      counts_.push_back(room / stride_[d] + 1);
    }
    check_shape(op, padded_);
    check_shape(op, {kernel_[0], kernel_[1], counts_[0], counts_[1]});
  }

  int64_t area() const { return kernel_.product(); }
  int64_t count() const { return counts_.product(); }

  /// (area * count): where each element of each patch lies in a flattened padded channel.
  Tensor positions(Device device) const {
    const auto along = [&](size_t d) {
      return (arange(kernel_[d], {.device = device}) * dilation_[d]).unsqueeze(1) +
             arange(counts_[d], {.device = device}) * stride_[d];
    };
    return ((along(0) * padded_[1]).unsqueeze(1).unsqueeze(3) + along(1).unsqueeze(1)).flatten();
  }

  /// Adds (N, C, area * count) to the positions of a padded image, with one pass for each tap.
  void add_by_taps(const Tensor& padded, const Tensor& patches) const {
    const Tensor taps = unflatten(patches, 2, {area(), counts_[0], counts_[1]});
    for (int64_t tap = 0; tap < area(); ++tap) {
      Tensor covered = padded;
      for (const int64_t d : {0, 1}) {
        const int64_t first = (d == 0 ? tap / kernel_[1] : tap % kernel_[1]) * dilation_[d];
        covered =
            slice(covered, 2 + d, first, first + (counts_[d] - 1) * stride_[d] + 1, stride_[d]);
      }
      covered.add_(taps.select(2, tap));
    }
  }
  /// Whether those passes are long, and run along memory.
  bool suits_taps(int64_t planes) const {
    return stride_[1] == 1 && counts_[1] >= 16 && planes * count() >= 1 << 15;
  }

  Tensor padded_zeros(int64_t batch, int64_t channels, const TensorOptions& options) const {
    return zeros({batch, channels, padded_[0], padded_[1]}, options);
  }
  Tensor crop(const Tensor& padded) const {
    return padded.narrow(2, padding_[0], size_[0]).narrow(3, padding_[1], size_[1]);
  }
  Tensor pad(const Tensor& image) const {
    if (padded_ == size_) return image;
    Tensor padded = padded_zeros(image.size(0), image.size(1), image.options());
    crop(padded).copy_(image);
    return padded;
  }

 private:
  Dims size_;
  Dims kernel_;
  Dims dilation_;
  Dims padding_;
  Dims stride_;
  Dims padded_;
  Dims counts_;
};

}  // namespace

Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  const int64_t images = check_shuffle("pixel_shuffle", input, r);
  PLAIT_CHECK(input.size(-3) % (r * r) == 0,
              "pixel_shuffle: expected channels that are divisible by {}, the factor's square, but "
              "got shape {}",
              r * r, input.shape());
  const int64_t channels = input.size(-3) / (r * r);
  const int64_t height = input.size(-2);
  const int64_t width = input.size(-1);
  const Tensor parts = input.reshape({images, channels, r, r, height, width});
  return merged(parts.permute({0, 1, 4, 2, 5, 3}), 1,
                with_image_size(input, channels, height * r, width * r), input);
}

Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  const int64_t images = check_shuffle("pixel_unshuffle", input, r);
  PLAIT_CHECK(input.size(-2) % r == 0 && input.size(-1) % r == 0,
              "pixel_unshuffle: expected a height and a width that are divisible by {}, but got "
              "shape {}",
              r, input.shape());
  const int64_t channels = input.size(-3);
  const int64_t height = input.size(-2) / r;
  const int64_t width = input.size(-1) / r;
  const Tensor parts = input.reshape({images, channels, height, r, width, r});
  return merged(parts.permute({0, 1, 3, 5, 2, 4}), 3,
                with_image_size(input, channels * r * r, height, width), input);
}

Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  PLAIT_CHECK(input.dim() >= 3, "channel_shuffle: expected at least 3 dimensions, but got shape {}",
              input.shape());
  PLAIT_CHECK(groups > 0 && input.size(1) % groups == 0,
              "channel_shuffle: expected channels that are divisible by positive groups, but got "
              "shape {} and groups={}",
              input.shape(), groups);
  const Tensor parts = unflatten(input, 1, {groups, input.size(1) / groups});
  return merged(parts.transpose(1, 2), 2, input.shape(), input);
}

Tensor im2col(const Tensor& input, const Dims& kernel_size, const PatchOptions& options) {
  PLAIT_CHECK((input.dim() == 3 || input.dim() == 4) &&
                  Dims(input.shape().end() - 3, input.shape().end()).product() > 0,
              "unfold: expected a 3-D or 4-D input that is empty only in its batch, but got shape "
              "{}",
              input.shape());
  if (input.dim() == 3) return im2col(input.unsqueeze(0), kernel_size, options).squeeze(0);
  const Patches patches("unfold", {input.size(2), input.size(3)}, kernel_size, options);
  return index_select(patches.pad(input).flatten(2), 2, patches.positions(input.device()))
      .reshape({input.size(0), input.size(1) * patches.area(), patches.count()});
}

Tensor col2im(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
              const PatchOptions& options) {
  PLAIT_CHECK((input.dim() == 2 || input.dim() == 3) && input.size(-2) > 0,
              "fold: expected a 2-D or 3-D input that is empty only in its batch, but got shape {}",
              input.shape());
  if (input.dim() == 2) {
    return col2im(input.unsqueeze(0), output_size, kernel_size, options).squeeze(0);
  }
  const Patches patches("fold", pair_of("fold", "output_size", output_size, 0), kernel_size,
                        options);
  PLAIT_CHECK(input.size(1) % patches.area() == 0 && input.size(2) == patches.count(),
              "fold: expected an input of shape [N, C * {}, {}], but got {}", patches.area(),
              patches.count(), input.shape());
  const int64_t channels = input.size(1) / patches.area();
  const Tensor padded = patches.padded_zeros(input.size(0), channels, input.options());
  const Tensor terms = input.reshape({input.size(0), channels, patches.area() * patches.count()});
  // A graph or a gradient would get nodes for each tap, and a half type would round each sum.
  const bool is_plain = input.device().is_cpu() && !is_half(input.dtype()) && !is_recording() &&
                        !may_be_differentiated(input) && !is_transformed(input) &&
                        !is_split_tensor(input);
  if (is_plain && patches.suits_taps(input.size(0) * channels)) {
    patches.add_by_taps(padded, terms);
    return patches.crop(padded).contiguous();
  }
  const Tensor sums = index_add(padded.flatten(2), 2, patches.positions(input.device()), terms);
  return patches.crop(sums.view(padded.shape())).contiguous();
}

}  // namespace plait

#include "ops/convolution/batching.h"

#include "plait/ops/layout_views.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pad.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// From (..., spatial dimensions, C), gives (..., positions, taps, C).
Tensor windows_of(const ConvolutionGeometry& geometry, const Tensor& images) {
  Dims borders{0, 0};
  for (size_t d = geometry.rank(); d-- > 0;) {
    borders.push_back(geometry.padding[d]);
    borders.push_back(geometry.padding_after(d));
  }
  Tensor windows = pad(images, borders);
  const int64_t channels = images.dim() - 1;
  const int64_t first = channels - static_cast<int64_t>(geometry.rank());
  for (size_t d = 0; d < geometry.rank(); ++d) {
    windows =
        unfold(windows, first + static_cast<int64_t>(d), geometry.span(d), geometry.stride[d]);
    windows = slice(windows, -1, {}, {}, geometry.dilation[d]);
  }
  return movedim(windows, channels, -1);
}

}  // namespace

bool is_worth_a_call(const ConvolutionGeometry& geometry, int64_t images, const Dims& weight) {
  constexpr double kMultiplications = 1 << 25;
  return static_cast<double>(images * geometry.output_size.product()) *
             static_cast<double>(weight.product()) >=
         kMultiplications;
}

Tensor samples_as_groups(const Batch& batch, size_t input) {
  return batch.expanded(input).transpose(0, 1).flatten(1, 2);
}

Tensor groups_as_samples(const Tensor& result, int64_t size) {
  return unflatten(result, 1, {size, result.size(1) / size}).transpose(0, 1);
}

bool suits_patches(const ConvolutionGeometry& geometry, const Dims& weight) {
  constexpr int64_t kFewestFilters = 8;
  return geometry.groups == 1 && weight[0] >= kFewestFilters && geometry.output_size.product() > 0;
}

TensorList weight_gradients_from_patches(const ConvolutionGeometry& geometry, const Batch& batch,
                                         bool with_bias) {
  const auto spatial = static_cast<int64_t>(geometry.rank());
  // Channels go last, where they already lie in memory. An input that all samples share stays one.
  const Tensor windows = windows_of(geometry, movedim(batch.inputs[0], -spatial - 1, -1));
  const Tensor patches = windows.flatten(-spatial - 1).flatten(-spatial - 2, -2);
  const Tensor grads = movedim(batch.expanded(1), 2, -1).flatten(1, -2);
  Dims filter = geometry.kernel_size;
  filter.push_back(windows.size(-1));
  TensorList results{movedim(unflatten(matmul(grads.transpose(1, 2), patches), 2, filter), -1, 2)};
  if (with_bias) results.push_back(sum(grads, 1));
  return results;
}

}  // namespace plait

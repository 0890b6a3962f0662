#include "core/blocked.h"

#include "core/copy.h"
#include "core/dispatch.h"

namespace plait {
namespace {

/// The view as (N, blocks, channels of each, positions), from block `first` on.
TensorView blocks_of(const TensorView& view, int64_t first, int64_t blocks, int64_t channels) {
  const ImageShape image = ImageShape::lifted(view.shape);
  Layout layout{{image.batch, blocks, channels, image.positions}, {}, view.offset};
  if (view.blocked) {
    layout.strides = {image.blocked_elements() / image.batch, image.positions * kChannelBlock, 1,
                      kChannelBlock};
  } else {
    const Dims strides = view.viewed_as(image.dims()).value().strides;
    layout.strides = {strides[0], strides[1] * kChannelBlock, strides[1], strides[2]};
  }
  layout.offset += first * layout.strides[1];
  return view.with(layout);
}

}  // namespace

ImageShape ImageShape::of(const Dims& shape) {
  return {shape[0], shape[1], Dims(shape.begin() + 2, shape.end()).product()};
}

ImageShape ImageShape::lifted(const Dims& shape) {
  if (shape.rank() > 3) return of(shape);
  if (shape.empty()) return {1, 1, 1};
  return {1, shape[0], Dims(shape.begin() + 1, shape.end()).product()};
}

TensorView flat_memory(const TensorView& blocked) {
  return blocked.with(Layout::contiguous(ImageShape::lifted(blocked.shape).blocked_elements()));
}

void copy_blocked(Backend& backend, const TensorView& destination, const TensorView& source) {
  if (destination.numel() == 0) return;
  const int64_t channels = ImageShape::lifted(destination.shape).channels;
  const int64_t whole = channels / kChannelBlock;
  const int64_t rest = channels % kChannelBlock;
  copy_elements(backend, blocks_of(destination, 0, whole, kChannelBlock),
                blocks_of(source, 0, whole, kChannelBlock));
  copy_elements(backend, blocks_of(destination, whole, 1, rest), blocks_of(source, whole, 1, rest));
  if (destination.blocked) clear_padding(backend, destination);
}

void clear_padding(Backend& backend, const TensorView& blocked) {
  const int64_t channels = ImageShape::lifted(blocked.shape).channels;
  const int64_t rest = channels % kChannelBlock;
  if (rest == 0 || blocked.numel() == 0) return;
  TensorView padding = blocks_of(blocked, channels / kChannelBlock, 1, kChannelBlock - rest);
  padding.offset += rest;
  const ProgramInput zero{nullptr, 0};
  backend.run(
      {identity_program(), compute_dtype(blocked.dtype), padding.shape, {&zero, 1}, {&padding, 1}});
}

namespace {

/// A distance in the row-major array, split over its three axes.
struct Step {
  int64_t sample;
  int64_t channel;
  int64_t position;
};

Step split(int64_t distance, const ImageShape& shape) {
  const int64_t planes = distance / shape.positions;
  return {planes / shape.channels, planes % shape.channels, distance % shape.positions};
}

int64_t physical_distance(const Step& step, const ImageShape& shape) {
  return (step.sample * shape.positions + step.position) * shape.channels + step.channel;
}

}  // namespace

// The physical place is linear in the indices as long as no axis carries into the next.
std::optional<Layout> channels_last_layout(const Layout& layout, const ImageShape& shape) {
  Layout physical = layout;
  Step last = split(layout.offset, shape);
  physical.offset = physical_distance(last, shape);
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    const Step step = split(layout.strides[d], shape);
    physical.strides[d] = physical_distance(step, shape);
    last.channel += step.channel * (layout.shape[d] - 1);
    last.position += step.position * (layout.shape[d] - 1);
  }
  if (last.channel >= shape.channels || last.position >= shape.positions) return std::nullopt;
  return physical;
}

}  // namespace plait

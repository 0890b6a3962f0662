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

}  // namespace plait

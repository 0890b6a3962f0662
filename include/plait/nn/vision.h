#pragma once

// The layers that resize and rearrange images. They have no parameters.

#include <cstdint>
#include <utility>

#include "plait/nn/module.h"
#include "plait/ops/patches.h"
#include "plait/ops/resampling.h"

namespace plait::nn {

/// `Upsample({.scale_factor = {2}, .mode = InterpolationMode::Bilinear})`; see `interpolate`.
class Upsample : public Layer {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Tensor forward(const Tensor& input) override { return interpolate(input, options_); }

 private:
  InterpolateOptions options_;
};

template <Tensor (*kFunction)(const Tensor&, int64_t)>
class Shuffle : public Layer {
 public:
  explicit Shuffle(int64_t factor) : factor_(factor) {}
  Tensor forward(const Tensor& input) override { return kFunction(input, factor_); }

 private:
  int64_t factor_;
};

using PixelShuffle = Shuffle<pixel_shuffle>;
using PixelUnshuffle = Shuffle<pixel_unshuffle>;
using ChannelShuffle = Shuffle<channel_shuffle>;

}  // namespace plait::nn

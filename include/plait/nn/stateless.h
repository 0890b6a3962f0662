#pragma once

// The layers that have no parameters.

#include <cstdint>
#include <utility>

#include "plait/nn/module.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/pooling.h"
#include "plait/ops/random.h"
#include "plait/ops/softmax.h"
#include "plait/ops/views.h"

namespace plait::nn {

class Identity : public Layer {
 public:
  Tensor forward(const Tensor& input) override { return input; }
};

/// Merges a run of dimensions; by default all but the batch.
class Flatten : public Layer {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1)
      : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor forward(const Tensor& input) override { return input.flatten(start_dim_, end_dim_); }

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// Splits one dimension into `sizes`.
class Unflatten : public Layer {
 public:
  Unflatten(int64_t dim, Dims sizes) : dim_(dim), sizes_(std::move(sizes)) {}
  Tensor forward(const Tensor& input) override { return unflatten(input, dim_, sizes_); }

 private:
  int64_t dim_;
  Dims sizes_;
};

/// Makes a layer of any function of one tensor.
template <Tensor (*kFunction)(const Tensor&)>
class Activation : public Layer {
 public:
  Tensor forward(const Tensor& input) override { return kFunction(input); }
};

using ReLU = Activation<relu>;
using SiLU = Activation<silu>;
using Sigmoid = Activation<sigmoid>;
using Tanh = Activation<tanh>;

class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor forward(const Tensor& input) override { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

class GELU : public Layer {
 public:
  explicit GELU(GeluApproximation approximate = GeluApproximation::None)
      : approximate_(approximate) {}
  Tensor forward(const Tensor& input) override { return gelu(input, approximate_); }

 private:
  GeluApproximation approximate_;
};

template <auto kFunction>
class AlongDimension : public Layer {
 public:
  explicit AlongDimension(int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& input) override { return kFunction(input, dim_, {}); }

 private:
  int64_t dim_;
};

using Softmax = AlongDimension<softmax>;
using LogSoftmax = AlongDimension<log_softmax>;

/// In training, zeroes each element with probability `p` and scales the rest to keep the mean.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5) : p_(p) {}
  Tensor forward(const Tensor& input) override { return dropout(input, p_, training()); }

 private:
  double p_;
};

template <auto kFunction, typename Options>
class Pool : public Layer {
 public:
  explicit Pool(Dims kernel_size, Options options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  Tensor forward(const Tensor& input) override { return kFunction(input, kernel_size_, options_); }

 private:
  Dims kernel_size_;
  Options options_;
};

using MaxPool1d = Pool<max_pool1d, MaxPoolOptions>;
using MaxPool2d = Pool<max_pool2d, MaxPoolOptions>;
using MaxPool3d = Pool<max_pool3d, MaxPoolOptions>;
using AvgPool1d = Pool<avg_pool1d, AvgPoolOptions>;
using AvgPool2d = Pool<avg_pool2d, AvgPoolOptions>;
using AvgPool3d = Pool<avg_pool3d, AvgPoolOptions>;

template <auto kFunction>
class AdaptivePool : public Layer {
 public:
  explicit AdaptivePool(Dims output_size) : output_size_(std::move(output_size)) {}
  Tensor forward(const Tensor& input) override { return kFunction(input, output_size_); }

 private:
  Dims output_size_;
};

using AdaptiveAvgPool1d = AdaptivePool<adaptive_avg_pool1d>;
using AdaptiveAvgPool2d = AdaptivePool<adaptive_avg_pool2d>;
using AdaptiveAvgPool3d = AdaptivePool<adaptive_avg_pool3d>;
using AdaptiveMaxPool1d = AdaptivePool<adaptive_max_pool1d>;
using AdaptiveMaxPool2d = AdaptivePool<adaptive_max_pool2d>;
using AdaptiveMaxPool3d = AdaptivePool<adaptive_max_pool3d>;

}  // namespace plait::nn

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/normalization/batch_norm_loops.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/batch_norm.h"

namespace plait::cpu {
namespace {

using PerChannel = std::vector<double>;

TensorView view_of(const PerChannel& values) {
  return {const_cast<double*>(values.data()), DType::Float64, Layout::contiguous(values.size())};
}

/// The values of a tensor of shape (C), or `absent` for each if it was left out.
PerChannel read(const TensorView& tensor, int64_t channels, double absent = 0) {
  PerChannel values(channels, absent);
  if (tensor.defined) copy(view_of(values), tensor);
  return values;
}

PerChannel inverse_deviation(const TensorView& variance, double eps) {
  PerChannel values = read(variance, variance.numel());
  for (double& value : values) value = 1 / std::sqrt(value + eps);
  return values;
}

/// How the elements of a dense (N, C, ...) array form rows that suit vectors, whatever C is.
///
/// The array is cut into runs, and those into rows of `period` elements. Run r is of kind
/// r % `kinds`. Its columns belong to the channels from number `kind` on, cyclically, each
/// `repeat` times in succession.
struct Tiling {
  int64_t period = 0;
  int64_t run_length = 0;
  int64_t repeat = 1;
  int64_t kinds = 1;
};

Tiling tile(const Dims& shape, Order order) {
  // Rows this long hide the latency of adding to sums in memory.
  constexpr int64_t kMinPeriod = 64;
  constexpr int64_t kWidestVector = 16;
  const int64_t channels = shape[1];
  const int64_t positions = shape.product() / (shape[0] * channels);
  if (order == Order::RowMajor && positions >= 4 * kMinPeriod) {
    return {.period = kMinPeriod, .run_length = positions, .repeat = kMinPeriod, .kinds = channels};
  }
  const int64_t repeat = order == Order::RowMajor ? positions : 1;
  int64_t period = channels * repeat;
  if (period < 2 * kMinPeriod) period = std::lcm(period, kWidestVector);
  period *= ceil_div(2 * kMinPeriod, period);
  return {.period = period, .run_length = shape.product(), .repeat = repeat};
}

/// Runs the loops of batch_norm_loops.h over a non-empty input and, optionally, its gradient.
class ChannelPass {
 public:
  ChannelPass(const TensorView& input, const TensorView& grad,
              std::initializer_list<std::reference_wrapper<const PerChannel>> coefficients)
      : dtype_(compute_dtype(input.dtype)),
        stored_(input.dtype == DType::BFloat16 && (!grad.defined || grad.dtype == input.dtype)
                    ? input.dtype
                    : dtype_),
        order_(nearest_order(input)),
        channels_(input.shape[1]),
        tiling_(tile(input.shape, order_)),
        rows_per_run_(ceil_div(tiling_.run_length, tiling_.period)),
        rows_(input.numel() / tiling_.run_length * rows_per_run_),
        input_(input, stored_, order_),
        grad_(grad, stored_, order_),
        bytes_per_kind_(std::ssize(coefficients) * tiling_.period * itemsize(dtype_)),
        coefficients_(tiling_.kinds * bytes_per_kind_) {
    dispatch_float(dtype_, [&]<typename T>() {
      T* list = coefficients_.data<T>();
      for (int64_t kind = 0; kind < tiling_.kinds; ++kind) {
        for (const PerChannel& values : coefficients) {
          for_each_channel(kind, [&](int64_t channel, int64_t column) {
            std::fill_n(list + column, tiling_.repeat, static_cast<T>(values[channel]));
          });
          list += tiling_.period;
        }
      }
    });
  }

  void write(const TensorView& output, void (*loop)(const ChannelStretch&)) const {
    const StagedOutput staged(output, stored_, order_);
    parallel_for(rows_, grain_for(tiling_.period), [&](int64_t begin, int64_t end) {
      for_each_stretch(begin, end, staged.data<std::byte>(),
                       [&](const ChannelStretch& stretch, int64_t /*kind*/) { loop(stretch); });
    });
    staged.commit();
  }

  /// The loop's two sums for each channel.
  std::pair<PerChannel, PerChannel> sum(void (*loop)(const ChannelStretch&, double*, void*)) const {
    // The chunks depend on the shape alone, so that the thread count cannot change the rounding.
    constexpr int64_t kMaxChunks = 128;
    constexpr int64_t kMinChunkRows = 32;
    const int64_t period = tiling_.period;
    const int64_t chunk_rows =
        std::max({kMinChunkRows, 2 * grain_for(period), ceil_div(rows_, kMaxChunks)});
    const int64_t chunks = ceil_div(rows_, chunk_rows);
    std::vector<double> chunk_sums(chunks * 2 * channels_);
    parallel_for(chunks, 1, [&](int64_t first_chunk, int64_t last_chunk) {
      const Scratch scratch(5 * period * itemsize(DType::Float64));
      auto* columns = scratch.data<double>();
      // Backwards, since the pass before left its end in cache, and the next one wants the start.
      for (int64_t chunk = last_chunk; chunk-- > first_chunk;) {
        double* sums = &chunk_sums[chunk * 2 * channels_];
        const int64_t begin = chunk * chunk_rows;
        const auto add_stretch = [&](const ChannelStretch& stretch, int64_t kind) {
          std::fill_n(columns, 2 * period, 0.0);
          loop(stretch, columns, columns + 2 * period);
          add_columns(kind, columns, sums);
          add_columns(kind, columns + period, sums + channels_);
        };
        for_each_stretch(begin, std::min(rows_, begin + chunk_rows), nullptr, add_stretch);
      }
    });
    PerChannel first(channels_);
    PerChannel second(channels_);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const double* sums = &chunk_sums[chunk * 2 * channels_];
      for (int64_t channel = 0; channel < channels_; ++channel) {
        first[channel] += sums[channel];
        second[channel] += sums[channels_ + channel];
      }
    }
    return {std::move(first), std::move(second)};
  }

 private:
  /// Calls `body(channel, column)` with the first of each `repeat` columns.
  template <typename Body>
  void for_each_channel(int64_t kind, const Body& body) const {
    int64_t channel = kind;
    for (int64_t column = 0; column < tiling_.period; column += tiling_.repeat) {
      body(channel, column);
      if (++channel == channels_) channel = 0;
    }
  }

  void add_columns(int64_t kind, const double* columns, double* sums) const {
    for_each_channel(kind, [&](int64_t channel, int64_t column) {
      sums[channel] += std::reduce(columns + column, columns + column + tiling_.repeat);
    });
  }

  /// Calls `body(stretch, kind)` for the part of each run that lies in rows [begin, end).
  void for_each_stretch(int64_t begin, int64_t end, std::byte* output,
                        FunctionRef<void(const ChannelStretch&, int64_t)> body) const {
    for (int64_t row = begin; row < end;) {
      const int64_t run = row / rows_per_run_;
      const int64_t kind = run % tiling_.kinds;
      const int64_t rows = std::min(end, (run + 1) * rows_per_run_) - row;
      const int64_t start = row % rows_per_run_ * tiling_.period;
      const int64_t bytes = (run * tiling_.run_length + start) * itemsize(stored_);
      const auto at = [&](std::byte* data) { return data == nullptr ? nullptr : data + bytes; };
      body({.dtype = stored_,
            .length = std::min(rows * tiling_.period, tiling_.run_length - start),
            .period = tiling_.period,
            .input = at(input_.data<std::byte>()),
            .grad = at(grad_.data<std::byte>()),
            .output = at(output),
            .coefficients = coefficients_.data<std::byte>() + kind * bytes_per_kind_},
           kind);
      row += rows;
    }
  }

  DType dtype_;
  DType stored_;
  Order order_;
  int64_t channels_;
  Tiling tiling_;
  int64_t rows_per_run_;
  int64_t rows_;
  StagedInput input_;
  StagedInput grad_;
  int64_t bytes_per_kind_;
  Scratch coefficients_;
};

void statistics(const BatchNormStatisticsAttributes& /*attributes*/, ViewSpan inputs,
                ViewSpan outputs) {
  const TensorView& input = inputs[0];
  const int64_t channels = input.shape[1];
  const int64_t count = input.numel() / channels;
  // Sums of deviations from each channel's first value do not cancel as sums of the values would.
  const PerChannel pivot = read(input.with({channels, input.strides[1], input.offset}), channels);
  auto [mean, variance] = ChannelPass(input, {}, {pivot}).sum(sum_deviations);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double shift = mean[channel] / static_cast<double>(count);
    mean[channel] = pivot[channel] + shift;
    variance[channel] =
        std::max(variance[channel] / static_cast<double>(count) - shift * shift, 0.0);
  }
  copy(outputs[0], view_of(mean));
  copy(outputs[1], view_of(variance));
}

void batch_norm(const BatchNormAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const int64_t channels = inputs[0].shape[1];
  const PerChannel mean = read(inputs[1], channels);
  PerChannel scale = inverse_deviation(inputs[2], attributes.eps);
  const PerChannel weight = read(inputs[3], channels, 1);
  const PerChannel bias = read(inputs[4], channels);
  for (int64_t channel = 0; channel < channels; ++channel) scale[channel] *= weight[channel];
  ChannelPass(inputs[0], {}, {mean, scale, bias}).write(outputs[0], normalize);
}

void gradient_sums(const BatchNormGradientSumsAttributes& attributes, ViewSpan inputs,
                   ViewSpan outputs) {
  if (inputs[0].numel() == 0) {
    for (const TensorView& output : outputs) fill(output, 0);
    return;
  }
  const int64_t channels = inputs[0].shape[1];
  const PerChannel mean = read(inputs[2], channels);
  const PerChannel scale = inverse_deviation(inputs[3], attributes.eps);
  auto [bias_grad, weight_grad] = ChannelPass(inputs[1], inputs[0], {mean}).sum(sum_gradients);
  for (int64_t channel = 0; channel < channels; ++channel) weight_grad[channel] *= scale[channel];
  copy(outputs[0], view_of(weight_grad));
  copy(outputs[1], view_of(bias_grad));
}

void input_gradient(const BatchNormInputGradientAttributes& attributes, ViewSpan inputs,
                    ViewSpan outputs) {
  const int64_t channels = inputs[0].shape[1];
  const auto count = static_cast<double>(attributes.count);
  const PerChannel mean = read(inputs[2], channels);
  PerChannel scale = inverse_deviation(inputs[3], attributes.eps);
  const PerChannel weight = read(inputs[4], channels, 1);
  PerChannel slope = read(inputs[5], channels);
  PerChannel offset = read(inputs[6], channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    offset[channel] /= count;
    slope[channel] *= scale[channel] / count;
    scale[channel] *= weight[channel];
  }
  ChannelPass(inputs[1], inputs[0], {mean, scale, offset, slope})
      .write(outputs[0], project_gradient);
}

const KernelRegistration<BatchNormStatisticsAttributes, statistics> kStatistics;
const KernelRegistration<BatchNormAttributes, batch_norm> kBatchNorm;
const KernelRegistration<BatchNormGradientSumsAttributes, gradient_sums> kGradientSums;
const KernelRegistration<BatchNormInputGradientAttributes, input_gradient> kInputGradient;

}  // namespace
}  // namespace plait::cpu

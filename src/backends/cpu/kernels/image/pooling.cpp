#include "ops/attributes/pooling.h"

#include <algorithm>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/image/pooling_loops.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

enum class Direction : uint8_t { Forward, Backward };
using RowLoop = void (*)(const PoolPass&, int64_t, int64_t);

/// Holds every value of `dtype` exactly, 64-bit integers aside.
DType pooling_dtype(DType dtype) {
  return dtype == DType::Float32 || itemsize(dtype) <= 2 ? DType::Float32 : DType::Float64;
}

void tabulate_windows(PoolPass& pass) {
  for (size_t i = 0; i < pass.windows.size(); ++i) {
    pass.windows[i].resize(pass.axes[i].output);
    for (int64_t output = 0; output < pass.axes[i].output; ++output) {
      pass.windows[i][output] = pass.axes[i].window(output);
    }
  }
}

void tabulate_readers(PoolPass& pass) {
  for (size_t i = 0; i < pass.readers.size(); ++i) {
    const PoolAxis& axis = pass.axes[i];
    pass.readers[i].resize(axis.input);
    for (int64_t output = 0; output < axis.output; ++output) {
      const PoolWindow& window = pass.windows[i][output];
      for (int64_t tap = 0; tap < window.taps; ++tap) {
        pass.readers[i][window.start + tap * axis.dilation].push_back({output, tap});
      }
    }
  }
}

/// Completes `pass` and runs it. Row-major tensors are pooled as N * C images of one channel.
void run(PoolPass pass, RowLoop loop, Direction direction, Order order, const TensorView& source,
         const TensorView& destination) {
  pass.channels = order == Order::ChannelsLast ? source.shape[1] : 1;
  const bool takes_bfloat16 =
      pass.codes != nullptr && pass.code_dtype == DType::UInt8 && pass.channels > 1;
  pass.dtype = source.dtype == DType::BFloat16 && takes_bfloat16 ? source.dtype
                                                                 : pooling_dtype(source.dtype);
  const StagedInput from(source, pass.dtype, order);
  const StagedOutput to(destination, pass.dtype, order);
  pass.source = from.data<void>();
  pass.destination = to.data<void>();
  tabulate_windows(pass);
  if (direction == Direction::Backward) tabulate_readers(pass);

  const int64_t rows = destination.numel() / (destination.shape.back() * pass.channels);
  const int64_t work = std::max(source.numel(), destination.numel()) / rows;
  parallel_for(rows, grain_for(work), [&](int64_t begin, int64_t end) { loop(pass, begin, end); });
  to.commit();
}

void max_pool(const MaxPoolAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const Order order = nearest_order(inputs[0]);
  const StagedOutput codes(outputs[1], outputs[1].dtype, order);
  run({.axes = attributes.axes, .codes = codes.data<void>(), .code_dtype = outputs[1].dtype},
      max_pool_rows, Direction::Forward, order, inputs[0], outputs[0]);
  codes.commit();
}

void max_pool_backward(const MaxPoolBackwardAttributes& attributes, ViewSpan inputs,
                       ViewSpan outputs) {
  const Order order = nearest_order(outputs[0]);
  const StagedInput codes(inputs[1], inputs[1].dtype, order);
  run({.axes = attributes.axes, .codes = codes.data<void>(), .code_dtype = inputs[1].dtype},
      max_pool_backward_rows, Direction::Backward, order, inputs[0], outputs[0]);
}

void avg_pool(const AvgPoolAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  run({.axes = attributes.axes, .average = &attributes}, avg_pool_rows, Direction::Forward,
      nearest_order(inputs[0]), inputs[0], outputs[0]);
}

void avg_pool_backward(const AvgPoolBackwardAttributes& attributes, ViewSpan inputs,
                       ViewSpan outputs) {
  run({.axes = attributes.forward.axes, .average = &attributes.forward}, avg_pool_backward_rows,
      Direction::Backward, nearest_order(outputs[0]), inputs[0], outputs[0]);
}

const KernelRegistration<MaxPoolAttributes, max_pool> kMaxPool;
const KernelRegistration<MaxPoolBackwardAttributes, max_pool_backward> kMaxPoolBackward;
const KernelRegistration<AvgPoolAttributes, avg_pool> kAvgPool;
const KernelRegistration<AvgPoolBackwardAttributes, avg_pool_backward> kAvgPoolBackward;

}  // namespace
}  // namespace plait::cpu

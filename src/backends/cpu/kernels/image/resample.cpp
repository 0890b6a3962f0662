#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/image/resample_loops.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/resampling.h"

namespace plait::cpu {
namespace {

/// Transposing the matrix makes the gradient a gather too, so no two threads add to one element.
template <typename T>
ResampleMatrix<T> matrix_of(const ResampleAxis& axis, bool transposed) {
  std::vector<ResampleTap<T>> taps = axis.taps<T>();
  ResampleMatrix<T> matrix{std::vector<int64_t>((transposed ? axis.input : axis.output) + 1),
                           std::vector<int64_t>(taps.size()), std::vector<T>(taps.size()),
                           transposed ? axis.output : axis.input};
  for (ResampleTap<T>& tap : taps) {
    if (transposed) std::swap(tap.input, tap.output);
    ++matrix.starts[tap.output + 1];
  }
  std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
  std::vector<int64_t> next = matrix.starts;
  for (const ResampleTap<T>& tap : taps) {
    const int64_t place = next[tap.output]++;
    matrix.sources[place] = tap.input;
    matrix.weights[place] = tap.weight;
  }
  return matrix;
}

/// Row-major tensors are resampled as N * C images of one channel.
void resample(const ResampleAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView& input = inputs[0];
  const TensorView& output = outputs[0];
  const Order order = nearest_order(output.numel() >= input.numel() ? output : input);
  dispatch_float(input.dtype, [&]<typename T>() {
    const StagedInput from(input, dtype_of<T>(), order);
    const StagedOutput to(output, dtype_of<T>(), order);
    ResamplePass<T> pass{
        {}, order == Order::ChannelsLast ? input.shape[1] : 1, from.data<T>(), to.data<T>()};
    for (size_t i = 0; i < pass.matrices.size(); ++i) {
      pass.matrices[i] = matrix_of<T>(attributes.axes[i], attributes.transposed);
    }
    const int64_t rows = output.numel() / (output.shape.back() * pass.channels);
    parallel_for(rows, grain_for(std::max(input.numel(), output.numel()) / rows),
                 [&](int64_t begin, int64_t end) { resample_rows(pass, begin, end); });
    to.commit();
  });
}

const KernelRegistration<ResampleAttributes, resample> kResample;

}  // namespace
}  // namespace plait::cpu

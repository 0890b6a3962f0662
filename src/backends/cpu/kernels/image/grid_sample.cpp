#include "ops/attributes/grid_sample.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/image/grid_stencils.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

DType staged_dtype(const TensorView& tensor) { return compute_dtype(tensor.dtype); }

int64_t points_per_image(const TensorView& grid) {
  return grid.numel() / grid.shape[0] / grid.shape.back();
}

/// Roughly how many simple operations a point takes.
int64_t work_of(const GridSampleAttributes& attributes, const TensorView& input) {
  return (input.shape[1] + 4) * attributes.taps * attributes.taps;
}

void grid_sample(const GridSampleAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = staged_dtype(inputs[0]);
  const StagedInput input(inputs[0], dtype, nearest_order(inputs[0]));
  const StagedInput grid(inputs[1], dtype);
  const StagedOutput output(outputs[0], dtype, nearest_order(outputs[0]));
  const int64_t channels = inputs[0].shape[1];
  const int64_t points = points_per_image(inputs[1]);
  const Dims& from = input.view().strides;
  const Dims& to = output.view().strides;
  const int64_t rank = inputs[1].shape.back();
  dispatch_float(dtype, [&]<typename T>() {
    constexpr int64_t kRun = Stencils<T>::kRun;
    const int64_t runs = ceil_div(points, kRun);
    const auto sample = [&](int64_t begin, int64_t end) {
      Stencils<T> stencils;
      for (int64_t run = begin; run < end; ++run) {
        const int64_t image = run / runs;
        const int64_t first = run % runs * kRun;
        stencils.place(attributes, input.view(), grid.data<T>() + (image * points + first) * rank,
                       std::min(kRun, points - first), false);
        for (int64_t c = 0; c < channels; ++c) {
          stencils.sample(input.data<T>() + image * from[0] + c * from[1],
                          output.data<T>() + image * to[0] + c * to[1] + first * to.back(),
                          to.back());
        }
      }
    };
    parallel_for(inputs[0].shape[0] * runs, grain_for(kRun * work_of(attributes, inputs[0])),
                 sample);
  });
  output.commit();
}

/// One thread takes a whole image, so that its sums have one order.
void grid_sample_backward(const GridSampleBackwardAttributes& attributes, ViewSpan inputs,
                          ViewSpan outputs) {
  const DType dtype = staged_dtype(inputs[1]);
  const Order order = nearest_order(inputs[1]);
  const StagedInput grad(inputs[0], dtype, nearest_order(inputs[0]));
  const StagedInput input(inputs[1], dtype, order);
  const StagedInput grid(inputs[2], dtype);
  const StagedOutput input_grad(outputs[0], dtype, order);
  const StagedOutput grid_grad(outputs[1], dtype);
  fill(input_grad.view(), 0);
  const int64_t channels = inputs[1].shape[1];
  const int64_t points = points_per_image(inputs[2]);
  const Dims& from = input.view().strides;
  const Dims& to = grad.view().strides;
  const int64_t rank = inputs[2].shape.back();
  dispatch_float(dtype, [&]<typename T>() {
    constexpr int64_t kRun = Stencils<T>::kRun;
    const auto differentiate = [&](int64_t begin, int64_t end) {
      Stencils<T> stencils;
      for (int64_t image = begin; image < end; ++image) {
        const T* values = input.data<T>() + image * from[0];
        T* sums = input_grad.data<T>() + image * from[0];
        const T* grads = grad.data<T>() + image * to[0];
        const T* coordinates = grid.data<T>() + image * points * rank;
        T* slopes = grid_grad.data<T>() + image * points * rank;
        for (int64_t point = 0; point < points; ++point, grads += to.back()) {
          const int64_t i = point % kRun;
          if (i == 0) {
            stencils.place(attributes.forward, input.view(), coordinates + point * rank,
                           std::min(kRun, points - point), true);
          }
          std::array<T, 3> total{};
          for (int64_t tap = 0; tap < stencils.taps; ++tap) {
            const int64_t offset = stencils.offsets[tap][i];
            if (stencils.is_inside[tap][i] == 0) continue;
            const T weight = stencils.weights[tap][i];
            T product = 0;
            for (int64_t c = 0; c < channels; ++c) {
              product += grads[c * to[1]] * values[offset + c * from[1]];
              sums[offset + c * from[1]] += weight * grads[c * to[1]];
            }
            for (int64_t d = 0; stencils.taps > 1 && d < rank; ++d) {
              total[d] += product * stencils.slopes[d][tap][i];
            }
          }
          std::copy_n(total.begin(), rank, slopes + point * rank);
        }
      }
    };
    parallel_for(inputs[1].shape[0], grain_for(points * work_of(attributes.forward, inputs[1])),
                 differentiate);
  });
  input_grad.commit();
  grid_grad.commit();
}

const KernelRegistration<GridSampleAttributes, grid_sample> kGridSample;
const KernelRegistration<GridSampleBackwardAttributes, grid_sample_backward> kGridSampleBackward;

}  // namespace
}  // namespace plait::cpu

#include "ops/attributes/softmax.h"

#include <algorithm>

#include "backends/gpu/kernels.h"

namespace plait::gpu {
namespace {

constexpr Source kForward{Shape::Teams, R"(
    const Index start = i / inner * length * inner + i % inner;
    Total peak = LOWEST, total = 0;
    ALONG(j, length) peak = reduce(MOST, peak, LOAD(input0, start + j * inner));
    const T largest = (T)COMBINE(MOST, peak);
    ALONG(j, length) total += exp(LOAD(input0, start + j * inner) - largest);
    const T sum = (T)COMBINE(SUM, total), log_sum = log(sum);
    ALONG(j, length) {
      const T shifted = LOAD(input0, start + j * inner) - largest;
      STORE(output, start + j * inner, logarithm ? shifted - log_sum : exp(shifted) / sum);
    })"};

constexpr Source kBackward{Shape::Teams, R"(
    const Index start = i / inner * length * inner + i % inner;
    Total total = 0;
    ALONG(j, length) {
      total += LOAD(input0, start + j * inner) * (logarithm ? (T)1 : LOAD(input1, start + j * inner));
    }
    const T sum = (T)COMBINE(SUM, total);
    ALONG(j, length) {
      const T grad = LOAD(input0, start + j * inner), y = LOAD(input1, start + j * inner);
      STORE(output, start + j * inner, logarithm ? grad - exp(y) * sum : y * (grad - sum));
    })"};

/// Follows the output through memory.
void run_along(Context& context, const Source& source, const SoftmaxAttributes& attributes,
               ViewSpan inputs, const TensorView& output) {
  const Dims order = stride_order(output.strides);
  const auto ordered = [&](const TensorView& view) { return view.with(view.permuted(order)); };
  const Lines lines(ordered(output).shape,
                    std::ranges::find(order, attributes.dim) - order.begin());
  Launch launch(context, compute_dtype(output.dtype));
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    launch.array({"input", i}, context.dense(ordered(inputs[i])));
  }
  launch.array("output", context.dense_output(ordered(output)))
      .index("length", lines.length)
      .index("inner", lines.inner)
      .index("logarithm", attributes.logarithm ? 1 : 0)
      .teams(source, lines.count, lines.length, lines.inner == 1);
}

void softmax(Context& context, const SoftmaxAttributes& attributes, ViewSpan inputs,
             ViewSpan outputs) {
  run_along(context, kForward, attributes, inputs, outputs[0]);
}

void softmax_backward(Context& context, const SoftmaxBackwardAttributes& attributes,
                      ViewSpan inputs, ViewSpan outputs) {
  run_along(context, kBackward, attributes.forward, inputs, outputs[0]);
}

const KernelRegistration<SoftmaxAttributes, softmax> kSoftmax;
const KernelRegistration<SoftmaxBackwardAttributes, softmax_backward> kSoftmaxBackward;

}  // namespace
}  // namespace plait::gpu

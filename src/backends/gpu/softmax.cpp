#include "ops/attributes/softmax.h"

#include <algorithm>

#include "backends/gpu/rows.h"

namespace plait::gpu {
namespace {

const std::string& helpers() {
  static const std::string& text = *new std::string(Rows::with_helpers(kExponentials));
  return text;
}

const Source kForward{Shape::Teams, R"(
    LINE(i, active)
    ROW(x);
    EXPONENTIALS(x, input0)
    const T log_sum = log(sum);
    RUNS(k) {
      AGAIN(x, input0);
      T y[RUN];
      FOR(w, RUN) y[w] = logarithm ? AT(x, w) - largest - log_sum : exp(AT(x, w) - largest) / sum;
      PUT(output, y);
    })",
                      helpers()};

const Source kBackward{Shape::Teams, R"(
    LINE(i, active)
    ROW(grad);
    ROW(y);
    Total total = 0;
    RUNS(k) {
      FETCH(grad, input0);
      if (HELD || !logarithm) FETCH(y, input1);
      FOR(w, RUN) total += logarithm ? AT(grad, w) : AT(grad, w) * AT(y, w);
    }
    const T sum = (T)COMBINE(SUM, total);
    RUNS(k) {
      AGAIN(grad, input0);
      AGAIN(y, input1);
      T result[RUN];
      FOR(w, RUN) result[w] = logarithm ? AT(grad, w) - exp(AT(y, w)) * sum : AT(y, w) * (AT(grad, w) - sum);
      PUT(output, result);
    })",
                       helpers()};

/// Follows the output through memory.
void run_along(Context& context, const Source& source, const SoftmaxAttributes& attributes,
               ViewSpan inputs, const TensorView& output) {
  const Dims order = stride_order(output.strides);
  const auto ordered = [&](const TensorView& view) { return view.with(view.permuted(order)); };
  const Lines lines(ordered(output).shape,
                    std::ranges::find(order, attributes.dim) - order.begin());
  Launch launch(context, compute_dtype(output.dtype));
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    launch.array({"input", i}, context.aligned(ordered(inputs[i])));
  }
  launch.array("output", context.aligned_output(ordered(output)))
      .index("logarithm", attributes.logarithm ? 1 : 0);
  Rows(context, lines, 32).run(launch, source);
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

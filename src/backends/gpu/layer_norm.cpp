#include "backends/gpu/kernels.h"
#include "core/copy.h"
#include "ops/attributes/sample_norm.h"

namespace plait::gpu {
namespace {

constexpr std::string_view kStatistics = R"(
#define STATISTICS \
  const Index row = i * length; \
  Total total = 0, squares = 0; \
  ALONG(j, centered ? length : 0) total += LOAD(x, row + j); \
  const T mean = (T)(COMBINE(SUM, total) / length); \
  ALONG(j, length) { \
    const T deviation = LOAD(x, row + j) - mean; \
    squares += deviation * deviation; \
  } \
  const T scale = 1 / sqrt((T)(COMBINE(SUM, squares) / length) + eps);
#define UNIT(j) ((LOAD(x, row + j) - mean) * scale)
#define WEIGHT(j) (HAS(weight) ? LOAD(weight, j) : (T)1)
)";

constexpr Source kForward{Shape::Teams, R"(
    STATISTICS
    ALONG(j, length) STORE(y, row + j, fma(UNIT(j), WEIGHT(j), HAS(bias) ? LOAD(bias, j) : (T)0));)",
                          kStatistics};

constexpr Source kBackward{Shape::Teams, R"(
    STATISTICS
    Total plain = 0, weighted = 0;
    ALONG(j, length) {
      const T g = LOAD(grad, row + j) * WEIGHT(j);
      plain += centered ? g : (T)0;
      weighted += g * UNIT(j);
    }
    const T shift = (T)(COMBINE(SUM, plain) / length), slope = (T)(COMBINE(SUM, weighted) / length);
    ALONG(j, length) {
      STORE(x_grad, row + j, (LOAD(grad, row + j) * WEIGHT(j) - shift - UNIT(j) * slope) * scale);
    }
    if (leads) {
      AS(T, means)[i] = mean;
      AS(T, scales)[i] = scale;
    })",
                           kStatistics};

Dims as_rows(const TensorView& x, const LayerNormAttributes& attributes) {
  const auto* split = x.shape.end() - attributes.rank;
  return {Dims(x.shape.begin(), split).product(), Dims(split, x.shape.end()).product()};
}

void layer_norm(Context& context, const LayerNormAttributes& attributes, ViewSpan inputs,
                ViewSpan outputs) {
  const Dims rows = as_rows(inputs[0], attributes);
  Launch(context, compute_dtype(inputs[0].dtype))
      .array("x", context.dense(inputs[0]))
      .array("weight", context.dense(inputs[1]))
      .array("bias", context.dense(inputs[2]))
      .array("y", context.dense_output(outputs[0]))
      .index("length", rows[1])
      .index("centered", attributes.centered ? 1 : 0)
      .number("eps", attributes.eps)
      .teams(kForward, rows[0], rows[1], true);
}

void layer_norm_backward(Context& context, const LayerNormBackwardAttributes& attributes,
                         ViewSpan inputs, ViewSpan outputs) {
  static const Program& weighted =
      program_of(Expr::input(0) * (Expr::input(1) - Expr::input(2)) * Expr::input(3));
  const Dims rows = as_rows(inputs[1], attributes.forward);
  const DType compute = compute_dtype(inputs[1].dtype);
  const TensorView grad = reshaped(context.dense(inputs[0]), rows);
  const TensorView x = reshaped(context.dense(inputs[1]), rows);
  const TensorView means = context.scratch({rows[0], 1}, compute);
  const TensorView scales = context.scratch({rows[0], 1}, compute);
  Launch(context, compute)
      .array("grad", grad)
      .array("x", x)
      .array("weight", context.dense(inputs[2]))
      .array("x_grad", context.dense_output(outputs[0]))
      .array("means", means)
      .array("scales", scales)
      .index("length", rows[1])
      .index("centered", attributes.forward.centered ? 1 : 0)
      .number("eps", attributes.forward.eps)
      .teams(kBackward, rows[0], rows[1], true);
  const auto as_row = [&](const TensorView& output) {
    return reshaped(context.dense_output(output), {1, rows[1]});
  };
  context.reduce(weighted, Reducer::Sum, compute, rows, {grad, x, means, scales},
                 as_row(outputs[1]));
  context.reduce(identity_program(), Reducer::Sum, compute, rows, {grad}, as_row(outputs[2]));
}

const KernelRegistration<LayerNormAttributes, layer_norm> kLayerNorm;
const KernelRegistration<LayerNormBackwardAttributes, layer_norm_backward> kLayerNormBackward;

}  // namespace
}  // namespace plait::gpu

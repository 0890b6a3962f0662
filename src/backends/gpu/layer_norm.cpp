#include <algorithm>

#include "backends/gpu/rows.h"
#include "ops/attributes/sample_norm.h"

namespace plait::gpu {
namespace {

const std::string& helpers() {
  static const std::string& text = *new std::string(Rows::with_helpers(R"(
#define STATISTICS \
  ROW(values); \
  Total total = 0, squares = 0; \
  if (HELD || CENTERED) RUNS(k) { \
    FETCH(values, x); \
    FOR(w, RUN) total += AT(values, w); \
  } \
  const T mean = CENTERED ? (T)(COMBINE(SUM, total) / length) : (T)0; \
  RUNS(k) { \
    AGAIN(values, x); \
    FOR(w, RUN) squares += (AT(values, w) - mean) * (AT(values, w) - mean); \
  } \
  const T scale = 1 / sqrt((T)(COMBINE(SUM, squares) / length) + eps);
#define UNIT(w) ((AT(values, w) - mean) * scale)
#define PARAMETER(values, x, otherwise) \
  T values[RUN]; \
  FOR(w, RUN) values[w] = otherwise; \
  if (HAS(x)) LOAD_RUN(values, RUN, x, place);
)"));
  return text;
}

const Source kForward{Shape::Teams, R"(
    LINE(i, active)
    STATISTICS
    RUNS(k) {
      AGAIN(values, x);
      PARAMETER(weights, weight, 1)
      PARAMETER(results, bias, 0)
      FOR(w, RUN) results[w] = fma(UNIT(w), weights[w], results[w]);
      PUT(y, results);
    })",
                      helpers()};

// A team takes `share` rows, and each group adds up its rows' parts of the parameters' gradients.
// Rows that are too long to hold have a whole group, which keeps those sums in memory.
const Source kBackward{Shape::Teams, R"(
    ROW(weight_sums);
    ROW(bias_sums);
    FOR(w, HELD * RUN) weight_sums[w] = bias_sums[w] = 0;
    for (Index turn = 0; turn < share; ++turn) {
      LINE(i * share + turn, active && i * share + turn < rows)
      ROW(grads);
      if (HELD) RUNS(k) FETCH(grads, grad);
      STATISTICS
      Total plain = 0, weighted = 0;
      RUNS(k) {
        AGAIN(values, x);
        AGAIN(grads, grad);
        PARAMETER(weights, weight, 1)
        FOR(w, RUN) {
          plain += AT(grads, w) * weights[w];
          weighted += AT(grads, w) * weights[w] * UNIT(w);
        }
      }
      const T shift = CENTERED ? (T)(COMBINE(SUM, plain) / length) : (T)0;
      const T slope = (T)(COMBINE(SUM, weighted) / length);
      RUNS(k) {
        AGAIN(values, x);
        AGAIN(grads, grad);
        PARAMETER(results, weight, 1)
        FOR(w, RUN) {
          const Index at = task * length + place + w;
          if (!HELD) AT(weight_sums, w) = turn == 0 ? (T)0 : AS(T, weight_parts)[at];
          if (!HELD) AT(bias_sums, w) = turn == 0 ? (T)0 : AS(T, bias_parts)[at];
          AT(weight_sums, w) += AT(grads, w) * UNIT(w);
          AT(bias_sums, w) += AT(grads, w);
          if (!HELD) AS(T, weight_parts)[at] = AT(weight_sums, w), AS(T, bias_parts)[at] = AT(bias_sums, w);
          results[w] = (AT(grads, w) * results[w] - shift - UNIT(w) * slope) * scale;
        }
        PUT(x_grad, results);
      }
    }
    FOR(k, HELD) FOR(w, RUN) {
      const T of_weight = (T)combine(shared, SUM, AT(weight_sums, w), slot, LANES / helpers, helpers);
      const T of_bias = (T)combine(shared, SUM, AT(bias_sums, w), slot, LANES / helpers, helpers);
      if (slot == 0 && place < length) {
        AS(T, weight_parts)[task * length + place + w] = of_weight;
        AS(T, bias_parts)[task * length + place + w] = of_bias;
      }
    })",
                       helpers()};

Lines rows_of(const TensorView& x, const LayerNormAttributes& attributes) {
  const auto* split = x.shape.end() - attributes.rank;
  return {{Dims(x.shape.begin(), split).product(), Dims(split, x.shape.end()).product()}, 1};
}

Launch& with_operands(Launch& launch, Context& context, const LayerNormAttributes& attributes,
                      const TensorView& x, const TensorView& weight) {
  return launch.array("x", context.aligned(x))
      .array("weight", context.aligned(weight))
      .define("CENTERED", attributes.centered ? 1 : 0)
      .number("eps", attributes.eps);
}

void layer_norm(Context& context, const LayerNormAttributes& attributes, ViewSpan inputs,
                ViewSpan outputs) {
  Launch launch(context, compute_dtype(inputs[0].dtype));
  with_operands(launch, context, attributes, inputs[0], inputs[1])
      .array("bias", context.aligned(inputs[2]))
      .array("y", context.aligned_output(outputs[0]));
  Rows(context, rows_of(inputs[0], attributes), 32).run(launch, kForward);
}

void layer_norm_backward(Context& context, const LayerNormBackwardAttributes& attributes,
                         ViewSpan inputs, ViewSpan outputs) {
  static const Program& both = program_of({Expr::input(0), Expr::input(1)});
  constexpr int64_t kEnoughGroups = 512;
  const Lines lines = rows_of(inputs[1], attributes.forward);
  if (lines.count == 0) {
    context.fill(outputs[1], 0);
    return context.fill(outputs[2], 0);
  }
  const DType compute = compute_dtype(inputs[1].dtype);
  const Rows rows(context, lines, 16);
  const int64_t teams = context.lanes() / rows.helpers();
  const int64_t share = std::max(ceil_div(lines.count, teams * kEnoughGroups), ceil_div(8, teams));
  const Dims parts = {ceil_div(lines.count, teams * share), lines.length};
  const TensorView weight_parts = context.scratch(parts, compute);
  const TensorView bias_parts = context.scratch(parts, compute);
  Launch launch(context, compute);
  with_operands(launch, context, attributes.forward, inputs[1], inputs[2])
      .array("grad", context.aligned(inputs[0]))
      .array("x_grad", context.aligned_output(outputs[0]))
      .array("weight_parts", weight_parts)
      .array("bias_parts", bias_parts)
      .index("rows", lines.count)
      .index("share", share);
  rows.run(launch, kBackward, ceil_div(lines.count, share));
  const auto as_row = [&](const TensorView& output) {
    return reshaped(context.dense_output(output), {1, lines.length});
  };
  context.sum(both, compute, parts, {weight_parts, bias_parts},
              {as_row(outputs[1]), as_row(outputs[2])});
}

const KernelRegistration<LayerNormAttributes, layer_norm> kLayerNorm;
const KernelRegistration<LayerNormBackwardAttributes, layer_norm_backward> kLayerNormBackward;

}  // namespace
}  // namespace plait::gpu

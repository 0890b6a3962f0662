#include "backends/gpu/kernels.h"
#include "core/copy.h"
#include "ops/attributes/loss.h"

namespace plait::gpu {
namespace {

constexpr std::string_view kPick = R"(
#define PICK \
  const long target = AS(long, targets)[i]; \
  const bool counts = target != (long)ignored && target >= 0 && target < classes; \
  const long at = i / positions * x_stride0 + target * x_stride1 + i % positions * x_stride2; \
  const T weight = !counts ? (T)0 : HAS(weights) ? LOAD(weights, target) : (T)1;
)";

constexpr Source kForward{Shape::Each, R"(
    PICK
    STORE(losses, i, counts ? -LOAD(x, at) * weight : (T)0);
    AS(T, used_weights)[i] = weight;)",
                          kPick};

constexpr Source kBackward{Shape::Each, R"(
    PICK
    const T scale = HAS(total) ? -1 / LOAD(total, 0) : (T)-1;
    if (counts) STORE(x, at, LOAD(grad, reduces ? 0 : i) * scale * weight);)",
                           kPick};

/// (N, C, positions)
Dims as_three(const Dims& shape) {
  return {shape[0], shape[1], Dims(shape.begin() + 2, shape.end()).product()};
}

Launch& with_targets(Launch&& launch, Context& context, const NllLossAttributes& attributes,
                     const TensorView& x, const TensorView& targets, const TensorView& weights) {
  return launch.strided("x", x)
      .array("targets", targets)
      .array("weights", context.dense(weights))
      .index("classes", x.shape[1])
      .index("positions", x.shape[2])
      .bits("ignored", static_cast<uint64_t>(attributes.ignore_index));
}

void check_targets(Context& context, const TensorView& targets, int64_t classes, int64_t ignored) {
  static const Program& is_stray = []() -> const Program& {
    const Expr target = Expr::input(0);
    return program_of(target != Expr::input(1) && (target < 0 || target >= Expr::input(2)));
  }();
  const TensorView any = context.scratch(1, DType::Int64);
  context.reduce(is_stray, Reducer::Max, DType::Int64, targets.shape,
                 {targets, {ignored}, {classes}}, any);
  if (context.read_integers(any)[0] == 0) return;
  for (const int64_t target : context.read_integers(targets)) {
    if (target != ignored) NllLossAttributes::check_target(target, classes);
  }
}

void nll_loss(Context& context, const NllLossAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  static const Program& quotient = program_of(Expr::input(0) / Expr::input(1));
  const DType compute = compute_dtype(inputs[0].dtype);
  const int64_t count = inputs[1].numel();
  const TensorView targets = reshaped(context.dense(inputs[1], DType::Int64), count);
  const Dims shape = as_three(inputs[0].shape);
  check_targets(context, targets, shape[1], attributes.ignore_index);
  const std::optional<Layout> viewed = inputs[0].viewed_as(shape);
  const TensorView x = viewed ? inputs[0].with(*viewed) : reshaped(context.dense(inputs[0]), shape);
  const TensorView losses =
      attributes.reduces ? context.scratch(count, compute) : context.dense_output(outputs[0]);
  const TensorView weights = context.scratch(count, compute);
  with_targets({context, compute}, context, attributes, x, targets, inputs[2])
      .array("losses", losses)
      .array("used_weights", weights)
      .each(kForward, count);

  context.reduce(identity_program(), Reducer::Sum, compute, count, {weights},
                 reshaped(outputs[1], 1));
  if (!attributes.reduces) return;
  const TensorView total = attributes.averages ? context.scratch({}, compute) : outputs[0];
  context.reduce(identity_program(), Reducer::Sum, compute, count, {losses}, reshaped(total, 1));
  if (attributes.averages) context.map(quotient, compute, {total, outputs[1]}, outputs[0]);
}

void nll_loss_backward(Context& context, const NllLossBackwardAttributes& attributes,
                       ViewSpan inputs, ViewSpan outputs) {
  const NllLossAttributes& forward = attributes.forward;
  const Dims shape = as_three(outputs[0].shape);
  const std::optional<Layout> viewed = outputs[0].viewed_as(shape);
  const TensorView x =
      viewed ? outputs[0].with(*viewed) : reshaped(context.dense_output(outputs[0]), shape);
  context.fill(x, 0);
  with_targets({context, compute_dtype(x.dtype)}, context, forward, x,
               context.dense(inputs[1], DType::Int64), inputs[2])
      .array("grad", context.dense(inputs[3]))
      .array("total", forward.averages ? inputs[4] : TensorView())
      .index("reduces", forward.reduces ? 1 : 0)
      .each(kBackward, inputs[1].numel());
}

const KernelRegistration<NllLossAttributes, nll_loss> kNllLoss;
const KernelRegistration<NllLossBackwardAttributes, nll_loss_backward> kNllLossBackward;

}  // namespace
}  // namespace plait::gpu

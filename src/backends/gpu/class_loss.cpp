// The losses that pick each position's class: of log-probabilities, and of scores.

#include "backends/gpu/rows.h"
#include "ops/attributes/loss.h"

namespace plait::gpu {
namespace {

enum Input : uint8_t { kInput, kTarget, kWeight, kGrad, kTotalWeight, kStatistics };

const std::string& helpers() {
  static const std::string& text = *new std::string(Rows::with_helpers(kExponentials) + R"(
#define PICK \
  const long target = AS(long, targets)[i]; \
  const bool counts = target != (long)ignored && target >= 0 && target < classes; \
  const T weight = !counts ? (T)0 : HAS(weights) ? LOAD(weights, target) : (T)1;
#define PICKED (i / positions * x_stride0 + target * x_stride1 + i % positions * x_stride2)
#define FACTOR (!counts ? (T)0 : LOAD(grad, reduces ? 0 : i) * (HAS(total) ? 1 / LOAD(total, 0) : (T)1) * weight)
)");
  return text;
}

const Source kPick{Shape::Each, R"(
    PICK
    STORE(losses, i, counts ? -LOAD(x, PICKED) * weight : (T)0);
    AS(T, used_weights)[i] = weight;)",
                   helpers()};

const Source kPickBackward{Shape::Each, R"(
    PICK
    if (counts) STORE(x, PICKED, -FACTOR);)",
                           helpers()};

const Source kScores{Shape::Teams, R"(
    PICK
    LINE(i, active)
    ROW(values);
    EXPONENTIALS(values, x)
    if (leads) {
      STORE(losses, i, counts ? -(LOAD(x, start + target * inner) - largest - log(sum)) * weight : (T)0);
      AS(T, used_weights)[i] = weight;
      AS(T, statistics)[2 * i] = largest;
      AS(T, statistics)[2 * i + 1] = log(sum);
    })",
                     helpers()};

const Source kScoresBackward{Shape::Teams, R"(
    PICK
    LINE(i, active)
    const T factor = FACTOR, largest = AS(T, statistics)[2 * i], log_sum = AS(T, statistics)[2 * i + 1];
    const Index picked = counts ? (Index)target : -1;
    ROW(values);
    if (HELD) RUNS(k) FETCH(values, x);
    RUNS(k) {
      AGAIN(values, x);
      T results[RUN];
      FOR(w, RUN) results[w] = exp(AT(values, w) - largest - log_sum) * factor - (place + w == picked ? factor : (T)0);
      PUT(x_grad, results);
    })",
                             helpers()};

/// (N, C, positions)
Dims as_three(const Dims& shape) {
  return {shape[0], shape[1], Dims(shape.begin() + 2, shape.end()).product()};
}

void check_targets(Context& context, const TensorView& targets, int64_t classes, int64_t ignored) {
  static const Program& is_stray = []() -> const Program& {
    const Expr target = Expr::input(0);
    return program_of(target != Expr::input(1) && (target < 0 || target >= Expr::input(2)));
  }();
  if (context.job().has_sound_indices) return;
  const TensorView any = context.scratch(1, DType::Int64);
  context.reduce(is_stray, Reducer::Max, DType::Int64, targets.shape,
                 {targets, {ignored}, {classes}}, any);
  if (context.read_integers(any)[0] == 0) return;
  for (const int64_t target : context.read_integers(targets)) {
    if (target != ignored) NllLossAttributes::check_target(target, classes, context.job().name);
  }
}

/// What the kernels of both losses share.
class Pass {
 public:
  Pass(Context& context, const NllLossAttributes& loss, ViewSpan inputs)
      : context_(context),
        loss_(loss),
        inputs_(inputs),
        compute_(compute_dtype(inputs[kInput].dtype)),
        targets_(reshaped(context.dense(inputs[kTarget], DType::Int64), inputs[kTarget].numel())),
        launch(context, compute_) {
    check_targets(context, targets_, inputs[kInput].shape[1], loss.ignore_index);
    launch.array("targets", targets_)
        .array("weights", context.dense(inputs[kWeight]))
        .index("classes", inputs[kInput].shape[1])
        .bits("ignored", static_cast<uint64_t>(loss.ignore_index));
  }

  /// `run` launches the kernel that gives each position's loss and weight.
  void forward(ViewSpan outputs, FunctionRef<void()> run) {
    static const Program& both = program_of({Expr::input(0), Expr::input(1)});
    static const Program& quotient = program_of(Expr::input(0) / Expr::input(1));
    const Dims& shape = targets_.shape;
    const TensorView losses = loss_.reduces ? context_.scratch(shape, compute_)
                                            : reshaped(context_.dense_output(outputs[0]), shape);
    const TensorView weights = context_.scratch(shape, compute_);
    launch.array("losses", losses).array("used_weights", weights);
    run();
    const bool is_done = loss_.reduces && !loss_.averages;
    const TensorView total = is_done ? outputs[0] : context_.scratch({}, compute_);
    context_.sum(both, compute_, shape, {losses, weights},
                 {reshaped(total, 1), reshaped(outputs[1], 1)});
    if (loss_.reduces && !is_done)
      context_.map(quotient, compute_, {total, outputs[1]}, outputs[0]);
  }

  Launch& backward() {
    return launch.array("grad", context_.dense(inputs_[kGrad]))
        .array("total", loss_.averages ? inputs_[kTotalWeight] : TensorView())
        .index("reduces", loss_.reduces ? 1 : 0);
  }

  /// For each position, of `x` as (N, C, positions).
  void run_picks(const Source& source, const TensorView& x) {
    launch.strided("x", x).index("positions", x.shape[2]).each(source, targets_.numel());
  }

  /// An array of the scores' shape, in the order in which they lie.
  TensorView ordered(const TensorView& view) const {
    return has_classes_last() ? channels_last(view) : view;
  }

  void run_rows(const Source& source) {
    const TensorView x = context_.aligned(ordered(inputs_[kInput]));
    Rows(context_, {x.shape, has_classes_last() ? x.rank() - 1 : 1}, 32)
        .run(launch.array("x", x), source);
  }

 private:
  bool has_classes_last() const { return inputs_[kInput].strides[1] == 1; }

  Context& context_;
  const NllLossAttributes& loss_;
  ViewSpan inputs_;
  DType compute_;
  TensorView targets_;

 public:
  Launch launch;
};

void nll_loss(Context& context, const NllLossAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  const TensorView& input = inputs[kInput];
  const Dims shape = as_three(input.shape);
  const std::optional<Layout> viewed = input.viewed_as(shape);
  const TensorView x = viewed ? input.with(*viewed) : reshaped(context.dense(input), shape);
  Pass pass(context, attributes, inputs);
  pass.forward(outputs, [&] { pass.run_picks(kPick, x); });
}

void nll_loss_backward(Context& context, const NllLossBackwardAttributes& attributes,
                       ViewSpan inputs, ViewSpan outputs) {
  const Dims shape = as_three(outputs[0].shape);
  const std::optional<Layout> viewed = outputs[0].viewed_as(shape);
  const TensorView x =
      viewed ? outputs[0].with(*viewed) : reshaped(context.dense_output(outputs[0]), shape);
  context.fill(x, 0);
  Pass pass(context, attributes.forward, inputs);
  pass.backward();
  pass.run_picks(kPickBackward, x);
}

void cross_entropy(Context& context, const CrossEntropyAttributes& attributes, ViewSpan inputs,
                   ViewSpan outputs) {
  Pass pass(context, attributes.loss, inputs);
  pass.launch.array("statistics", context.dense_output(outputs[2]));
  pass.forward(outputs, [&] { pass.run_rows(kScores); });
}

void cross_entropy_backward(Context& context, const CrossEntropyBackwardAttributes& attributes,
                            ViewSpan inputs, ViewSpan outputs) {
  Pass pass(context, attributes.loss, inputs);
  pass.backward()
      .array("statistics", context.dense(inputs[kStatistics]))
      .array("x_grad", context.aligned_output(pass.ordered(outputs[0])));
  pass.run_rows(kScoresBackward);
}

const KernelRegistration<NllLossAttributes, nll_loss> kNllLoss;
const KernelRegistration<NllLossBackwardAttributes, nll_loss_backward> kNllLossBackward;
const KernelRegistration<CrossEntropyAttributes, cross_entropy> kCrossEntropy;
const KernelRegistration<CrossEntropyBackwardAttributes, cross_entropy_backward>
    kCrossEntropyBackward;

}  // namespace
}  // namespace plait::gpu

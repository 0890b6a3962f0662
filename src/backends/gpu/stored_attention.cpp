// Attention as batched matrix products around one kernel for each pass. The scores exist for a few
// heads at a time, and the backward pass computes them again.

#include <algorithm>

#include "backends/gpu/attention.h"

namespace plait::gpu {
namespace {

constexpr int64_t kMostScoreBytes = int64_t{256} << 20;

/// Line `i` is one query of one head. A causal mask leaves it the first `seen` keys.
const std::string& helpers() {
  static const std::string& text = *new std::string(std::string(kPhilox) + R"(
#define ROW(i) \
  const Index row = i * keys, query = i % queries, seen = causal ? MIN(query + 1, keys) : keys; \
  const long mask_row = HAS(mask) ? AS(long, mask_starts)[i / queries] + query * mask_stride0 : 0;
#define MASK(j) LOAD(mask, mask_row + j * mask_stride1)
#define SEES(j) (j < seen && (!HAS(mask) || MASK(j) != (mask_type == BOOL ? (T)0 : LOWEST)))
#define SCORE(j) (!SEES(j) ? LOWEST \
    : AS(T, scores)[row + j] + (HAS(mask) && mask_type != BOOL ? MASK(j) : (T)0))
#define KEEP(j) (!DROPS ? (T)1 \
    : draw32(SEED, COUNTER, first_draw + row + j) < threshold ? keep_scale : (T)0)
)");
  return text;
}

const Source kForward{Shape::Teams, R"(
    ROW(i)
    Total most = LOWEST, total = 0;
    ALONG(j, seen) most = reduce(MOST, most, SCORE(j));
    most = COMBINE(MOST, most);
    const T peak = most == LOWEST ? (T)0 : (T)most;
    ALONG(j, seen) total += exp(SCORE(j) - peak);
    total = COMBINE(SUM, total);
    const T share = total == 0 ? (T)0 : (T)(1 / total);
    ALONG(j, keys) STORE(weights, row + j, j < seen ? exp(SCORE(j) - peak) * share * KEEP(j) : (T)0);
    if (leads) {
      AS(T, statistics)[2 * i] = peak;
      AS(T, statistics)[2 * i + 1] = share;
    })",
                      helpers()};

const Source kBackward{Shape::Teams, R"(
    ROW(i)
    const T peak = AS(T, statistics)[2 * i], share = AS(T, statistics)[2 * i + 1];
    Total total = 0;
    ALONG(j, seen) {
      if (SEES(j)) total += exp(SCORE(j) - peak) * share * KEEP(j) * AS(T, weights_grad)[row + j];
    }
    const T mean = (T)COMBINE(SUM, total);
    ALONG(j, keys) {
      T weight = 0, grad = 0;
      if (SEES(j)) {
        const T keep = KEEP(j);
        weight = exp(SCORE(j) - peak) * share;
        grad = weight * (keep * AS(T, weights_grad)[row + j] - mean);
        weight *= keep;
      }
      STORE(weights, row + j, weight);
      STORE(scores_grad, row + j, grad);
      if (HAS(mask_grad)) STORE(mask_grad, row + j, grad);
    })",
                       helpers()};

/// A hidden pair is zero, which does not stop NaN in a product. This sums each element that is not
/// finite again without those pairs, so that the host need not wait to learn whether there are any.
const Source kRepair{Shape::Each, R"(
    const Index height = by_key ? keys : queries, length = by_key ? queries : keys;
    const Index column = i % width, own = i / width % height, head = i / width / height;
    if (!(fabs(LOAD(totals, i)) < HIGHEST)) {
      Total total = 0;
      for (Index other = 0; other < length; ++other) {
        const Index line = head * queries + (by_key ? other : own), key = by_key ? own : other;
        ROW(line)
        if (SEES(key)) {
          total += LOAD(pairs, row + key) *
                   LOAD(rows, head * rows_stride0 + other * rows_stride1 + column * rows_stride2);
        }
      }
      STORE(totals, i, (T)(total * scale));
    })",
                     helpers()};

/// Whom a sum over pairs belongs to.
enum class Per : bool { Query, Key };

/// A call's arrays with one batch dimension, that of the heads of all samples.
class Heads {
 public:
  Heads(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
        const TensorView& result)
      : context_(context),
        attributes_(attributes),
        batch_(result.shape.begin(), result.shape.end() - 2),
        compute_(compute_dtype(result.dtype)),
        operands_(context.queue().multiplies_halves() ? result.dtype : compute_),
        query(input(inputs[kQuery])),
        key(input(inputs[kKey])),
        value(input(inputs[kValue])) {
    if (!inputs[kMask].defined) return;
    Dims shape = batch_;
    shape.push_back(query.shape[1]);
    shape.push_back(key.shape[1]);
    const Layout spread = inputs[kMask].broadcast_to(shape);
    std::vector<int64_t> starts(batch_.product());
    for (int64_t head = 0; head < std::ssize(starts); ++head) {
      for (int64_t d = batch_.rank() - 1, rest = head; d >= 0; rest /= batch_[d--]) {
        starts[head] += rest % batch_[d] * spread.strides[d];
      }
    }
    mask_starts_ = context.constant(starts);
    mask_ = inputs[kMask];
    mask_strides_ = {spread.strides.end() - 2, spread.strides.end()};
  }

  /// Index i of n along a batch dimension reads index i * m / n of m.
  TensorView input(const TensorView& matrices) const {
    Layout spread{{}, {}, matrices.offset};
    for (int64_t d = 0; d < matrices.rank(); ++d) {
      spread.shape.push_back(matrices.shape[d]);
      spread.strides.push_back(matrices.strides[d]);
      if (d >= batch_.rank() || batch_[d] == matrices.shape[d]) continue;
      spread.shape.push_back(batch_[d] / matrices.shape[d]);
      spread.strides.push_back(0);
    }
    const std::optional<Layout> viewed = spread.viewed_as(flat(matrices));
    if (viewed && matrices.dtype == operands_) return matrices.with(*viewed);
    return reshaped(context_.dense(matrices.with(spread), operands_), flat(matrices));
  }

  TensorView output(const TensorView& matrices, std::optional<DType> dtype = {}) const {
    return reshaped(context_.dense_output(matrices, dtype), flat(matrices));
  }

  Dims flat(const TensorView& matrices) const {
    return {batch_.product(), *(matrices.shape.end() - 2), matrices.shape.back()};
  }

  /// Some of the heads.
  struct Part {
    TensorView operator()(const TensorView& all) const {
      return all.defined ? narrowed(all, 0, first, scores.shape[0]) : all;
    }

    Context& context;
    int64_t first;
    TensorView scores;
  };

  void for_each_part(FunctionRef<void(const Part&)> visit) const {
    const int64_t heads = query.shape[0];
    const int64_t bytes = query.shape[1] * key.shape[1] * itemsize(compute_);
    const int64_t step = std::clamp<int64_t>(kMostScoreBytes / bytes, 1, heads);
    for (int64_t first = 0; first < heads; first += step) {
      Context context = context_.nested();
      const Dims shape = {std::min(step, heads - first), query.shape[1], key.shape[1]};
      const Part part{context, first, context.scratch(shape, compute_)};
      multiply(context, part.scores, part(query), transposed(part(key)), attributes_.scale);
      visit(part);
    }
  }

  /// Where a kernel puts what it makes of `values`, for a product to read: in their place if it
  /// can.
  TensorView operand_from(const Part& part, const TensorView& values) const {
    return operands_ == compute_ ? values : part.context.scratch(values.shape, operands_);
  }

  void run(const Source& source, Launch& launch, const Part& part) const {
    const Dims& shape = part.scores.shape;
    with_dropout(with_masks(launch, part), part.context, attributes_)
        .array("scores", part.scores)
        .bits("first_draw", part.first * shape[1] * shape[2])
        .teams(source, shape[0] * shape[1], shape[2], true);
  }

  /// `totals = scale * pairs rows` over the pairs that are not hidden. `totals` is contiguous.
  void sum(const Part& part, Per per, const TensorView& totals, const TensorView& pairs,
           const TensorView& rows, double scale = 1) const {
    multiply(part.context, totals, per == Per::Key ? transposed(pairs) : pairs, rows, scale);
    if (!mask_.defined && !attributes_.is_causal) return;
    Launch launch(part.context, compute_);
    with_masks(launch, part)
        .array("totals", totals)
        .array("pairs", pairs)
        .strided("rows", rows)
        .index("by_key", per == Per::Key ? 1 : 0)
        .index("width", totals.shape[2])
        .number("scale", scale)
        .each(kRepair, totals.numel());
  }

 private:
  Launch& with_masks(Launch& launch, const Part& part) const {
    return launch.array("mask", mask_)
        .array("mask_starts", part(mask_starts_))
        .indices("mask_stride", mask_strides_)
        .index("queries", part.scores.shape[1])
        .index("keys", part.scores.shape[2])
        .index("causal", attributes_.is_causal ? 1 : 0);
  }

  Context& context_;
  const AttentionAttributes& attributes_;
  Dims batch_;
  DType compute_;
  /// What the products take.
  DType operands_;
  TensorView mask_;
  TensorView mask_starts_;
  Dims mask_strides_ = {0, 0};

 public:
  const TensorView query;
  const TensorView key;
  const TensorView value;
};

void forward(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
             ViewSpan outputs) {
  const Heads heads(context, attributes, inputs, outputs[0]);
  const TensorView result = heads.output(outputs[0]);
  const TensorView statistics = heads.output(outputs[1]);
  heads.for_each_part([&](const Heads::Part& part) {
    const TensorView weights = heads.operand_from(part, part.scores);
    Launch launch(part.context, part.scores.dtype);
    heads.run(kForward, launch.array("weights", weights).array("statistics", part(statistics)),
              part);
    heads.sum(part, Per::Query, part(result), weights, part(heads.value));
  });
}

void backward(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
              ViewSpan outputs) {
  const double scale = attributes.scale;
  const Heads heads(context, attributes, inputs, inputs[kResult]);
  const TensorView grad = heads.input(inputs[kGrad]);
  const TensorView statistics =
      reshaped(context.dense(inputs[kStatistics]), heads.flat(inputs[kStatistics]));
  std::array<TensorView, 4> grads;
  for (size_t i = 0; i < outputs.size(); ++i) grads[i] = heads.output(outputs[i], statistics.dtype);
  heads.for_each_part([&](const Heads::Part& part) {
    const TensorView weights_grad = part.context.scratch(part.scores.shape, part.scores.dtype);
    const TensorView weights = heads.operand_from(part, part.scores);
    const TensorView scores_grad = heads.operand_from(part, weights_grad);
    multiply(part.context, weights_grad, part(grad), transposed(part(heads.value)));
    Launch launch(part.context, part.scores.dtype);
    launch.array("weights", weights)
        .array("weights_grad", weights_grad)
        .array("scores_grad", scores_grad)
        .array("mask_grad", part(grads[kMask]))
        .array("statistics", part(statistics));
    heads.run(kBackward, launch, part);
    heads.sum(part, Per::Query, part(grads[kQuery]), scores_grad, part(heads.key), scale);
    heads.sum(part, Per::Key, part(grads[kKey]), scores_grad, part(heads.query), scale);
    heads.sum(part, Per::Key, part(grads[kValue]), weights, part(grad));
  });
}

}  // namespace

void attend_by_products(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
                        ViewSpan outputs) {
  (inputs.size() > kGrad ? backward : forward)(context, attributes, inputs, outputs);
}

}  // namespace plait::gpu

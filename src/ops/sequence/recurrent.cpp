#include "plait/ops/recurrent.h"

#include <algorithm>
#include <numeric>

#include "core/autocast_state.h"
#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/recurrent.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/random/sampler.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

enum Input : uint8_t { kGates, kHidden, kCell, kWeight, kBias, kProjection, kOutputGrad };

/// `state` with `rows` in place of its first rows.
Tensor with_first_rows(const Tensor& state, const Tensor& rows) {
  return rows.size(0) == state.size(0) ? rows : cat({rows, slice(state, 0, rows.size(0))});
}

/// The recurrence in ops, step by step.
class UnrolledRecurrence {
 public:
  UnrolledRecurrence(const RecurrentLayerAttributes& attributes, TensorSpan inputs)
      : attributes_(attributes),
        weight_(widened(inputs[kWeight])),
        projection_(widened(inputs[kProjection])),
        hidden_(widened(inputs[kHidden])),
        cell_(widened(inputs[kCell])) {
    const Tensor bias = widened(inputs[kBias]);
    const int64_t count = gate_count(attributes.kind);
    for (const Tensor& gates : by_step(inputs[kGates])) {
      const Tensor hidden = hidden_.narrow(0, 0, gates.size(0));
      const Tensor cell = cell_.narrow(0, 0, gates.size(0));
      const Tensor from_hidden = linear(hidden, weight_, bias);
      const CellFormulas<Tensor> formulas{attributes.kind, chunk(gates, count, 1),
                                          chunk(from_hidden, count, 1), is_lstm() ? cell : hidden};
      const std::vector<Tensor> next = formulas.forward();
      const Tensor output = projection_.defined() ? linear(next[0], projection_) : next[0];
      hidden_ = with_first_rows(hidden_, output);
      if (is_lstm()) cell_ = with_first_rows(cell_, next[1]);
      steps_.push_back({formulas, hidden, next[0]});
      outputs_.push_back(output);
      trace_.push_back(cat({from_hidden, hidden, cell}, 1).detach());
    }
  }

  TensorList results(DType dtype) const {
    return {joined(outputs_).to(dtype), hidden_.to(dtype), cell_.clone().to(dtype), joined(trace_)};
  }

  /// `grads` are those of the first three results.
  TensorList gradients(TensorSpan grads) const {
    const int64_t count = gate_count(attributes_.kind);
    const std::vector<Tensor> output_grads = by_step(grads[0]);
    Tensor hidden_grad = widened(grads[1]);
    Tensor cell_grad = widened(grads[2]);
    Tensor weight_grad = zeros_like(weight_);
    Tensor bias_grad = zeros(weight_.size(0), weight_.options());
    Tensor projection_grad = zeros(projection_.defined() ? projection_.shape() : Dims(0),  //
                                   weight_.options());
    std::vector<Tensor> gate_grads(steps_.size());
    for (size_t i = steps_.size(); i-- > 0;) {
      const Step& step = steps_[i];
      const int64_t rows = step.hidden.size(0);
      Tensor grad = output_grads[i] + hidden_grad.narrow(0, 0, rows);
      if (projection_.defined()) {
        projection_grad = projection_grad + mm(grad.t(), step.unprojected);
        grad = mm(grad, projection_);
      }
      const std::vector<Tensor> parts = step.formulas.backward(grad, cell_grad.narrow(0, 0, rows));
      gate_grads[i] = cat({parts.begin(), parts.begin() + count}, 1);
      const bool is_gru = attributes_.kind == CellKind::GRU;
      const Tensor shares = is_gru ? cat({parts[0], parts[1], parts[4]}, 1) : gate_grads[i];
      weight_grad = weight_grad + mm(shares.t(), step.hidden);
      bias_grad = bias_grad + shares.sum(0);
      const Tensor earlier = mm(shares, weight_);
      hidden_grad = with_first_rows(hidden_grad, is_gru ? earlier + parts[count] : earlier);
      if (is_lstm()) cell_grad = with_first_rows(cell_grad, parts[count]);
    }
    return {joined(gate_grads), hidden_grad, cell_grad, weight_grad, bias_grad, projection_grad};
  }

 private:
  struct Step {
    CellFormulas<Tensor> formulas;
    Tensor hidden;
    Tensor unprojected;
  };

  bool is_lstm() const { return attributes_.kind == CellKind::LSTM; }

  std::vector<Tensor> by_step(const Tensor& rows) const {
    std::vector<Tensor> pieces = split_with_sizes(widened(rows), attributes_.batch_sizes);
    if (attributes_.reverse) std::ranges::reverse(pieces);
    return pieces;
  }
  Tensor joined(std::vector<Tensor> pieces) const {
    if (attributes_.reverse) std::ranges::reverse(pieces);
    return cat(pieces);
  }

  const RecurrentLayerAttributes& attributes_;
  Tensor weight_;
  Tensor projection_;
  Tensor hidden_;
  Tensor cell_;
  std::vector<Step> steps_;
  std::vector<Tensor> outputs_;
  std::vector<Tensor> trace_;
};

class RecurrentLayerBackward
    : public StructuredOp<RecurrentLayerBackward, RecurrentLayerBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const DType dtype = compute_dtype(inputs[kGates].dtype());
    ResultSpecs specs;
    for (const Tensor& input : inputs.first(kOutputGrad)) {
      specs.push_back(ResultSpec::contiguous(input.defined() ? input.shape() : Dims(0), dtype));
    }
    specs[kBias] = ResultSpec::contiguous(inputs[kWeight].size(0), dtype);
    return specs;
  }
  TensorList decompose(TensorSpan inputs) const override {
    return UnrolledRecurrence(attributes.forward, inputs).gradients(inputs.subspan(kOutputGrad));
  }
  Gradient gradient() const override { return Gradient::Decomposed; }
};

class RecurrentLayer : public StructuredOp<RecurrentLayer, RecurrentLayerAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& gates = inputs[kGates];
    const Tensor& hidden = inputs[kHidden];
    const Dims trace = {attributes.keeps_trace ? gates.size(0) : hidden.size(0),
                        gates.size(1) + hidden.size(1) + inputs[kCell].size(1)};
    return {ResultSpec::contiguous({gates.size(0), hidden.size(1)}, gates.dtype()),
            ResultSpec::contiguous(hidden.shape(), gates.dtype()),
            ResultSpec::contiguous(inputs[kCell].shape(), gates.dtype()),
            ResultSpec::contiguous(trace, compute_dtype(gates.dtype()))};
  }
  TensorList decompose(TensorSpan inputs) const override {
    TensorList results = UnrolledRecurrence(attributes, inputs).results(inputs[kGates].dtype());
    if (!attributes.keeps_trace) results[3] = results[3].narrow(0, 0, inputs[kHidden].size(0));
    return results;
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (size_t input = 0; input < kOutputGrad; ++input) request.save_input(input);
    request.save_output(3);
  }
  TensorList backward(const BackwardContext& context) const override {
    TensorList inputs;
    for (size_t input = 0; input < kOutputGrad; ++input) inputs.push_back(context.input(input));
    for (size_t output = 0; output < 3; ++output) inputs.push_back(context.grad(output));
    inputs.push_back(context.output(3).detach());
    return plait::apply(RecurrentLayerBackward({attributes}), inputs);
  }
};

std::string_view name_of(CellKind kind) {
  if (kind == CellKind::LSTM) return "lstm";
  return kind == CellKind::GRU ? "gru" : "rnn";
}

/// The sizes of the hidden and cell states that these weights imply.
struct StateSizes {
  int64_t hidden = 0;
  int64_t cell = 0;
};

StateSizes state_sizes(CellKind kind, const CellWeights& weights) {
  const Dims& shape = weights.weight_hh.shape();
  const int64_t gates = gate_count(kind);
  PLAIT_CHECK(shape.rank() == 2 && shape.product() > 0 && shape[0] % gates == 0,
              "{}: expected weight_hh of shape [{} * hidden_size, size], but got {}", name_of(kind),
              gates, shape);
  return {shape[1], kind == CellKind::LSTM ? shape[0] / gates : 0};
}

void check_tensor(CellKind kind, std::string_view name, const Tensor& tensor, const Dims& shape,
                  DType dtype) {
  if (!tensor.defined()) return;
  PLAIT_CHECK(tensor.shape() == shape, "{}: expected {} of shape {}, but got {}", name_of(kind),
              name, shape, tensor.shape());
  PLAIT_CHECK(tensor.dtype() == dtype, "{}: expected {} of the input's dtype {}, but got {}",
              name_of(kind), name, dtype, tensor.dtype());
}

/// Checks one layer's weights against its (rows, features) input and the sizes of its states.
void check_weights(CellKind kind, const CellWeights& weights, const Tensor& input,
                   StateSizes sizes) {
  const std::string_view op = name_of(kind);
  PLAIT_CHECK(input.is_floating_point(), "{}: expected a floating-point input, but got {}", op,
              input.dtype());
  PLAIT_CHECK(weights.weight_ih.size(-1) == input.size(1),
              "{}: expected an input whose last size is input_size {}, but got {}", op,
              weights.weight_ih.size(-1), input.size(1));
  PLAIT_CHECK(kind == CellKind::LSTM || !weights.weight_hr.defined(),
              "{}: expected no weight_hr, which only an LSTM has", op);
  const int64_t units = weights.weight_hr.defined() ? sizes.cell : sizes.hidden;
  const int64_t rows = gate_count(kind) * units;
  check_tensor(kind, "weight_ih", weights.weight_ih, {rows, input.size(1)}, input.dtype());
  check_tensor(kind, "weight_hh", weights.weight_hh, {rows, sizes.hidden}, input.dtype());
  check_tensor(kind, "bias_ih", weights.bias_ih, rows, input.dtype());
  check_tensor(kind, "bias_hh", weights.bias_hh, rows, input.dtype());
  check_tensor(kind, "weight_hr", weights.weight_hr, {sizes.hidden, units}, input.dtype());
}

/// `state`, or zeros, checked to have shapes `leading` + (size) and reshaped to `wanted` + (size).
/// Without a cell state it has one of size 0.
RecurrentState first_state(CellKind kind, const RecurrentState& state, StateSizes sizes,
                           const Tensor& input, const Dims& leading, const Dims& wanted) {
  PLAIT_CHECK(kind == CellKind::LSTM || !state.cell.defined(),
              "{}: expected no cell state, which only an LSTM has", name_of(kind));
  const auto prepared = [&](std::string_view name, const Tensor& given, int64_t size) {
    Dims expected = leading;
    Dims shape = wanted;
    expected.push_back(size);
    shape.push_back(size);
    check_tensor(kind, name, given, expected, input.dtype());
    return given.defined() ? given.reshape(shape) : zeros(shape, input.options());
  };
  return {prepared("a hidden state", state.hidden, sizes.hidden),
          prepared("a cell state", state.cell, sizes.cell)};
}

/// One direction of one layer, over a (rows, features) input.
RecurrentResult run_layer(RecurrentLayerAttributes attributes, const Tensor& input,
                          const CellWeights& weights, const RecurrentState& state) {
  check_weights(attributes.kind, weights, input, {state.hidden.size(1), state.cell.size(1)});
  const Tensor gates = linear(input, weights.weight_ih, weights.bias_ih);
  const TensorList inputs = {gates,           state.hidden,     state.cell, weights.weight_hh,
                             weights.bias_hh, weights.weight_hr};
  attributes.keeps_trace = std::ranges::any_of(inputs, may_be_differentiated);
  const RecurrentLayer op(std::move(attributes));
  const TensorList results = input.size(0) == 0 ? op.decompose(inputs) : plait::apply(op, inputs);
  return {results[0], {results[1], results[2]}};
}

/// Under autocast a layer runs in the dtype of its weights, whatever the layer before it gave.
Tensor uncast(const Tensor& tensor, const CellWeights& weights) {
  const bool is_cast = tensor.defined() && is_half(tensor.dtype());
  return is_cast ? tensor.to(weights.weight_hh.dtype()) : tensor;
}

RecurrentState uncast(const RecurrentState& state, const CellWeights& weights) {
  return {uncast(state.hidden, weights), uncast(state.cell, weights)};
}

void check_batch_sizes(std::string_view op, const std::vector<int64_t>& sizes,
                       const Tensor& input) {
  PLAIT_CHECK(input.dim() == 2, "{}: expected packed data of shape (rows, features), but got {}",
              op, input.shape());
  PLAIT_CHECK(std::ranges::is_sorted(sizes, std::greater()) && sizes.back() > 0 &&
                  sizes.front() <= input.size(0) &&
                  std::reduce(sizes.begin(), sizes.end()) == input.size(0),
              "{}: expected positive batch_sizes that never increase and add up to {}, but got {}",
              op, input.size(0), Dims(sizes));
}

/// Checks the operands that both passes take, and returns the forward pass's results.
ResultSpecs check_operands(const RecurrentLayerAttributes& layer, const Operands& given) {
  given.expect(layer.kind <= CellKind::GRU, "a known kind of cell");
  const Tensor& gates = given.floats(kGates, 2, 2);
  const Tensor& hidden = given.floats(kHidden, 2, 2);
  const bool is_lstm = layer.kind == CellKind::LSTM;
  const int64_t units = gates.size(1) / gate_count(layer.kind);
  const int64_t width = hidden.size(1);
  given.expect(gates.numel() > 0 && width > 0 && gates.size(1) == units * gate_count(layer.kind) &&
                   (given.optional(kProjection).defined() ? is_lstm : width == units),
               "gates that suit the hidden state");
  given.shaped(kCell, {hidden.size(0), is_lstm ? units : 0});
  given.shaped(kWeight, {gates.size(1), width});
  given.shaped_if_given(kBias, gates.size(1));
  given.shaped_if_given(kProjection, {width, units});
  int64_t most = hidden.size(0);
  int64_t left = gates.size(0);
  for (const int64_t rows : layer.batch_sizes) {
    given.expect(rows >= 0 && rows <= std::min(most, left), "batch sizes that never increase");
    most = rows;
    left -= rows;
  }
  given.expect(left == 0, "batch sizes that add up to the rows");
  return RecurrentLayer(layer).infer(given.inputs());
}

const KernelRule kForward(+[](const RecurrentLayerAttributes& layer, const Operands& given) {
  check_operands(layer, given);
  return RecurrentLayer(layer);
});

const KernelRule kBackward(+[](const RecurrentLayerBackwardAttributes& backward,
                               const Operands& given) {
  given.expect(backward.forward.keeps_trace, "the trace of every step");
  const ResultSpecs results = check_operands(backward.forward, given);
  for (size_t k = 0; k < results.size(); ++k) {
    given.shaped(kOutputGrad + k, results[k].layout.shape);
  }
  return RecurrentLayerBackward(backward);
});

}  // namespace

RecurrentResult recurrent(CellKind kind, const Tensor& input,
                          const std::vector<CellWeights>& weights, const RecurrentState& state,
                          const RecurrentOptions& options) {
  const std::string_view op = name_of(kind);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t count = std::ssize(weights);
  PLAIT_CHECK(count > 0 && count % directions == 0,
              "{}: expected weights for each of {} directions of each layer, but got {} sets", op,
              directions, count);
  PLAIT_CHECK_AS(ValueError, input.dim() == 2 || input.dim() == 3,
                 "{}: expected a 2-D or 3-D input, but got shape {}", op, input.shape());
  check_probability(op, options.dropout);
  if (const AutocastPause pause; pause.was_enabled()) {
    return recurrent(kind, uncast(input, weights[0]), weights, uncast(state, weights[0]), options);
  }

  const bool is_packed = !options.batch_sizes.empty();
  const bool has_batch = input.dim() == 3;
  const Tensor steps = has_batch && options.batch_first ? input.transpose(0, 1) : input;
  RecurrentLayerAttributes attributes{.kind = kind, .batch_sizes = options.batch_sizes};
  if (is_packed) {
    check_batch_sizes(op, options.batch_sizes, input);
  } else {
    PLAIT_CHECK(steps.size(0) > 0, "{}: expected a sequence length larger than 0, but got shape {}",
                op, input.shape());
    attributes.batch_sizes.assign(steps.size(0), has_batch ? steps.size(1) : 1);
  }
  const Dims stacked = {count, attributes.batch_sizes[0]};
  const bool is_single = !has_batch && !is_packed;
  const RecurrentState first = first_state(kind, state, state_sizes(kind, weights[0]), input,
                                           is_single ? Dims(count) : stacked, stacked);

  Tensor rows = steps.flatten(0, -2);
  std::vector<Tensor> hiddens;
  std::vector<Tensor> cells;
  for (int64_t layer = 0; layer < count; layer += directions) {
    if (layer > 0) rows = dropout(rows, options.dropout);
    std::vector<Tensor> outputs;
    for (int64_t i = layer; i < layer + directions; ++i) {
      attributes.reverse = i > layer;
      const RecurrentResult result =
          run_layer(attributes, rows, weights[i], {first.hidden[i], first.cell[i]});
      outputs.push_back(result.output);
      hiddens.push_back(result.state.hidden);
      cells.push_back(result.state.cell);
    }
    rows = directions == 1 ? outputs[0] : cat(outputs, 1);
  }

  if (has_batch) rows = unflatten(rows, 0, {steps.size(0), steps.size(1)});
  const auto join = is_single ? cat : stack;
  return {has_batch && options.batch_first ? rows.transpose(0, 1) : rows,
          {join(hiddens, 0), kind == CellKind::LSTM ? join(cells, 0) : Tensor()}};
}

RecurrentState recurrent_cell(CellKind kind, const Tensor& input, const CellWeights& weights,
                              const RecurrentState& state) {
  PLAIT_CHECK_AS(ValueError, input.dim() == 1 || input.dim() == 2,
                 "{}_cell: expected a 1-D or 2-D input, but got shape {}", name_of(kind),
                 input.shape());
  if (const AutocastPause pause; pause.was_enabled()) {
    return recurrent_cell(kind, uncast(input, weights), weights, uncast(state, weights));
  }
  const bool has_batch = input.dim() == 2;
  const Tensor rows = has_batch ? input : input.unsqueeze(0);
  const int64_t batch = rows.size(0);
  const RecurrentState first = first_state(kind, state, state_sizes(kind, weights), input,
                                           has_batch ? Dims(batch) : Dims(), batch);
  const RecurrentState next =
      run_layer({.kind = kind, .batch_sizes = {batch}}, rows, weights, first).state;
  const auto shaped = [&](const Tensor& tensor) { return has_batch ? tensor : tensor.squeeze(0); };
  return {shaped(next.hidden), kind == CellKind::LSTM ? shaped(next.cell) : Tensor()};
}

}  // namespace plait

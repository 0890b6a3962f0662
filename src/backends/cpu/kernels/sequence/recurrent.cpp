// Each step of a recurrent layer is one matrix product and one Program. The backward pass computes
// the gates again from the trace, and finds the gradient of each weight in one product at the end.

#include "ops/attributes/recurrent.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "core/expression.h"

namespace plait::cpu {
namespace {

using Views = std::vector<TensorView>;

/// Their inputs are those of CellFormulas in its order, then the arguments of its `backward`.
struct CellPrograms {
  Program forward;
  Program backward;
};

CellPrograms compile_cell(CellKind kind) {
  const auto gates = static_cast<int>(gate_count(kind));
  CellFormulas<Expr> formulas{kind, {}, {}, Expr::input(2 * gates)};
  for (int gate = 0; gate < gates; ++gate) {
    formulas.from_input.push_back(Expr::input(gate));
    formulas.from_hidden.push_back(Expr::input(gates + gate));
  }
  return {to_program(formulas.forward()),
          to_program(formulas.backward(Expr::input(2 * gates + 1), Expr::input(2 * gates + 2)))};
}

const CellPrograms& programs_of(CellKind kind) {
  // Never freed, since other threads may still run them while the process exits.
  static const auto& programs =
      *new std::array{compile_cell(CellKind::Tanh), compile_cell(CellKind::ReLU),
                      compile_cell(CellKind::LSTM), compile_cell(CellKind::GRU)};
  return programs[static_cast<size_t>(kind)];
}

void run(const Program& program, const Views& inputs, const Views& outputs) {
  SmallVector<ProgramInput, 12> operands;
  for (const TensorView& input : inputs) operands.push_back({&input, {}});
  run_pointwise({program, outputs[0].dtype, outputs[0].shape, operands, outputs});
}

TensorView rows_of(const TensorView& matrix, int64_t first, int64_t count) {
  return matrix.with(matrix.narrowed(0, first, count));
}

TensorView columns_of(const TensorView& matrix, int64_t first, int64_t count) {
  return matrix.with(matrix.narrowed(1, first, count));
}

GemmFactor plain(const TensorView& matrix) { return {matrix.bytes(), matrix.strides[0], false}; }
GemmFactor transposed(const TensorView& matrix) {
  return {matrix.bytes(), matrix.strides[0], true};
}

/// c = a b, for factors of inner size `depth`.
Gemm product(const TensorView& c, GemmFactor a, GemmFactor b, int64_t depth) {
  return {.dtype = c.dtype,
          .m = c.shape[0],
          .n = c.shape[1],
          .k = depth,
          .a = a,
          .b = b,
          .c = c.bytes(),
          .c_stride = c.strides[0]};
}

/// Working memory, seen as a matrix.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns, DType dtype)
      : memory_(rows * columns * itemsize(dtype)),
        view_(memory_.data(), dtype, Layout::contiguous({rows, columns})) {}
  const TensorView& view() const { return view_; }

 private:
  Scratch memory_;
  TensorView view_;
};

/// What both passes share.
struct Layer {
  Layer(const RecurrentLayerAttributes& attributes, ViewSpan inputs)
      : kind(attributes.kind),
        dtype(compute_dtype(inputs[0].dtype)),
        gate_columns(inputs[0].shape[1]),
        units(gate_columns / gate_count(kind)),
        batch(inputs[1].shape[0]),
        width(inputs[1].shape[1]),
        is_projected(inputs[5].defined),
        gates(inputs[0]),
        weight(inputs[3], dtype),
        projection(inputs[5], dtype) {}

  TensorView shares(const TensorView& trace) const { return columns_of(trace, 0, gate_columns); }
  TensorView hidden(const TensorView& trace) const {
    return columns_of(trace, gate_columns, width);
  }
  TensorView cell(const TensorView& trace) const {
    return columns_of(trace, gate_columns + width, units);
  }

  void append_gates(Views& views, const TensorView& matrix) const {
    for (int64_t first = 0; first < gate_columns; first += units) {
      views.push_back(columns_of(matrix, first, units));
    }
  }

  /// The inputs of CellFormulas for the rows from `first_row` on, which have this trace.
  Views operands(int64_t first_row, const TensorView& trace) const {
    Views views;
    append_gates(views, rows_of(gates, first_row, trace.shape[0]));
    append_gates(views, shares(trace));
    views.push_back(kind == CellKind::LSTM ? cell(trace) : hidden(trace));
    return views;
  }

  /// Calls `body(first_sequence, first_row, rows)` for the parts of each step in turn. Where each
  /// thread gets enough sequences, it takes those through all steps and waits for no other.
  void for_each_step(const std::vector<RecurrentStep>& steps,
                     FunctionRef<void(int64_t, int64_t, int64_t)> body) const {
    constexpr int64_t kLeastSequences = 12;
    const bool is_shared = steps.size() > 1 && batch >= kLeastSequences * available_threads();
    parallel_for(batch, is_shared ? 1 : batch, [&](int64_t begin, int64_t end) {
      for (const auto [first_row, rows] : steps) {
        if (rows > begin) body(begin, first_row + begin, std::min(rows, end) - begin);
      }
    });
  }

  CellKind kind;
  DType dtype;
  int64_t gate_columns;
  int64_t units;
  int64_t batch;
  /// The size of the hidden state.
  int64_t width;
  bool is_projected;
  TensorView gates;
  StagedInput weight;
  StagedInput projection;
};

void recurrent_layer(const RecurrentLayerAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs) {
  const Layer layer(attributes, inputs);
  const bool is_lstm = layer.kind == CellKind::LSTM;
  const StagedInput bias(inputs[4], layer.dtype);
  const StagedOutput hiddens(outputs[1], layer.dtype);
  const StagedOutput cells(outputs[2], layer.dtype);
  const StagedOutput traces(outputs[3], layer.dtype);
  const Matrix unprojected(layer.is_projected ? layer.batch : 0, layer.units, layer.dtype);
  const PackedFactor weight(transposed(layer.weight.view()), layer.dtype, layer.width,
                            layer.gate_columns, std::ssize(attributes.batch_sizes) > 1);
  copy(hiddens.view(), inputs[1]);
  if (is_lstm) copy(cells.view(), inputs[2]);

  layer.for_each_step(steps_of(attributes), [&](int64_t sequence, int64_t first_row, int64_t rows) {
    const TensorView trace =
        rows_of(traces.view(), attributes.keeps_trace ? first_row : sequence, rows);
    const TensorView hidden = rows_of(hiddens.view(), sequence, rows);
    Gemm shares = product(layer.shares(trace), plain(hidden), weight.factor(), layer.width);
    shares.bias = bias.data<void>();
    gemm(shares);
    copy(layer.hidden(trace), hidden);

    Views results = {layer.is_projected ? rows_of(unprojected.view(), sequence, rows) : hidden};
    if (is_lstm) {
      results.push_back(rows_of(cells.view(), sequence, rows));
      copy(layer.cell(trace), results[1]);
    }
    run(programs_of(layer.kind).forward, layer.operands(first_row, trace), results);
    if (layer.is_projected) {
      gemm(product(hidden, plain(results[0]), transposed(layer.projection.view()), layer.units));
    }
    copy(rows_of(outputs[0], first_row, rows), hidden);
  });
  hiddens.commit();
  if (is_lstm) cells.commit();
  traces.commit();
}

void add_to(const TensorView& sums, const TensorView& terms) {
  static const Program& program =
      *new Program(to_program(std::array{Expr::input(0) + Expr::input(1)}));
  run(program, {sums, terms}, {sums});
}

/// Its outputs are new, and so contiguous and of the dtype to compute in.
void recurrent_layer_backward(const RecurrentLayerBackwardAttributes& attributes, ViewSpan inputs,
                              ViewSpan outputs) {
  const Layer layer(attributes.forward, inputs);
  const CellPrograms& programs = programs_of(layer.kind);
  const bool is_lstm = layer.kind == CellKind::LSTM;
  const bool is_gru = layer.kind == CellKind::GRU;
  const int64_t total = layer.gates.shape[0];
  const int64_t units = layer.units;
  const StagedInput traces(inputs[9], layer.dtype);
  // Only a GRU's two shares of a gate have different gradients.
  const Matrix own_share_grads(is_gru ? total : 0, layer.gate_columns, layer.dtype);
  const TensorView& share_grads = is_gru ? own_share_grads.view() : outputs[0];
  const Matrix projected_grads(layer.is_projected ? total : 0, layer.width, layer.dtype);
  const Matrix unprojected(layer.is_projected ? total : 0, units, layer.dtype);
  std::vector<RecurrentStep> steps = steps_of(attributes.forward);
  std::ranges::reverse(steps);
  const PackedFactor weight(plain(layer.weight.view()), layer.dtype, layer.gate_columns,
                            layer.width, steps.size() > 1);
  copy(outputs[1], inputs[7]);
  if (is_lstm) copy(outputs[2], inputs[8]);

  layer.for_each_step(steps, [&](int64_t sequence, int64_t first_row, int64_t rows) {
    const auto own = [&](const TensorView& all) { return rows_of(all, first_row, rows); };
    const TensorView hidden_grad = rows_of(outputs[1], sequence, rows);
    add_to(hidden_grad, own(inputs[6]));
    Views operands = layer.operands(first_row, own(traces.view()));
    operands.push_back(layer.is_projected ? own(unprojected.view()) : hidden_grad);
    if (layer.is_projected) {
      copy(own(projected_grads.view()), hidden_grad);
      gemm(product(operands.back(), plain(hidden_grad), plain(layer.projection.view()),
                   layer.width));
    }

    Views results;
    layer.append_gates(results, own(outputs[0]));
    if (is_lstm) {
      operands.push_back(rows_of(outputs[2], sequence, rows));
      results.push_back(operands.back());
    } else if (is_gru) {
      results.push_back(hidden_grad);
      results.push_back(columns_of(own(share_grads), 2 * units, units));
    }
    run(programs.backward, operands, results);
    if (is_gru) {
      copy(columns_of(own(share_grads), 0, 2 * units), columns_of(own(outputs[0]), 0, 2 * units));
    }
    Gemm earlier =
        product(hidden_grad, plain(own(share_grads)), weight.factor(), layer.gate_columns);
    earlier.accumulate = is_gru;
    gemm(earlier);
  });

  gemm(product(outputs[3], transposed(share_grads), plain(layer.hidden(traces.view())), total));
  const Matrix ones(1, total, layer.dtype);
  fill(ones.view(), 1);
  const TensorView bias_grad =
      outputs[4].with(outputs[4].viewed_as({1, layer.gate_columns}).value());
  gemm(product(bias_grad, plain(ones.view()), plain(share_grads), total));
  if (layer.is_projected) {
    const Matrix cells(total, units, layer.dtype);
    run(programs.forward, layer.operands(0, traces.view()), {unprojected.view(), cells.view()});
    gemm(product(outputs[5], transposed(projected_grads.view()), plain(unprojected.view()), total));
  }
}

const KernelRegistration<RecurrentLayerAttributes, recurrent_layer> kRecurrentLayer;
const KernelRegistration<RecurrentLayerBackwardAttributes, recurrent_layer_backward>
    kRecurrentLayerBackward;

}  // namespace
}  // namespace plait::cpu

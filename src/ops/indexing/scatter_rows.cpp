#include "ops/attributes/scatter_rows.h"

#include "ops/indexing/selection.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/scatter.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Selection rows_of(const Dims& table_shape, const Tensor& index) {
  return Selection::of_slices({.op = "scatter_rows", .wraps = true}, table_shape, {0}, {index});
}

/// For each index, whether no later one names the same row.
Tensor is_last_of_its_row(int64_t rows, const Tensor& index) {
  const Selection selection = rows_of({rows}, index);
  const Tensor serial = arange(index.numel(), {DType::Int64, index.device()});
  return selection.gather(selection.scatter_into_zeros({rows}, serial, Combine::Overwrite)) ==
         serial;
}

class ScatterRows final : public StructuredOp<ScatterRows, ScatterRowsAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  bool can_overwrite(size_t input) const override { return input == 0; }

  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& table = inputs[0];
    // There is no row to write, but the updates stay in the graph.
    const int64_t count = table.size(0) == 0 ? 0 : inputs[1].numel();
    const Selection selection = rows_of(table.shape(), narrow(inputs[1], 0, 0, count));
    const Tensor updates = narrow(inputs[2], 0, 0, count);
    if (attributes.overwrite) return {selection.scatter(table, updates, Combine::Overwrite)};
    const Tensor cleared = selection.scatter(table, zeros({}, table.options()), Combine::Overwrite);
    return {selection.scatter(cleared, updates, Combine::Add)};
  }

  TensorList lower(const OpCall& call) const override {
    return call.inputs[0].is_complex() ? lower_stored(call, *this) : TensorList();
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_input(1); }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad();
    const Dims& updates_shape = context.input_shape(2);
    if (grad.numel() == 0) return {grad, Tensor(), zeros(updates_shape, grad.options())};
    const Tensor index = context.input(1);
    const Selection selection = rows_of(grad.shape(), index);
    TensorList grads(3, Tensor());
    if (context.needs(0)) {
      grads[0] = selection.scatter(grad, zeros({}, grad.options()), Combine::Overwrite);
    }
    if (context.needs(2)) {
      grads[2] = selection.gather(grad);
      if (attributes.overwrite) {
        Dims column = Dims::filled(updates_shape.size(), 1);
        column[0] = index.numel();
        grads[2] = where(is_last_of_its_row(grad.size(0), index).view(column), grads[2], 0);
      }
    }
    return grads;
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return IndexChecks{{1, -inputs[0].size(0), inputs[0].size(0)}};
  }
};

/// Checks the arguments, and gives them the shapes that the op takes.
TensorList operands(std::string_view op, const Tensor& input, const Tensor& index,
                    const Tensor& updates) {
  PLAIT_CHECK_AS(ValueError, input.dim() > 0,
                 "{}: expected an input with at least one dimension, but got a 0-d tensor", op);
  PLAIT_CHECK_AS(ValueError, is_index_dtype(index.dtype()),
                 "{}: expected an int32 or int64 index, but got {}", op, index.dtype());
  PLAIT_CHECK_AS(ValueError, index.dim() < 2 || (index.dim() == 2 && index.size(1) == 1),
                 "{}: expected an index of shape [n], [n, 1] or [], but got {}", op, index.shape());
  PLAIT_CHECK_AS(ValueError, updates.dtype() == input.dtype(),
                 "{}: expected updates of the input's dtype {}, but got {}", op, input.dtype(),
                 updates.dtype());
  const int64_t count = index.numel();
  const Dims row(input.shape().begin() + 1, input.shape().end());
  PLAIT_CHECK_AS(ValueError, index.dim() != 0 || updates.shape() == row,
                 "{}: expected updates of shape {} for a 0-d index, but got {}", op, row,
                 updates.shape());
  const Tensor rows = index.dim() == 0 ? unsqueeze(updates, 0) : updates;
  PLAIT_CHECK_AS(ValueError,
                 rows.dim() == input.dim() && rows.size(0) >= count &&
                     Dims(rows.shape().begin() + 1, rows.shape().end()) == row,
                 "{}: expected updates with at least {} rows of shape {}, but got shape {}", op,
                 count, row, updates.shape());
  const Tensor positions = flatten(index);
  if (input.numel() == 0 && input.size(0) != 0) {
    // No kernel runs for rows without elements, so a gather checks the index. It throws by itself;
    // `require` only keeps a graph from dropping it as unused.
    const Tensor column = zeros({}, index.options()).expand(input.size(0));
    require(rows_of(column.shape(), positions).gather(column) == 0, {});
  }
  return {input, positions, rows.size(0) == count ? rows : narrow(rows, 0, 0, count)};
}

const KernelRule kRule(+[](const ScatterRowsAttributes& scatter, const Operands& given) {
  const Tensor& table = given.any(0, 1);
  Dims shape = table.shape();
  shape[0] = given.indices(1).numel();
  given.shaped(2, shape, table.dtype());
  return ScatterRows(scatter);
});

}  // namespace

Tensor scatter_rows(const Tensor& input, const Tensor& index, const Tensor& updates,
                    bool overwrite) {
  return plait::apply(ScatterRows({overwrite}), operands("scatter_rows", input, index, updates))[0];
}

const Tensor& scatter_rows_(const Tensor& input, const Tensor& index, const Tensor& updates,
                            bool overwrite) {
  plait::apply(ScatterRows({overwrite}), operands("scatter_rows_", input, index, updates),
               TensorSpan(&input, 1));
  return input;
}

}  // namespace plait

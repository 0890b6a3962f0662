// Python's square brackets. Integers, slices and new axes make a view, and index tensors and masks
// then select from that view.

#include <algorithm>
#include <utility>
#include <variant>

#include "core/host.h"
#include "ops/indexing/selection.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

bool is_mask(const Tensor& index) {
  return index.dtype() == DType::Bool || index.dtype() == DType::UInt8;
}

/// How many of the input's dimensions an item stands for, with none for the ellipsis.
int64_t dims_taken_by(const Index& item) {
  if (const auto* tensor = std::get_if<Tensor>(&item)) return is_mask(*tensor) ? tensor->dim() : 1;
  return std::holds_alternative<int64_t>(item) || std::holds_alternative<Slice>(item) ? 1 : 0;
}

/// A subscript in which only index tensors and bool masks are left to apply.
class Subscript {
 public:
  Subscript(std::string_view op, const Tensor& input, const Indices& items)
      : op_(op), view_(input) {
    int64_t taken = 0;
    for (const Index& item : items) taken += dims_taken_by(item);
    PLAIT_CHECK_AS(IndexError, taken <= input.dim(),
                   "{}: too many indices for tensor of dimension {}: got {}", op, input.dim(),
                   taken);
    ellipsis_dims_ = input.dim() - taken;
    for (const Index& item : items) std::visit([this](const auto& value) { add(value); }, item);
  }

  const Tensor& view() const { return view_; }
  bool is_basic() const { return tensors_.empty(); }
  bool is_one_mask() const { return tensors_.size() == 1 && is_mask(tensors_[0]); }

  /// The one mask, in a shape that broadcasts to the view.
  Tensor aligned_mask() const {
    Dims shape = tensors_[0].shape();
    shape.resize(view_.dim() - dims_[0], 1);
    return tensors_[0].view(shape).to(view_.device());
  }

  /// Turns masks into indices. It changes `view()`, which is then the selection's table.
  Selection resolve() {
    Dims dims;
    TensorList indices;
    const int64_t rank = view_.dim();
    for (size_t i = 0; i < tensors_.size(); ++i) {
      int64_t dim = dims_[i] - (rank - view_.dim());
      const Tensor& tensor = tensors_[i];
      for (const Tensor& index :
           is_mask(tensor) ? where(merge_masked_dims(tensor, dim)) : std::vector{tensor}) {
        dims.push_back(dim++);
        indices.push_back(index.device().is_cpu() ? index.to(view_.device()) : index);
      }
    }
    Selection selection =
        Selection::of_slices({.op = op_, .wraps = true}, view_.shape(), dims, std::move(indices));
    selection.map.distinct = is_one_mask();
    return selection;
  }

 private:
  void add(int64_t position) { view_ = select(view_, dim_, position); }

  void add(const Slice& range) {
    const bool is_whole = range.step == 1 && range.start.value_or(0) == 0 &&
                          (!range.stop || *range.stop >= view_.shape()[dim_]);
    if (!is_whole) view_ = slice(view_, dim_, range.start, range.stop, range.step);
    ++dim_;
  }

  void add(IndexSymbol symbol) {
    if (symbol == NewAxis) {
      view_ = unsqueeze(view_, dim_++);
    } else {
      dim_ += std::exchange(ellipsis_dims_, 0);
    }
  }

  void add(bool keep) { add(full({}, keep)); }

  void add(const Tensor& index) {
    if (is_mask(index)) {
      add_mask(index);
    } else if (index.dim() == 0 && is_integer(index.dtype()) && !index.device().is_meta() &&
               !is_batched(index)) {
      const Scalar position = index.item();
      PLAIT_CHECK_AS(IndexError, position.fits(DType::Int64),
                     "index: expected an integer that fits int64, but got {}", position);
      add(position.as<int64_t>());
    } else {
      PLAIT_CHECK_AS(IndexError, is_index_dtype(index.dtype()),
                     "{}: expected an int32, int64 or bool tensor as an index, but got {}", op_,
                     index.dtype());
      dims_.push_back(dim_++);
      tensors_.push_back(index);
    }
  }

  void add_mask(Tensor mask) {
    if (mask.dtype() == DType::UInt8) {
      host().warn("a uint8 index is read as a mask; convert it to bool, or to int64 for positions");
      mask = mask.to(DType::Bool);
    }
    if (mask.dim() == 0) {
      view_ = unsqueeze(view_, dim_);
      mask = unsqueeze(mask, 0);
    }
    const int64_t* first = view_.shape().begin() + dim_;
    const Dims expected(first, first + mask.dim());
    PLAIT_CHECK_AS(IndexError, mask.shape() == expected,
                   "{}: expected a mask of shape {}, but got {}", op_, expected, mask.shape());
    dims_.push_back(dim_);
    dim_ += mask.dim();
    tensors_.push_back(std::move(mask));
  }

  /// Flattens the mask and the view's dimensions under it if the strides allow, so that one index
  /// tensor does for all of them. Returns the mask.
  Tensor merge_masked_dims(const Tensor& mask, int64_t dim) {
    const int64_t* strides = view_.strides().begin() + dim;
    const Layout masked{mask.shape(), Dims(strides, strides + mask.dim())};
    if (mask.dim() == 1 || !masked.viewed_as({mask.numel()})) return mask;
    view_ = flatten(view_, dim, dim + mask.dim() - 1);
    return flatten(mask);
  }

  std::string_view op_;
  Tensor view_;
  /// The view's dimension that the next item applies to.
  int64_t dim_ = 0;
  int64_t ellipsis_dims_ = 0;
  TensorList tensors_;
  /// The view's first dimension under each of `tensors_`.
  Dims dims_;
};

/// Strides that order the result as PyTorch does: the dimensions that the table follows trade
/// places until they are in its order, and the others stay where they are.
Dims result_order(const IndexMap& map, const Tensor& table) {
  if (table.is_contiguous()) return {};
  Dims sorted;
  for (const int64_t dim : stride_order(table.strides())) {
    const int64_t* found = std::ranges::find(map.follows, dim);
    if (found != map.follows.end() && table.strides()[dim] != 0) {
      sorted.push_back(found - map.follows.begin());
    }
  }
  Dims model = Dims::filled(map.shape.size(), 0);
  const int64_t* next = sorted.begin();
  for (int64_t place = 0; place < map.shape.rank(); ++place) {
    const bool moves = std::ranges::find(sorted, place) != sorted.end();
    model[moves ? *next++ : place] = map.shape.rank() - place;
  }
  return model;
}

/// As in NumPy, assigned values may have extra leading dimensions of size 1.
Tensor fit_values(std::string_view op, const Tensor& values, const Dims& target) {
  const Dims& shape = values.shape();
  const int64_t* first = shape.begin();
  while (shape.end() - first > target.rank() && *first == 1) ++first;
  const Dims trimmed(first, shape.end());
  PLAIT_CHECK(broadcasts_to(trimmed, target),
              "{}: expected values that broadcast to {}, but got shape {}", op, target, shape);
  return first == shape.begin() ? values : values.view(trimmed);
}

void put_basic(std::string_view op, const Tensor& view, const Operand& values, bool accumulate) {
  if (!values.is_tensor()) {
    accumulate ? view.add_(values) : view.fill_(values);
    return;
  }
  const Tensor fitted = fit_values(op, values.tensor(), view.shape());
  accumulate ? view.add_(fitted) : view.copy_(fitted);
}

void put(std::string_view op, const Tensor& input, const Indices& indices, const Operand& values,
         bool accumulate) {
  Subscript subscript(op, input, indices);
  if (subscript.is_basic()) {
    put_basic(op, subscript.view(), values, accumulate);
    return;
  }
  Tensor source = values.is_tensor() ? values.tensor() : full({}, values, input.options());
  if (source.numel() == 1) {
    source = source.view({}).to(input.device());
    if (subscript.is_one_mask() && !accumulate) {
      masked_fill_(subscript.view(), subscript.aligned_mask(), source.to(input.dtype()));
      return;
    }
  }
  const Selection selection = subscript.resolve();
  selection.scatter_in_place(subscript.view(), fit_values(op, source, selection.map.shape),
                             accumulate ? Combine::Add : Combine::Overwrite);
}

}  // namespace

Tensor index(const Tensor& input, const Indices& indices) {
  Subscript subscript("index", input, indices);
  if (subscript.is_basic()) {
    // Even `x[:]` is a tensor of its own, whose flags can change without changing those of x.
    return subscript.view().is_same(input) ? expand(input, input.shape()) : subscript.view();
  }
  const Selection selection = subscript.resolve();
  return selection.gather(subscript.view(), result_order(selection.map, subscript.view()));
}

const Tensor& index_put_(const Tensor& input, const Indices& indices, const Operand& values,
                         bool accumulate) {
  put("index_put_", input, indices, values, accumulate);
  return input;
}

Tensor index_put_uncast(const Tensor& input, const Indices& indices, const Operand& values,
                        bool accumulate) {
  Tensor result = input.clone();
  put("index_put", result, indices, values, accumulate);
  return result;
}

}  // namespace plait

#include "plait/ops/indexing.h"

#include <algorithm>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "binder.h"
#include "core/host.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/scatter.h"

namespace plait::python {
namespace {

bool is_sequence(nb::handle object) {
  return PySequence_Check(object.ptr()) != 0 && !nb::isinstance<nb::str>(object);
}

Slice load_slice(nb::handle object) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(object.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return Slice(start, stop, step);
}

/// A list, a range or a NumPy array.
Tensor load_index_tensor(nb::handle object) {
  const auto tensor = nb::cast<Tensor>(nb::module_::import_("plait").attr("tensor")(object));
  const bool has_no_kind = tensor.numel() == 0 && tensor.is_floating_point();
  const DType dtype = tensor.dtype();
  PLAIT_CHECK_AS(IndexError, dtype != DType::UInt64 || !any(tensor > INT64_MAX).item<bool>(),
                 "index: expected integers that fit int64, but got {}", tensor.amax().item());
  const bool is_other = dtype == DType::Int8 || dtype == DType::Int16 || is_wide_unsigned(dtype);
  return has_no_kind || is_other ? tensor.to(DType::Int64) : tensor;
}

Index load_index(nb::handle object) {
  if (PySlice_Check(object.ptr())) return load_slice(object);
  if (object.is_none()) return NewAxis;
  if (object.is(Py_Ellipsis)) return Ellipsis;
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (const Tensor* tensor = as_tensor(object)) return *tensor;
  if (int64_t position = 0; load_integer(object, position)) return position;
  PLAIT_CHECK_AS(IndexError, !PyLong_Check(object.ptr()),
                 "index: expected an integer that fits 64 bits, but got a larger one");
  if (is_sequence(object)) return load_index_tensor(object);
  const std::string message = fmt::format(
      "index: expected integers, slices, ..., None, bools, or tensors, lists or arrays of "
      "integers or bools, but got {}",
      nb::inst_name(object).c_str());
  if (nb::isinstance<nb::str>(object)) throw TypeError(message);  // PyTorch's type for text
  throw IndexError(message);
}

/// PyTorch still reads a short list that holds more than numbers as a tuple, as NumPy once did.
bool stands_for_tuple(nb::handle key) {
  constexpr size_t kLongest = 31;
  if (!nb::isinstance<nb::list>(key) || nb::len(key) > kLongest) return false;
  const nb::tuple items(key);
  return std::any_of(items.begin(), items.end(), [](nb::handle item) {
    return item.is_none() || item.is(Py_Ellipsis) || PySlice_Check(item.ptr()) ||
           as_tensor(item) != nullptr || is_sequence(item);
  });
}

Indices load_indices(nb::handle key) {
  if (stands_for_tuple(key)) {
    host().warn("a list that holds more than numbers is read as a tuple; write x[tuple(items)]");
    return load_indices(nb::tuple(key));
  }
  Indices indices;
  if (nb::isinstance<nb::tuple>(key)) {
    for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(load_index(item));
  } else {
    indices.push_back(load_index(key));
  }
  return indices;
}

Tensor get_item(const Tensor& self, nb::handle key) {
  // Datasets come here once for every sample.
  if (int64_t position = 0; PyLong_CheckExact(key.ptr()) && load_integer(key, position)) {
    return self.select(0, position);
  }
  return index(self, load_indices(key));
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  Operand values;
  PLAIT_CHECK_AS(TypeError, nb::try_cast(value, values),
                 "index_put_: expected a tensor or a number to assign, but got {}",
                 nb::inst_name(value).c_str());
  index_put_(self, load_indices(key), values);
}

nb::tuple as_tuple(const std::vector<Tensor>& tensors) { return nb::tuple(nb::cast(tensors)); }

template <typename Argument>
void note_input(std::vector<Tensor>& inputs, const Argument& argument) {
  if constexpr (std::is_same_v<Argument, Tensor>) {
    inputs.push_back(argument);
  } else if constexpr (std::is_same_v<Argument, Operand>) {
    if (argument.is_tensor()) inputs.push_back(argument.tensor());
  }
}

/// `op` with `out` as one more argument.
template <typename... Arguments>
auto with_out(const char* name, Tensor (*op)(Arguments...)) {
  return [=](Arguments... arguments, const Tensor& out) {
    if (!out.defined()) return op(arguments...);
    std::vector<Tensor> inputs;
    (note_input(inputs, arguments), ...);
    return deliver(name, out, op(arguments...), inputs);
  };
}

/// Binds a method, and a function that also takes `out`. `names` has no keyword-only ones.
template <typename Function, typename... Names>
void bind_with_out(Binder& binder, const char* name, Function op, const char* doc,
                   const Names&... names) {
  binder.module.def(name, with_out(name, op), "input"_a, names..., nb::kw_only(), PLAIT_OUT_KEYWORD,
                    doc);
  binder.tensor.def(name, op, names..., doc);
}

using Reduce = std::optional<std::string>;

/// The older form of `scatter_reduce`, which also takes a number.
Tensor scatter_with(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
                    const Reduce& reduce) {
  if (!reduce) return scatter(input, dim, index, src);
  if (reduce == "add") return scatter_add(input, dim, index, src);
  PLAIT_CHECK(reduce == "multiply",
              "scatter: expected reduce to be 'add' or 'multiply', but got '{}'", *reduce);
  const Tensor factors = src.is_tensor()
                             ? src.tensor()
                             : full({}, src.scalar(), input.options()).expand(index.shape());
  return scatter_reduce(input, dim, index, factors, ScatterReduction::Prod);
}

Tensor scatter_in_place_with(const Tensor& self, int64_t dim, const Tensor& index,
                             const Operand& src, const Reduce& reduce) {
  if (!reduce) return scatter_(self, dim, index, src);
  if (reduce == "add") return scatter_add_(self, dim, index, src);
  // The gradient reads the old values.
  return self.copy_(scatter_with(self.clone(), dim, index, src, reduce));
}

void bind_subscripts(Binder& binder) {
  binder.tensor.def("__getitem__", get_item, nb::arg().none());
  binder.tensor.def("__setitem__", set_item, nb::arg().none(), nb::arg().none());
  binder.tensor.def(
      "__delitem__",
      [](const Tensor& /*self*/, nb::handle /*key*/) {
        throw TypeError("Tensor does not support deleting items");
      },
      nb::arg().none());
  binder.function_and_method(
      "index_put",
      [](const Tensor& input, const std::vector<Tensor>& indices, const Tensor& values,
         bool accumulate) {
        return index_put(input, Indices(indices.begin(), indices.end()), values, accumulate);
      },
      "indices"_a, "values"_a, "accumulate"_a = false, "`index_put_` on a copy.");
  binder.function_and_method(
      "index_put_",
      [](const Tensor& input, const std::vector<Tensor>& indices, const Tensor& values,
         bool accumulate) {
        return index_put_(input, Indices(indices.begin(), indices.end()), values, accumulate);
      },
      "indices"_a, "values"_a, "accumulate"_a = false,
      "`input[indices] = values`. With accumulate it adds, also for repeated indices.");
}

void bind_slice_ops(Binder& binder) {
  bind_with_out(binder, "index_select", index_select,
                "The slices along dim that the vector index names.", "dim"_a, "index"_a);
  binder.module.def("index_add", with_out("index_add", index_add), "input"_a, "dim"_a, "index"_a,
                    "source"_a, nb::kw_only(), "alpha"_a = 1, PLAIT_OUT_KEYWORD,
                    "Adds alpha times slice i of source to slice index[i], along dim.");
  binder.tensor.def("index_add", index_add, "dim"_a, "index"_a, "source"_a, nb::kw_only(),
                    "alpha"_a = 1, "See `plait.index_add`.");
  binder.tensor.def("index_add_", index_add_, "dim"_a, "index"_a, "source"_a, nb::kw_only(),
                    "alpha"_a = 1, "`index_add` in place.");
  bind_with_out(binder, "index_copy", index_copy,
                "Copies slice i of source to slice index[i], along dim.", "dim"_a, "index"_a,
                "source"_a);
  binder.tensor.def("index_copy_", index_copy_, "dim"_a, "index"_a, "source"_a,
                    "`index_copy` in place.");
  binder.function_and_method("index_fill", index_fill, "dim"_a, "index"_a, "value"_a,
                             "Fills the slices along dim that index names.");
  binder.tensor.def("index_fill_", index_fill_, "dim"_a, "index"_a, "value"_a,
                    "`index_fill` in place.");

  const char* flip_doc = "A copy in which each of dims runs backwards.";
  binder.function_and_method("flip", flip, "dims"_a, flip_doc);
  binder.tensor.def(
      "flip",
      [](const Tensor& self, int64_t first, const nb::args& rest) {
        Dims dims = variadic_dims("flip", rest);
        dims.insert(dims.begin(), first);
        return flip(self, dims);
      },
      nb::arg(), "dims"_a);
}

void bind_element_ops(Binder& binder) {
  bind_with_out(binder, "gather", gather, "For dim 1, result[i][j] = input[i][index[i][j]].",
                "dim"_a, "index"_a);
  bind_with_out(binder, "take_along_dim", take_along_dim,
                "`gather` with broadcasting; without dim, on flattened tensors.", "indices"_a,
                "dim"_a = nb::none());
  // PyTorch calls the last argument `src` if it is a tensor, and `value` if it is a number.
  for (const char* source : {"src", "value"}) {
    binder.module.def(
        "scatter", with_out("scatter", scatter_with), "input"_a, "dim"_a, "index"_a,
        nb::arg(source), nb::kw_only(), "reduce"_a = nb::none(), PLAIT_OUT_KEYWORD,
        "For dim 1, result[i][index[i][j]] = src[i][j]. Among duplicates the last wins.");
    binder.tensor.def("scatter", scatter_with, "dim"_a, "index"_a, nb::arg(source), nb::kw_only(),
                      "reduce"_a = nb::none(), "See `plait.scatter`.");
    binder.tensor.def("scatter_", scatter_in_place_with, "dim"_a, "index"_a, nb::arg(source),
                      nb::kw_only(), "reduce"_a = nb::none(), "`scatter` in place.");
  }
  bind_with_out(binder, "scatter_add", scatter_add,
                "For dim 1, result[i][index[i][j]] += src[i][j].", "dim"_a, "index"_a, "src"_a);
  binder.tensor.def("scatter_add_", scatter_add_, "dim"_a, "index"_a, "src"_a,
                    "`scatter_add` in place.");
  binder.module.def("_one_hot", one_hot, "tensor"_a, "num_classes"_a = -1,
                    "Adds a last dimension that is 1 at each index and 0 elsewhere.");
}

void bind_mask_ops(Binder& binder) {
  bind_with_out(binder, "masked_select", masked_select,
                "A vector of the elements where mask holds. The two broadcast.", "mask"_a);
  binder.function_and_method(
      "nonzero",
      [](const Tensor& input, bool columns) -> nb::typed<nb::object, nb::any> {
        if (columns) return as_tuple(where(input));
        return nb::cast(nonzero(input));
      },
      nb::kw_only(), "as_tuple"_a = false,
      "The coordinates of the non-zero elements: one row for each, or a tuple of the columns.");
  binder.module.def("nonzero", with_out("nonzero", nonzero), "input"_a, nb::kw_only(),
                    "out"_a.none());
  binder.module.def(
      "where",
      [](const Tensor& condition) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> {
        return as_tuple(where(condition));
      },
      "condition"_a, "`nonzero(condition, as_tuple=True)`.");
}

}  // namespace

void bind_indexing(Binder& binder) {
  bind_subscripts(binder);
  bind_slice_ops(binder);
  bind_element_ops(binder);
  bind_mask_ops(binder);
}

}  // namespace plait::python

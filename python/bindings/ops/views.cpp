// Views, and the ops that split and join tensors.

#include "plait/ops/views.h"

#include "binder.h"
#include "core/layout.h"
#include "plait/ops/join.h"
#include "plait/ops/layout_views.h"

namespace plait::python {
namespace {

using WithDims = Tensor (*)(const Tensor&, const Dims&);

void bind_like(Binder& binder, const char* name, WithDims op) {
  binder.tensor.def(
      name, [op](const Tensor& self, const Tensor& other) { return op(self, other.shape()); },
      "other"_a, "Takes the shape from other.");
}

Tensor reversed_dims(const Tensor& self) {
  Dims order;
  for (int64_t d = self.dim() - 1; d >= 0; --d) order.push_back(d);
  return permute(self, order);
}

Tensor matrix_transpose(const Tensor& self) {
  PLAIT_CHECK(self.dim() != 1, "mT: expected a matrix or a batch of them, but got shape {}",
              self.shape());
  return self.dim() == 0 ? self : transpose(self, -2, -1);
}

Tensor adjoint_of_matrix(const Tensor& self) {
  PLAIT_CHECK(self.dim() == 2 || self.dim() == 0, "H: expected a matrix, but got shape {}",
              self.shape());
  return matrix_transpose(self);
}

void bind_shapes(Binder& binder) {
  binder.tensor.def("view", view_as_dtype, "dtype"_a, "The same bytes as another dtype.");
  binder.variadic_method("view", view, "size", "The same elements in another shape.");
  binder.variadic_method("reshape", reshape, "shape", "Like `view`, but copies where it has to.");
  binder.variadic_method("expand", expand, "size", "Repeats dimensions of size 1 without copying.");
  binder.variadic_method("broadcast_to", expand, "size", "`expand`.");
  bind_like(binder, "view_as", view);
  bind_like(binder, "reshape_as", reshape);
  bind_like(binder, "expand_as", expand);
  binder.module.def("reshape", reshape, "input"_a, "shape"_a, "See `Tensor.reshape`.");
  binder.module.def("broadcast_to", expand, "input"_a, "size"_a, "See `Tensor.broadcast_to`.");
  binder.function_and_method("flatten", flatten, "start_dim"_a = 0, "end_dim"_a = -1,
                             "Merges a run of dimensions.");
  binder.function_and_method("unflatten", unflatten, "dim"_a, "sizes"_a, "Splits a dimension.");
  binder.function_and_method(
      "squeeze",
      [](const Tensor& input, const std::optional<Dims>& dims) {
        return dims ? squeeze(input, *dims) : squeeze(input);
      },
      "dim"_a = nb::none(), "Drops dimensions of size 1.");
  binder.function_and_method("unsqueeze", unsqueeze, "dim"_a, "Adds a dimension of size 1.");
}

void bind_orders(Binder& binder) {
  binder.variadic_method("permute", permute, "dims", "Reorders the dimensions.");
  binder.module.def("permute", permute, "input"_a, "dims"_a, "See `Tensor.permute`.");
  binder.function_and_method("transpose", transpose, "dim0"_a, "dim1"_a, "Swaps two dimensions.");
  binder.function_and_method("t", t, "Transposes a matrix.");
  binder.function_and_method("movedim", movedim, "source"_a, "destination"_a,
                             "Moves dimensions, and keeps the order of the others.");
  binder.alias("swapdims", "transpose");
  binder.alias("moveaxis", "movedim");
  binder.tensor.def_prop_ro("T", reversed_dims).def_prop_ro("mT", matrix_transpose);
  binder.function_and_method("swapaxes", transpose, "axis0"_a, "axis1"_a, "`transpose`.");
  // Without complex numbers, a conjugate transpose is a plain one.
  binder.tensor.def_prop_ro("H", adjoint_of_matrix).def_prop_ro("mH", matrix_transpose);
  binder.function_and_method("adjoint", matrix_transpose, "Swaps the last two dimensions.");
}

void bind_pieces(Binder& binder) {
  binder.function_and_method("narrow", narrow, "dim"_a, "start"_a, "length"_a,
                             "A run of indices along one dimension.");
  binder.function_and_method("select", plait::select, "dim"_a, "index"_a,
                             "One index along a dimension, which is dropped.");
  const auto by_size = [](const Tensor& input, int64_t size, int64_t dim) {
    return to_tuple(split(input, size, dim));
  };
  const auto by_sizes = [](const Tensor& input, const Dims& sizes, int64_t dim) {
    return to_tuple(split_with_sizes(input, sizes, dim));
  };
  const auto either = [=](const Tensor& input, nb::handle sizes, int64_t dim) {
    Dims parsed;
    PLAIT_CHECK_AS(TypeError, load_dims(sizes, parsed),
                   "split: expected an integer or a list of them, but got {}", type_of(sizes));
    const bool is_list = PyTuple_Check(sizes.ptr()) || PyList_Check(sizes.ptr());
    return is_list ? by_sizes(input, parsed, dim) : by_size(input, parsed[0], dim);
  };
  binder.module.def("split", either, "tensor"_a, "split_size_or_sections"_a, "dim"_a = 0,
                    "Pieces of one size, or of the listed sizes.");
  binder.tensor.def("split", either, "split_size"_a, "dim"_a = 0, "See `plait.split`.");
  binder.function_and_method("split_with_sizes", by_sizes, "split_sizes"_a, "dim"_a = 0,
                             "Views of consecutive pieces of these sizes along dim.");
  binder.function_and_method(
      "chunk",
      [](const Tensor& input, int64_t chunks, int64_t dim) {
        return to_tuple(chunk(input, chunks, dim));
      },
      "chunks"_a, "dim"_a = 0, "At most `chunks` pieces of equal size, but for the last.");
  binder.function_and_method(
      "unbind", [](const Tensor& input, int64_t dim) { return to_tuple(unbind(input, dim)); },
      "dim"_a = 0, "Every index along a dimension.");
}

void bind_join(Binder& binder, const char* name, decltype(&cat) join, const char* doc) {
  binder.module.def(
      name,
      [=](const std::vector<Tensor>& tensors, int64_t dim, const Tensor& out) {
        return deliver(name, out, join(tensors, dim), tensors);
      },
      "tensors"_a, "dim"_a = 0, nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
}

}  // namespace

void bind_views(Binder& binder) {
  bind_shapes(binder);
  bind_orders(binder);
  bind_pieces(binder);
  bind_join(binder, "cat", cat, "Joins tensors along an existing dimension.");
  bind_join(binder, "stack", stack, "Joins tensors of one shape along a new dimension.");
  binder.alias("concat", "cat");
  binder.alias("concatenate", "cat");
}

}  // namespace plait::python

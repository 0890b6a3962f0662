// The less common views, and the ops that rearrange, repeat and pad.

#include "plait/ops/rearrange.h"

#include <string>

#include "binder.h"
#include "core/layout.h"
#include "plait/ops/creation.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pad.h"

namespace plait::python {
namespace {

using Tensors = std::vector<Tensor>;
using OptionalInt = std::optional<int64_t>;
using TensorOrTuple = nb::typed<nb::object, nb::any>;

bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) != 0 || PyList_Check(object.ptr()) != 0;
}

/// Reads tensors given as `f(a, b)` or as `f([a, b])`.
Tensors variadic_tensors(std::string_view op, const nb::args& arguments) {
  const bool is_wrapped = arguments.size() == 1 && is_list(arguments[0]);
  Tensors tensors;
  const nb::handle given = is_wrapped ? nb::handle(arguments[0]) : nb::handle(arguments);
  for (const nb::handle item : nb::tuple(given)) {
    const Tensor* tensor = as_tensor(item);
    PLAIT_CHECK_AS(TypeError, tensor != nullptr, "{}: expected tensors, but got {}", op,
                   type_of(item));
    tensors.push_back(*tensor);
  }
  return tensors;
}

void bind_atleast(Binder& binder, const char* name, Tensor (*op)(const Tensor&)) {
  binder.module.def(
      name,
      [=](const nb::args& arguments) -> TensorOrTuple {
        Tensors tensors = variadic_tensors(name, arguments);
        for (Tensor& tensor : tensors) tensor = op(tensor);
        if (arguments.size() == 1 && !is_list(arguments[0])) return nb::cast(tensors[0]);
        return nb::object(to_tuple(tensors));
      },
      "tensors"_a, "Each tensor, viewed with that many dimensions if it has fewer.");
}

Tensors split_by(std::string_view op, const Tensor& input, nb::handle where, int64_t dim,
                 bool evenly) {
  Dims numbers;
  bool is_count = !is_list(where);
  if (const Tensor* tensor = as_tensor(where)) {
    PLAIT_CHECK(tensor->dtype() == DType::Int64 && tensor->dim() <= 1,
                "{}: expected an int64 number or vector, but got {} of shape {}", op,
                tensor->dtype(), tensor->shape());
    numbers = tensor->to_vector<int64_t>();
    is_count = tensor->dim() == 0;
  } else {
    PLAIT_CHECK_AS(TypeError, load_dims(where, numbers),
                   "{}: expected an integer or a list of them, but got {}", op, type_of(where));
  }
  if (!is_count) return tensor_split_at(input, numbers, dim);
  PLAIT_CHECK(!evenly || (numbers[0] > 0 && input.size(dim) % numbers[0] == 0),
              "{}: expected a number of sections that divides the size {}, but got {}", op,
              input.size(dim), numbers[0]);
  return tensor_split(input, numbers[0], dim);
}

void bind_split_along(Binder& binder, const char* name, int64_t dim, int64_t least_rank) {
  binder.function_and_method(
      name,
      [=](const Tensor& input, nb::handle where) {
        PLAIT_CHECK(input.dim() >= least_rank,
                    "{}: expected at least {} dimensions, but got shape {}", name, least_rank,
                    input.shape());
        return to_tuple(split_by(name, input, where, input.dim() == 1 ? 0 : dim, true));
      },
      "indices_or_sections"_a, "`tensor_split` along a fixed dimension; sections must be equal.");
}

Dims broadcast_all_shapes(const nb::args& shapes) {
  Dims result;
  for (const nb::handle item : shapes) {
    Dims shape;
    PLAIT_CHECK(load_dims(item, shape),
                "broadcast_shapes: expected integers or tuples of them, but got {}", type_of(item));
    check_shape("broadcast_shapes", shape);
    result = broadcast_shapes("broadcast_shapes", result, shape);
  }
  return result;
}

void bind_layout_views(Binder& binder) {
  binder.function_and_method("as_strided", as_strided, "size"_a, "stride"_a,
                             "storage_offset"_a = nb::none(),
                             "A view with any layout within the input's storage.");
  binder.tensor.def("unfold", plait::unfold, "dimension"_a, "size"_a, "step"_a,
                    "The windows of `size` along a dimension, in a new last one.");
  binder.function_and_method("ravel", ravel, "A contiguous vector of the elements.");
  bind_atleast(binder, "atleast_1d", atleast_1d);
  bind_atleast(binder, "atleast_2d", atleast_2d);
  bind_atleast(binder, "atleast_3d", atleast_3d);
  binder.module.def(
      "broadcast_tensors",
      [](const nb::args& tensors) {
        return to_tuple(broadcast_tensors(variadic_tensors("broadcast_tensors", tensors)));
      },
      "tensors"_a, "Each tensor, expanded to the shape that all broadcast to.");
  binder.module.def("broadcast_shapes", broadcast_all_shapes, "shapes"_a,
                    "The shape that all of these broadcast to.");
  binder.function_and_method(
      "tensor_split",
      [](const Tensor& input, nb::handle where, int64_t dim) {
        return to_tuple(split_by("tensor_split", input, where, dim, false));
      },
      "indices_or_sections"_a, "dim"_a = 0,
      "A number of nearly equal pieces, or the pieces between indices.");
  bind_split_along(binder, "vsplit", 0, 2);
  bind_split_along(binder, "hsplit", 1, 1);
  bind_split_along(binder, "dsplit", 2, 3);
}

void bind_in_place_shapes(nb::class_<TensorObject>& tensor) {
  tensor.def("squeeze_", squeeze_, "dim"_a = nb::none(), "`squeeze` in place.");
  tensor.def("unsqueeze_", unsqueeze_, "dim"_a, "`unsqueeze` in place.");
  tensor.def("transpose_", transpose_, "dim0"_a, "dim1"_a, "`transpose` in place.");
  tensor.def("swapdims_", transpose_, "dim0"_a, "dim1"_a, "`transpose` in place.");
  tensor.def("swapaxes_", transpose_, "axis0"_a, "axis1"_a, "`transpose` in place.");
  tensor.def("t_", t_, "`t` in place.");
  tensor.def(
      "resize_",
      [](const Tensor& self, const nb::args& sizes) {
        return resize_(self, variadic_dims("resize_", sizes));
      },
      "sizes"_a, "Lays a contiguous shape over the storage, or over a larger copy of it.");
  tensor.def(
      "resize_as_",
      [](const Tensor& self, const Tensor& other) { return resize_(self, other.shape()); },
      "the_template"_a, "`resize_` to the template's shape.");
}

void bind_with_diagonal(Binder& binder, const char* name, decltype(&tril) op, const char* doc) {
  binder.module.def(
      name,
      [=](const Tensor& input, int64_t diagonal, const Tensor& out) {
        return deliver(name, out, op(input, diagonal), {input});
      },
      "input"_a, "diagonal"_a = 0, nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, op, "diagonal"_a = 0, doc);
}

void bind_triangle_indices(Binder& binder, const char* name, decltype(&tril_indices) op) {
  binder.module.def(
      name,
      [=](int64_t row, int64_t col, int64_t offset, OptionalDType dtype,
          const OptionalDevice& device) {
        return op(row, col, offset, make_options(dtype, device, false));
      },
      "row"_a, "col"_a, "offset"_a = 0, nb::kw_only(), "dtype"_a = nb::none(),
      "device"_a = nb::none(), "The rows and the columns of a matrix's triangle, as (2, n).");
}

void bind_diagonals(Binder& binder) {
  binder.function_and_method("diagonal", diagonal, "offset"_a = 0, "dim1"_a = 0, "dim2"_a = 1,
                             "A view of the diagonal of two dimensions, as the last one.");
  binder.function_and_method("diag_embed", diag_embed, "offset"_a = 0, "dim1"_a = -2, "dim2"_a = -1,
                             "Square matrices with the last dimension on a diagonal.");
  binder.function_and_method("diagflat", diagflat, "offset"_a = 0,
                             "A matrix with the flattened input on a diagonal.");
  binder.function_and_method("trace", trace, "The sum of a matrix's main diagonal.");
  binder.tensor.def("fill_diagonal_", fill_diagonal_, "fill_value"_a, "wrap"_a = false,
                    "Fills the main diagonal; with wrap, again and again down a tall matrix.");
  bind_with_diagonal(binder, "diag", diag, "A diagonal matrix from a vector, or the reverse.");
  bind_with_diagonal(binder, "tril", tril, "Each matrix with zeros above a diagonal.");
  bind_with_diagonal(binder, "triu", triu, "Each matrix with zeros below a diagonal.");
  binder.tensor.def("tril_", tril_, "diagonal"_a = 0, "`tril` in place.");
  binder.tensor.def("triu_", triu_, "diagonal"_a = 0, "`triu` in place.");
  bind_triangle_indices(binder, "tril_indices", tril_indices);
  bind_triangle_indices(binder, "triu_indices", triu_indices);
}

void bind_repeats(Binder& binder) {
  binder.variadic_method("repeat", repeat, "repeats", "Copies of the tensor along each dimension.");
  binder.variadic_method("tile", tile, "dims", "`repeat`, where missing leading counts are 1.");
  binder.module.def("tile", tile, "input"_a, "dims"_a, "See `Tensor.tile`.");
  binder.function_and_method(
      "repeat_interleave",
      [](const Tensor& input, const Operand& repeats, OptionalInt dim, OptionalInt size) {
        if (repeats.is_tensor()) return repeat_interleave(input, repeats.tensor(), dim, size);
        PLAIT_CHECK_AS(TypeError, !repeats.scalar().is_floating_point(),
                       "repeat_interleave: expected an integer count, but got {}",
                       repeats.scalar());
        return repeat_interleave(input, repeats.scalar().as<int64_t>(), dim, size);
      },
      "repeats"_a, "dim"_a = nb::none(), nb::kw_only(), "output_size"_a = nb::none(),
      "Repeats each slice along dim, or each element of the flattened input.");
  binder.module.def(
      "repeat_interleave",
      [](const Tensor& repeats, OptionalInt size) {
        return repeat_interleave(arange(repeats.numel(), repeats.options()), repeats, 0, size);
      },
      "repeats"_a, nb::kw_only(), "output_size"_a = nb::none(), "Each i, repeats[i] times.");
  binder.module.def(
      "kron",
      [](const Tensor& input, const Tensor& other, const Tensor& out) {
        return deliver("kron", out, kron(input, other), {input, other});
      },
      "input"_a, "other"_a, nb::kw_only(), PLAIT_OUT_KEYWORD, "The Kronecker product.");
  binder.tensor.def("kron", kron, "other"_a, "See `plait.kron`.");
}

void bind_stack(Binder& binder, const char* name, decltype(&hstack) op, const char* doc) {
  binder.module.def(
      name,
      [=](const Tensors& tensors, const Tensor& out) {
        return deliver(name, out, op(tensors), tensors);
      },
      "tensors"_a, nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
}

void bind_of_many(Binder& binder, const char* name, decltype(&hstack) op, const char* doc) {
  binder.module.def(
      name, [=](const nb::args& tensors) { return op(variadic_tensors(name, tensors)); },
      "tensors"_a, doc);
}

void bind_joins(Binder& binder) {
  bind_stack(binder, "hstack", hstack, "`cat` along dimension 1, or along 0 for vectors.");
  bind_stack(binder, "vstack", vstack, "`cat` along dimension 0, with vectors as rows.");
  bind_stack(binder, "dstack", dstack, "`cat` along dimension 2, after `atleast_3d`.");
  bind_stack(binder, "column_stack", column_stack, "`hstack`, with vectors as columns.");
  binder.alias("row_stack", "vstack");
  bind_of_many(binder, "cartesian_prod", cartesian_prod, "Every way to pick from each vector.");
  bind_of_many(binder, "block_diag", block_diag, "The matrices along the diagonal of one.");
  binder.module.def(
      "meshgrid",
      [](const nb::args& tensors, const std::optional<std::string>& indexing) {
        PLAIT_CHECK(!indexing || indexing == "ij" || indexing == "xy",
                    "meshgrid: expected indexing to be 'ij' or 'xy', but got '{}'", *indexing);
        return to_tuple(
            meshgrid(variadic_tensors("meshgrid", tensors),
                     indexing == "xy" ? GridIndexing::Cartesian : GridIndexing::Matrix));
      },
      "tensors"_a, "indexing"_a = nb::none(), "Each vector, expanded over a grid of them all.");
}

PadMode load_pad_mode(const std::string& mode) {
  if (mode == "constant") return PadMode::Constant;
  if (mode == "reflect") return PadMode::Reflect;
  if (mode == "replicate") return PadMode::Replicate;
  PLAIT_CHECK_AS(
      NotImplementedError, mode == "circular",
      "pad: expected mode 'constant', 'reflect', 'replicate' or 'circular', but got '{}'", mode);
  return PadMode::Circular;
}

void bind_shifts(Binder& binder) {
  binder.function_and_method(
      "roll",
      [](const Tensor& input, const Dims& shifts, const std::optional<Dims>& dims) {
        return roll(input, shifts, dims.value_or(Dims()));
      },
      "shifts"_a, "dims"_a = nb::none(), "Shifts; what leaves one end enters the other.");
  binder.function_and_method("rot90", rot90, "k"_a = 1, "dims"_a = nb::make_tuple(0, 1),
                             "Turns by k right angles in the plane of dims.");
  binder.function_and_method("fliplr", fliplr, "`flip` of dimension 1.");
  binder.function_and_method("flipud", flipud, "`flip` of dimension 0.");
  binder.module.def(
      "diff",
      [](const Tensor& input, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append,
         const Tensor& out) {
        return deliver("diff", out, diff(input, n, dim, prepend, append), {input, prepend, append});
      },
      "input"_a, "n"_a = 1, "dim"_a = -1, "prepend"_a.none() = nb::none(),
      "append"_a.none() = nb::none(), nb::kw_only(), PLAIT_OUT_KEYWORD,
      "The differences of neighbours along dim, taken n times.");
  binder.tensor.def("diff", diff, "n"_a = 1, "dim"_a = -1, "prepend"_a.none() = nb::none(),
                    "append"_a.none() = nb::none(), "See `plait.diff`.");
  binder.module.def(
      "_pad",
      [](const Tensor& input, const Dims& widths, const std::string& mode,
         std::optional<Scalar> value) {
        return pad(input, widths, load_pad_mode(mode), value.value_or(0));
      },
      "input"_a, "pad"_a, "mode"_a = "constant", "value"_a = nb::none(),
      "Adds a border. `pad` has (before, after) for each of the last dimensions, the last first.");
}

}  // namespace

void bind_rearrange(Binder& binder) {
  bind_layout_views(binder);
  bind_in_place_shapes(binder.tensor);
  bind_diagonals(binder);
  bind_repeats(binder);
  bind_joins(binder);
  bind_shifts(binder);
}

}  // namespace plait::python

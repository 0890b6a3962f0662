// PyTorch's further spellings of ops, which C++ has no function for, and so no row.

#include "core/layout.h"
#include "ops/adapters.h"
#include "ops/conventions.h"
#include "plait/ops/complex.h"
#include "plait/ops/rearrange.h"

namespace plait::python {
namespace {

/// `plait.norm` treats the dimensions as one vector, whatever their number.
Tensor flat_norm(const Tensor& input, const std::optional<Order>& p, const OptionalDims& dims,
                 bool keepdim, OptionalDType dtype) {
  if (p == Order("nuc")) return nuclear_norm(input, dims.value_or(Dims{-2, -1}), keepdim, dtype);
  const double order = p ? number_of("norm", *p).value_or(2) : 2;
  return vector_norm(input, order, dims.value_or(Dims()), keepdim, dtype);
}

/// `linalg.norm` takes two dimensions for a matrix.
Tensor vector_or_matrix_norm(const Tensor& input, const std::optional<Order>& order,
                             const OptionalDims& dims, bool keepdim, OptionalDType dtype) {
  const int64_t rank = dims ? dims->rank() : input.dim();
  PLAIT_CHECK(rank == 1 || rank == 2 || (!order && !dims),
              "linalg.norm: expected one or two dimensions, but got {}", rank);
  if (order && (rank == 2 || std::holds_alternative<std::string>(*order))) {
    return norm_of_matrices("linalg.norm", input, *order, dims.value_or(Dims{0, 1}), keepdim,
                            dtype);
  }
  return flat_norm(input, order, dims, keepdim, dtype);
}

template <int64_t kDim, int64_t kLeastRank>
TensorTuple split_along(std::string_view op, const Tensor& input, const Cuts& cuts) {
  PLAIT_CHECK(input.dim() >= kLeastRank, "{}: expected at least {} dimensions, but got shape {}",
              op, kLeastRank, input.shape());
  return split_at(op, input, cuts, input.dim() == 1 ? 0 : kDim);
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

Tensor repeated_positions(const Tensor& repeats, std::optional<int64_t> size) {
  return repeat_interleave(arange(repeats.numel(), repeats.options()), repeats, 0, size);
}

Tensor reversed_dims(const Tensor& self) {
  Dims order;
  for (int64_t d = self.dim() - 1; d >= 0; --d) order.push_back(d);
  return permute(self, order);
}

Tensor transposed_matrices(const Tensor& self) {
  PLAIT_CHECK(self.dim() != 1, "mT: expected a matrix or a batch of them, but got shape {}",
              self.shape());
  return self.dim() == 0 ? self : transpose(self, -2, -1);
}

Tensor adjoint_of_matrix(const Tensor& self) {
  PLAIT_CHECK(self.dim() == 2 || self.dim() == 0, "H: expected a matrix, but got shape {}",
              self.shape());
  return adjoint(self);
}

template <auto kPart>
void assign_part(const Tensor& self, const Operand& value) {
  value.is_tensor() ? kPart(self).copy_(value.tensor()) : kPart(self).fill_(value);
}

/// PyTorch may only flag a conjugate or a negation, where plait computes it at once.
void bind_pending_flags(Binder& binder) {
  for (const std::string flag : {"conj", "neg"}) {
    binder.op(
        kFunction | kMethod, "is_" + flag + "(input)",
        [](const Tensor& /*input*/) { return false; },
        "False, as no tensor has such a step pending.");
    binder.op(
        kFunction | kMethod, "resolve_" + flag + "(input)",
        [](const Tensor& input) { return input; },
        "The tensor itself, as none has such a step pending.");
  }
}

}  // namespace

void bind_spellings(Binder& binder) {
  binder.op(kFunction | kMethod | kOut,
            "norm(input, p='fro', dim=None, keepdim=False, out=None, dtype=None)", flat_norm,
            "The `p`-norm of the elements in `dim` as one vector.");
  binder.op(
      kFunction | kOut, "_norm(input, ord=None, dim=None, keepdim=False, *, dtype=None)",
      vector_or_matrix_norm,
      "`vector_norm` over one dimension, `matrix_norm` over two, or the 2-norm of everything.");
  binder.show(Home::Linalg, "_norm");
  for (const auto& [name, split] : {std::pair{"vsplit", &split_along<0, 2>},
                                    {"hsplit", &split_along<1, 1>},
                                    {"dsplit", &split_along<2, 3>}}) {
    binder.op(kFunction | kMethod, fmt::format("{}(input, indices_or_sections)", name),
              adapted(name, split),
              "`tensor_split` along a fixed dimension; sections must be equal.");
  }
  binder.op(kFunction, "broadcast_shapes(*shapes)", broadcast_all_shapes,
            "The shape that all of these broadcast to.");
  binder.op(kFunction, "repeat_interleave(repeats, *, output_size=None)", repeated_positions,
            "Each i, repeats[i] times.");
  bind_pending_flags(binder);
  binder.property("real", real, assign_part<real>);
  binder.property("imag", imag, assign_part<imag>);
  binder.property("T", reversed_dims);
  binder.property("H", adjoint_of_matrix);
  binder.property("mT", transposed_matrices);
  binder.property("mH", adjoint);
  def(binder.module, "_reduction_of(size_average, reduce, reduction)", reduction_of);
}

}  // namespace plait::python

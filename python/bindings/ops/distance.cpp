#include "plait/ops/distance.h"

#include <nanobind/stl/variant.h>

#include <string>
#include <variant>

#include "ops/reducing.h"
#include "plait/nn/clip_grad.h"

namespace plait::python {
namespace {

using Order = std::variant<double, std::string>;
using OptionalOrder = std::optional<Order>;

/// Nothing for "fro".
std::optional<double> number_of(std::string_view op, const Order& order) {
  if (const double* number = std::get_if<double>(&order)) return *number;
  const auto& name = std::get<std::string>(order);
  PLAIT_CHECK_AS(NotImplementedError, name != "nuc",
                 "{}: order 'nuc' needs singular values, which plait does not compute", op);
  PLAIT_CHECK(name == "fro", "{}: expected a number or 'fro' as the order, but got '{}'", op, name);
  return std::nullopt;
}

/// `plait.norm` treats the dimensions as one vector, whatever their number.
Tensor flat_norm(const Tensor& input, const OptionalOrder& p, const OptionalDims& dims,
                 bool keepdim, OptionalDType dtype) {
  const double order = p ? number_of("norm", *p).value_or(2) : 2;
  return vector_norm(input, order, dims.value_or(Dims()), keepdim, dtype);
}

/// `linalg.norm` takes two dimensions for a matrix.
Tensor vector_or_matrix_norm(const Tensor& input, const OptionalOrder& order,
                             const OptionalDims& dims, bool keepdim, OptionalDType dtype) {
  const int64_t rank = dims ? dims->rank() : input.dim();
  PLAIT_CHECK(rank == 1 || rank == 2 || (!order && !dims),
              "linalg.norm: expected one or two dimensions, but got {}", rank);
  if (order && (rank == 2 || std::holds_alternative<std::string>(*order))) {
    return matrix_norm(input, number_of("linalg.norm", *order), dims.value_or(Dims{0, 1}), keepdim,
                       dtype);
  }
  return flat_norm(input, order, dims, keepdim, dtype);
}

DistanceByProduct parse_compute_mode(const std::string& mode) {
  if (mode == "use_mm_for_euclid_dist") return DistanceByProduct::Always;
  if (mode == "donot_use_mm_for_euclid_dist") return DistanceByProduct::Never;
  PLAIT_CHECK_AS(ValueError, mode == "use_mm_for_euclid_dist_if_necessary",
                 "cdist: expected compute_mode 'use_mm_for_euclid_dist_if_necessary', "
                 "'use_mm_for_euclid_dist' or 'donot_use_mm_for_euclid_dist', but got '{}'",
                 mode);
  return DistanceByProduct::Automatic;
}

void bind_norms(Binder& binder) {
  constexpr const char* kDoc = "The `p`-norm of the elements in `dim` as one vector.";
  binder.tensor.def("norm", flat_norm, "p"_a.none() = "fro", PLAIT_DIM_KEYWORDS,
                    "dtype"_a = nb::none(), kDoc);
  binder.module.def(
      "norm",
      [](const Tensor& input, const OptionalOrder& p, const OptionalDims& dims, bool keepdim,
         const Tensor& out, OptionalDType dtype) {
        return deliver("norm", out, flat_norm(input, p, dims, keepdim, dtype), {input});
      },
      "input"_a, "p"_a.none() = "fro", PLAIT_DIM_KEYWORDS, PLAIT_OUT_KEYWORD,
      "dtype"_a = nb::none(), kDoc);
  bind_function_with_out<OptionalOrder, OptionalDims, bool, OptionalDType>(
      binder.module, "_linalg_norm",
      "`vector_norm` over one dimension, `matrix_norm` over two, or the 2-norm of everything.",
      vector_or_matrix_norm, "input"_a, "ord"_a = nb::none(), PLAIT_DIM_KEYWORDS, nb::kw_only(),
      "dtype"_a = nb::none());
  bind_function_with_out<double, OptionalDims, bool, OptionalDType>(
      binder.module, "_vector_norm", "sum(abs(x) ** ord) ** (1 / ord).",
      [](const Tensor& x, double order, const OptionalDims& dims, bool keepdim,
         OptionalDType dtype) {
        return vector_norm(x, order, dims.value_or(Dims()), keepdim, dtype);
      },
      "x"_a, "ord"_a = 2, PLAIT_DIM_KEYWORDS, nb::kw_only(), "dtype"_a = nb::none());
  bind_function_with_out<Order, Dims, bool, OptionalDType>(
      binder.module, "_matrix_norm", "The norm of each matrix, of order 'fro', 1, -1, inf or -inf.",
      [](const Tensor& input, const Order& order, const Dims& dims, bool keepdim,
         OptionalDType dtype) {
        return matrix_norm(input, number_of("matrix_norm", order), dims, keepdim, dtype);
      },
      "input"_a, "ord"_a = "fro", "dim"_a = nb::make_tuple(-2, -1), "keepdim"_a = false,
      nb::kw_only(), "dtype"_a = nb::none());
}

}  // namespace

void bind_distance(Binder& binder) {
  nb::module_& module = binder.module;
  bind_norms(binder);
  binder.function_and_method("dist", dist, "other"_a, "p"_a = 2, "The `p`-norm of input - other.");
  module.def(
      "cdist",
      [](const Tensor& x1, const Tensor& x2, double p, const std::string& mode) {
        return cdist(x1, x2, p, parse_compute_mode(mode));
      },
      "x1"_a, "x2"_a, "p"_a = 2.0, "compute_mode"_a = "use_mm_for_euclid_dist_if_necessary",
      "The distance between each row of `x1` and each row of `x2`.");
  module.def("pairwise_distance", pairwise_distance, "x1"_a, "x2"_a, "p"_a = 2.0, "eps"_a = 1e-6,
             "keepdim"_a = false, "The `p`-norm of x1 - x2 + eps over the last dimension.");
  module.def("cosine_similarity", cosine_similarity, "x1"_a, "x2"_a, "dim"_a = 1, "eps"_a = 1e-8,
             "The cosine of the angle between vectors along `dim`.");
  module.def(
      "_normalize",
      [](const Tensor& input, double p, const OptionalDims& dims, double eps, const Tensor& out) {
        return deliver("normalize", out, normalize(input, p, dims.value_or(Dims()), eps), {input});
      },
      "input"_a, "p"_a = 2.0, "dim"_a.none() = 1, "eps"_a = 1e-12, PLAIT_OUT_KEYWORD,
      "Divides by the `p`-norm over `dim`, or by `eps` where that is larger.");
  bind_with_out<double, int64_t, double>(
      binder, "renorm", "Scales down each slice along `dim` whose `p`-norm exceeds `maxnorm`.",
      renorm, "p"_a, "dim"_a, "maxnorm"_a);
  binder.tensor.def(
      "renorm_",
      [](const Tensor& self, double p, int64_t dim, double maxnorm) -> Tensor {
        // The gradient reads the old values.
        const Tensor input = self.requires_grad() ? self.clone() : self;
        return assign_in_place("renorm_", self, renorm(input, p, dim, maxnorm));
      },
      "p"_a, "dim"_a, "maxnorm"_a, "`renorm` in place.");

  module.def("_get_total_norm", nn::get_total_norm);
  module.def("_clip_grads_with_norm_", nn::clip_grads_with_norm_);
  module.def("_clip_grad_norm_", nn::clip_grad_norm_);
  module.def("_clip_grad_value_", nn::clip_grad_value_);
}

}  // namespace plait::python

#pragma once

// For the rows whose arguments in Python differ from C++'s by more than their names and order.

#include <nanobind/stl/variant.h>

#include "binder.h"
#include "plait/ops/contraction.h"
#include "plait/ops/convolution.h"
#include "plait/ops/creation.h"
#include "plait/ops/distance.h"
#include "plait/ops/indexing.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/linalg.h"
#include "plait/ops/resampling.h"
#include "plait/ops/scatter.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait::python {

using Padding = std::variant<Dims, std::string>;

template <auto kConvolve>
Tensor convolve(std::string_view op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                const Dims& stride, const Padding& padding, const Dims& dilation, int64_t groups) {
  ConvOptions options{.stride = stride, .dilation = dilation, .groups = groups};
  if (const auto* named = std::get_if<std::string>(&padding)) {
    options.pad_same =
        choose<bool, Error>(op, "padding", *named, {{"same", true}, {"valid", false}});
  } else {
    options.padding = std::get<Dims>(padding);
  }
  return kConvolve(input, weight, bias, options);
}

template <typename T>
using PerDimension = std::optional<std::variant<T, std::vector<T>>>;

/// Unlike in C++, a list of one entry does not stand for every dimension.
template <typename T>
std::vector<T> entries(const PerDimension<T>& argument, const Tensor& input) {
  if (!argument) return {};
  if (const T* one = std::get_if<T>(&*argument)) return {*one};
  const auto& list = std::get<std::vector<T>>(*argument);
  PLAIT_CHECK_AS(ValueError, std::ssize(list) == input.dim() - 2,
                 "interpolate: expected a size or scale_factor for each spatial dimension of "
                 "shape {}, but got {}",
                 input.shape(), list.size());
  return list;
}

inline Tensor resize(std::string_view op, const Tensor& input, const PerDimension<int64_t>& size,
                     const PerDimension<double>& scale_factor, std::string_view name,
                     std::optional<bool> align_corners, std::optional<bool> recomputes,
                     Truth antialias) {
  using enum InterpolationMode;
  const auto mode = choose<InterpolationMode, NotImplementedError>(op, "mode", name,
                                                                   {{"nearest", Nearest},
                                                                    {"nearest-exact", NearestExact},
                                                                    {"linear", Linear},
                                                                    {"bilinear", Bilinear},
                                                                    {"bicubic", Bicubic},
                                                                    {"trilinear", Trilinear},
                                                                    {"area", Area}});
  return interpolate(input, {entries(size, input), entries(scale_factor, input), mode,
                             align_corners, recomputes.value_or(false), antialias});
}

inline Tensor over_pairs(const Tensor& a, const Tensor& b, const std::pair<Dims, Dims>& dims) {
  return tensordot(a, b, dims.first, dims.second);
}

using Order = std::variant<double, std::string>;

/// Nothing for "fro".
inline std::optional<double> number_of(std::string_view op, const Order& order) {
  if (const double* number = std::get_if<double>(&order)) return *number;
  const auto& name = std::get<std::string>(order);
  PLAIT_CHECK(name == "fro", "{}: expected a number, 'fro' or 'nuc' as the order, but got '{}'", op,
              name);
  return std::nullopt;
}

inline Tensor norm_of_matrices(std::string_view op, const Tensor& input, const Order& order,
                               const Dims& dims, bool keepdim, OptionalDType dtype) {
  if (order == Order("nuc")) return nuclear_norm(input, dims, keepdim, dtype);
  return matrix_norm(input, number_of(op, order), dims, keepdim, dtype);
}

/// Unlike the other reductions, `all` and `any` take `dim=()` for no dimension.
template <auto kReduce>
Tensor truth(const Tensor& input, const OptionalDims& dims, bool keepdim) {
  if (dims && dims->empty()) return kReduce(input.unsqueeze(0), 0, false);
  return kReduce(input, dims.value_or(Dims()), keepdim);
}

template <auto kPut>
Tensor at_indices(const Tensor& input, const Tensors& indices, const Tensor& values, bool adds) {
  return kPut(input, Indices(indices.begin(), indices.end()), values, adds);
}

/// The older form of `scatter_reduce`, which also takes a number.
inline Tensor scatter_with(const Tensor& input, int64_t dim, const Tensor& index,
                           const Operand& src, std::optional<std::string_view> reduce) {
  if (!reduce) return scatter(input, dim, index, src);
  if (choose<bool, Error>("scatter", "reduce", *reduce, {{"add", true}, {"multiply", false}})) {
    return scatter_add(input, dim, index, src);
  }
  const Tensor factors =
      src.is_tensor() ? src.tensor() : new_full(input, {}, src).expand(index.shape());
  return scatter_reduce(input, dim, index, factors, ScatterReduction::Prod);
}

inline Tensor scatter_in_place_with(const Tensor& self, int64_t dim, const Tensor& index,
                                    const Operand& src, std::optional<std::string_view> reduce) {
  if (!reduce) return scatter_(self, dim, index, src);
  if (reduce == "add") return scatter_add_(self, dim, index, src);
  // The gradient reads the old values.
  return self.copy_(scatter_with(self.clone(), dim, index, src, reduce));
}

/// PyTorch leaves sums of slices to `index_add`.
inline Tensor reduce_slices(std::string_view op, const Tensor& input, int64_t dim,
                            const Tensor& index, const Tensor& source, std::string_view name,
                            bool include_self) {
  using enum ScatterReduction;
  const auto reduce = choose<ScatterReduction, Error>(op, "reduce", name,
                                                      {{"prod", Prod},
                                                       {"mean", Mean},
                                                       {"amax", Amax},
                                                       {"max", Amax},
                                                       {"amin", Amin},
                                                       {"min", Amin}});
  return index_reduce(input, dim, index, source, reduce, include_self);
}

inline AnyObject rows_or_columns(const Tensor& input, bool as_tuple) {
  return as_tuple ? nb::object(to_tuple(where(input))) : nb::cast(nonzero(input));
}

/// A number becomes a 0-d tensor, which promotes nearly as the number does.
inline Tensor beside(const Tensor& other, const Operand& value) {
  if (value.is_tensor()) return value.tensor();
  TensorOptions options{.device = other.device()};
  const bool is_unsigned = other.dtype() == DType::UInt64 && !value.scalar().is_floating_point() &&
                           value.scalar().as<double>() >= 0;
  if (other.is_floating_point() || is_unsigned) options.dtype = other.dtype();
  return full({}, value.scalar(), options);
}

inline Tensor search(const Tensor& sorted, const Operand& input, bool out_int32, bool right,
                     std::optional<std::string_view> side, const Tensor& sorter) {
  PLAIT_CHECK(
      !side || side == "right" || (side == "left" && !right),
      "searchsorted: expected side to be 'right', or 'left' without right=True, but got '{}'",
      *side);
  return searchsorted(sorted, beside(sorted, input), {right || side == "right", out_int32}, sorter);
}

inline Tensor find_buckets(const Operand& input, const Tensor& bounds, bool out_int32, bool right) {
  return bucketize(beside(bounds, input), bounds, {right, out_int32});
}

/// The result is the same whether or not the elements are unique.
inline Tensor is_among(const Operand& elements, const Operand& tests, bool /*unique*/,
                       bool invert) {
  PLAIT_CHECK_AS(TypeError, elements.is_tensor() || tests.is_tensor(),
                 "isin: expected at least one tensor, but got two numbers");
  const Tensor& model = elements.is_tensor() ? elements.tensor() : tests.tensor();
  return isin(beside(model, elements), beside(model, tests), invert);
}

/// One tensor gives one, and several, or a list, give a tuple.
template <auto kView>
AnyObject on_each(std::string_view op, const nb::args& given) {
  const bool is_listed = given.size() == 1 && is_list(given[0]);
  auto tensors = expect<Tensors>(fmt::format("{}(): argument 'tensors'", op),
                                 is_listed ? nb::handle(given[0]) : nb::handle(given));
  for (Tensor& tensor : tensors) tensor = kView(tensor);
  return given.size() == 1 && !is_listed ? nb::cast(tensors[0]) : nb::object(to_tuple(tensors));
}

inline Tensor squeeze_given(const Tensor& input, const OptionalDims& dims) {
  return dims ? squeeze(input, *dims) : squeeze(input);
}

/// A number of pieces, or the indices between them.
using Cuts = std::variant<Tensor, int64_t, Dims>;

inline std::variant<int64_t, Dims> read_cuts(std::string_view op, const Cuts& cuts) {
  if (const auto* count = std::get_if<int64_t>(&cuts)) return *count;
  if (const auto* indices = std::get_if<Dims>(&cuts)) return *indices;
  const auto& tensor = std::get<Tensor>(cuts);
  PLAIT_CHECK(tensor.dtype() == DType::Int64 && tensor.dim() <= 1,
              "{}: expected an int64 number or vector, but got {} of shape {}", op, tensor.dtype(),
              tensor.shape());
  if (tensor.dim() == 0) return tensor.item<int64_t>();
  return Dims(tensor.to_vector<int64_t>());
}

/// But for `tensor_split`, a number of pieces must divide the size.
inline TensorTuple split_at(std::string_view op, const Tensor& input, const Cuts& cuts,
                            int64_t dim) {
  const auto read = read_cuts(op, cuts);
  const auto* count = std::get_if<int64_t>(&read);
  if (count == nullptr) return to_tuple(tensor_split_at(input, std::get<Dims>(read), dim));
  PLAIT_CHECK(op == "tensor_split" || (*count > 0 && input.size(dim) % *count == 0),
              "{}: expected a number of sections that divides the size {}, but got {}", op,
              input.size(dim), *count);
  return to_tuple(tensor_split(input, *count, dim));
}

}  // namespace plait::python

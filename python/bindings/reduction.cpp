#include "plait/ops/reduction.h"

#include <nanobind/stl/pair.h>

#include <utility>

#include "binder.h"
#include "plait/ops/pointwise.h"

namespace plait::python {
namespace {

using OptionalDims = std::optional<Dims>;

#define PLAIT_DIM_KEYWORDS "dim"_a = nb::none(), "keepdim"_a = false

/// Binds the method, and the function with its `out=`. `names` describes the arguments after the
/// first, and must end among those that are keywords only.
template <typename... Rest, typename Reduce, typename... Names>
void bind_with_out(Binder& binder, const char* name, const char* doc, Reduce reduce,
                   const Names&... names) {
  const auto function = [=](const Tensor& input, const Rest&... rest, const Tensor& out) {
    return deliver(name, out, reduce(input, rest...), {input});
  };
  if constexpr ((std::is_same_v<Names, nb::kw_only> || ...)) {
    binder.module.def(name, function, "input"_a, names..., PLAIT_OUT_KEYWORD, doc);
  } else {
    binder.module.def(name, function, "input"_a, names..., nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  }
  binder.tensor.def(name, reduce, names..., doc);
}

void bind_typed(Binder& binder, const char* name, decltype(&sum) reduce, const char* doc) {
  bind_with_out<OptionalDims, bool, OptionalDType>(
      binder, name, doc,
      [reduce](const Tensor& input, const OptionalDims& dims, bool keepdim, OptionalDType dtype) {
        return reduce(input, dims.value_or(Dims()), keepdim, dtype);
      },
      PLAIT_DIM_KEYWORDS, nb::kw_only(), "dtype"_a = nb::none());
}

void bind_plain(Binder& binder, const char* name, decltype(&amax) reduce, const char* doc) {
  bind_with_out<OptionalDims, bool>(
      binder, name, doc,
      [reduce](const Tensor& input, const OptionalDims& dims, bool keepdim) {
        return reduce(input, dims.value_or(Dims()), keepdim);
      },
      PLAIT_DIM_KEYWORDS);
}

void bind_position(Binder& binder, const char* name, decltype(&argmax) find, const char* doc) {
  bind_with_out<std::optional<int64_t>, bool>(binder, name, doc, find, PLAIT_DIM_KEYWORDS);
}

void bind_spread(Binder& binder, const char* name, decltype(&var) spread, const char* doc) {
  bind_with_out<OptionalDims, std::optional<bool>, bool, std::optional<double>>(
      binder, name, doc,
      [=](const Tensor& input, const OptionalDims& dims, std::optional<bool> unbiased, bool keepdim,
          std::optional<double> correction) {
        PLAIT_CHECK_AS(TypeError, !unbiased || !correction,
                       "{}: expected `unbiased` or `correction`, but got both", name);
        return spread(input, dims.value_or(Dims()),
                      correction.value_or(unbiased.value_or(true) ? 1 : 0), keepdim);
      },
      "dim"_a = nb::none(), "unbiased"_a = nb::none(), "keepdim"_a = false, nb::kw_only(),
      "correction"_a = nb::none());
  binder.function_and_method(
      name,
      [=](const Tensor& input, bool unbiased) {
        return spread(input, {}, unbiased ? 1 : 0, false);
      },
      "unbiased"_a);
}

/// `max` is three functions: of everything, of two tensors, and along a dimension.
struct Extreme {
  const char* name;
  decltype(&amax) overall;
  decltype(&maximum) pairwise;
  ValuesAndIndices (*along)(const Tensor&, int64_t, bool);
};

void bind_extreme(Binder& binder, const Extreme& extreme, const char* doc) {
  const char* name = extreme.name;
  bind_with_out<>(binder, name, doc,
                  [=](const Tensor& input) { return extreme.overall(input, {}, false); });
  bind_with_out<Tensor>(
      binder, name, "",
      [=](const Tensor& input, const Tensor& other) { return extreme.pairwise(input, other); },
      "other"_a);
  binder.tensor.def(name, extreme.along, "dim"_a, "keepdim"_a = false);
  binder.module.def(
      name,
      [=](const Tensor& input, int64_t dim, bool keepdim,
          const std::optional<std::pair<Tensor, Tensor>>& out) -> ValuesAndIndices {
        ValuesAndIndices found = extreme.along(input, dim, keepdim);
        if (!out) return found;
        return {deliver(name, out->first, std::move(found.values), {input}),
                deliver(name, out->second, std::move(found.indices), {input})};
      },
      "input"_a, "dim"_a, "keepdim"_a = false, nb::kw_only(), "out"_a = nb::none());
}

}  // namespace

void bind_reduction(Binder& binder) {
  bind_typed(binder, "sum", sum, "The sum; integers and bools sum to int64.");
  bind_typed(binder, "prod", prod, "The product.");
  bind_typed(binder, "mean", mean, "The mean.");
  bind_plain(binder, "amax", amax, "The largest values. Ties share the gradient.");
  bind_plain(binder, "amin", amin, "The smallest values. Ties share the gradient.");
  bind_plain(binder, "all", all, "Whether every value is non-zero.");
  bind_plain(binder, "any", any, "Whether some value is non-zero.");
  bind_plain(binder, "logsumexp", logsumexp, "log(sum(exp(input))), without overflow.");
  bind_position(binder, "argmax", argmax, "The first position of the largest value.");
  bind_position(binder, "argmin", argmin, "The first position of the smallest value.");
  bind_spread(binder, "var", var, "The variance.");
  bind_spread(binder, "std", stddev, "The standard deviation.");
  bind_extreme(binder, {"max", amax, maximum, max},
               "The largest value; along `dim`, also its position; with `other`, `maximum`.");
  bind_extreme(binder, {"min", amin, minimum, min},
               "The smallest value; along `dim`, also its position; with `other`, `minimum`.");
  binder.tensor.def(
      "sum_to_size",
      [](const Tensor& self, const nb::args& size) {
        return sum_to_size(self, variadic_dims("sum_to_size", size));
      },
      "size"_a, "Undoes broadcasting by summing.");
}

}  // namespace plait::python

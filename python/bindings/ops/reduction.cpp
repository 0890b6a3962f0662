#include "plait/ops/reduction.h"

#include "ops/reducing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/statistics.h"

template <>
struct nanobind::detail::type_caster<plait::MinAndMax> {
  NB_TYPE_CASTER(plait::MinAndMax, const_name("plait.return_types.aminmax"))

  static handle from_cpp(const plait::MinAndMax& pair, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap_named_pair("aminmax", pair.min, pair.max);
  }
};

namespace plait::python {
namespace {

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

/// Unlike the other reductions, these take `dim=()` for no dimension, as in PyTorch.
void bind_truth(Binder& binder, const char* name, decltype(&all) reduce, const char* doc) {
  bind_with_out<OptionalDims, bool>(
      binder, name, doc,
      [reduce](const Tensor& input, const OptionalDims& dims, bool keepdim) {
        if (dims && dims->empty()) return reduce(input.unsqueeze(0), 0, false);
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
        return spread(input, dims.value_or(Dims()), correction_of(name, unbiased, correction),
                      keepdim);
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
  bind_with_out<int64_t, bool>(binder, name, "", extreme.along, "dim"_a, "keepdim"_a = false);
}

void bind_moments(nb::module_& module, const char* name, decltype(&var_mean) moments,
                  const char* doc) {
  module.def(
      name,
      [=](const Tensor& input, const OptionalDims& dims, std::optional<bool> unbiased, bool keepdim,
          std::optional<double> correction) {
        return moments(input, dims.value_or(Dims()), correction_of(name, unbiased, correction),
                       keepdim);
      },
      "input"_a, "dim"_a = nb::none(), "unbiased"_a = nb::none(), "keepdim"_a = false,
      nb::kw_only(), "correction"_a = nb::none(), doc);
  module.def(
      name,
      [=](const Tensor& input, bool unbiased) {
        return moments(input, {}, unbiased ? 1 : 0, false);
      },
      "input"_a, "unbiased"_a);
}

void bind_statistics(Binder& binder) {
  bind_typed(binder, "nansum", nansum, "The sum of the values that are not NaN.");
  bind_typed(binder, "nanmean", nanmean, "The mean of the values that are not NaN.");
  bind_moments(binder.module, "var_mean", var_mean, "The variance and the mean.");
  bind_moments(binder.module, "std_mean", std_mean, "The standard deviation and the mean.");
  bind_with_out<std::optional<int64_t>, bool>(binder, "aminmax", "`amin` and `amax`.", aminmax,
                                              nb::kw_only(), PLAIT_DIM_KEYWORDS);
  binder.function_and_method(
      "cov",
      [](const Tensor& input, int64_t correction, const Tensor& fweights, const Tensor& aweights) {
        return cov(input, {correction, fweights, aweights});
      },
      nb::kw_only(), "correction"_a = 1, "fweights"_a.none() = nb::none(),
      "aweights"_a.none() = nb::none(),
      "The covariances of the rows, whose columns are observations.");
  binder.function_and_method("corrcoef", corrcoef, "The correlations of the rows.");
}

}  // namespace

void bind_reduction(Binder& binder) {
  bind_typed(binder, "sum", sum, "The sum; integers and bools sum to int64.");
  bind_typed(binder, "prod", prod, "The product.");
  bind_typed(binder, "mean", mean, "The mean.");
  bind_plain(binder, "amax", amax, "The largest values. Ties share the gradient.");
  bind_plain(binder, "amin", amin, "The smallest values. Ties share the gradient.");
  bind_truth(binder, "all", all, "Whether every value is non-zero.");
  bind_truth(binder, "any", any, "Whether some value is non-zero.");
  bind_plain(binder, "logsumexp", logsumexp, "log(sum(exp(input))), without overflow.");
  bind_position(binder, "argmax", argmax, "The first position of the largest value.");
  bind_position(binder, "argmin", argmin, "The first position of the smallest value.");
  bind_spread(binder, "var", var, "The variance.");
  bind_spread(binder, "std", stddev, "The standard deviation.");
  bind_extreme(binder, {"max", amax, maximum, max},
               "The largest value; along `dim`, also its position; with `other`, `maximum`.");
  bind_extreme(binder, {"min", amin, minimum, min},
               "The smallest value; along `dim`, also its position; with `other`, `minimum`.");
  bind_statistics(binder);
  binder.tensor.def(
      "sum_to_size",
      [](const Tensor& self, const nb::args& size) {
        return sum_to_size(self, variadic_dims("sum_to_size", size));
      },
      "size"_a, "Undoes broadcasting by summing.");
}

}  // namespace plait::python

#include <string>

#include "binder.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/search.h"

namespace plait::python {
namespace {

/// A number becomes a 0-d tensor, which promotes nearly as the number does.
Tensor beside(const Tensor& other, const Operand& value) {
  if (value.is_tensor()) return value.tensor();
  TensorOptions options{.device = other.device()};
  const bool is_unsigned = other.dtype() == DType::UInt64 && !value.scalar().is_floating_point() &&
                           value.scalar().as<double>() >= 0;
  if (other.is_floating_point() || is_unsigned) options.dtype = other.dtype();
  return full({}, value.scalar(), options);
}

Tensor search(const Tensor& sorted, const Operand& input, bool out_int32, bool right,
              const std::optional<std::string>& side, const Tensor& out, const Tensor& sorter) {
  PLAIT_CHECK(
      !side || side == "right" || (side == "left" && !right),
      "searchsorted: expected side to be 'right', or 'left' without right=True, but got '{}'",
      *side);
  const SearchOptions options{right || side == "right", out_int32};
  const Tensor values = beside(sorted, input);
  return deliver("searchsorted", out, searchsorted(sorted, values, options, sorter),
                 {sorted, values});
}

nb::typed<nb::object, nb::any> wrap_unique(const Unique& result) {
  std::vector<Tensor> parts = {result.values, result.inverse, result.counts};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  return parts.size() == 1 ? nb::cast(parts[0]) : nb::object(to_tuple(parts));
}

void bind_searches(Binder& binder) {
  binder.module.def("searchsorted", search, "sorted_sequence"_a, "input"_a, nb::kw_only(),
                    "out_int32"_a = false, "right"_a = false, "side"_a = nb::none(),
                    PLAIT_OUT_KEYWORD, "sorter"_a.none() = nb::none(),
                    "Where each value would go into an ascending sequence.");
  binder.module.def(
      "bucketize",
      [](const Operand& input, const Tensor& boundaries, bool out_int32, bool right,
         const Tensor& out) {
        const Tensor values = beside(boundaries, input);
        return deliver("bucketize", out, bucketize(values, boundaries, {right, out_int32}),
                       {values, boundaries});
      },
      "input"_a, "boundaries"_a, nb::kw_only(), "out_int32"_a = false, "right"_a = false,
      PLAIT_OUT_KEYWORD, "The bucket of each value, between ascending boundaries.");
  binder.module.def(
      "isin",
      [](const Operand& elements, const Operand& tests, bool /*assume_unique*/, bool invert,
         const Tensor& out) {
        PLAIT_CHECK_AS(TypeError, elements.is_tensor() || tests.is_tensor(),
                       "isin: expected at least one tensor, but got two numbers");
        const Tensor& model = elements.is_tensor() ? elements.tensor() : tests.tensor();
        const std::vector<Tensor> inputs = {beside(model, elements), beside(model, tests)};
        return deliver("isin", out, isin(inputs[0], inputs[1], invert), inputs);
      },
      "elements"_a, "test_elements"_a, nb::kw_only(), "assume_unique"_a = false, "invert"_a = false,
      PLAIT_OUT_KEYWORD, "Whether each element is among test_elements, unique or not.");
  binder.function_and_method("argwhere", nonzero, "The coordinates of the non-zero elements.");
}

void bind_counts(Binder& binder) {
  binder.function_and_method(
      "unique",
      [](const Tensor& input, bool /*sorted*/, bool inverse, bool counts,
         std::optional<int64_t> dim) {
        return wrap_unique(unique(input, {dim, inverse, counts}));
      },
      "sorted"_a = true, "return_inverse"_a = false, "return_counts"_a = false,
      "dim"_a = nb::none(),
      "The distinct elements, or slices along dim. They are sorted even if they need not be.");
  binder.function_and_method(
      "unique_consecutive",
      [](const Tensor& input, bool inverse, bool counts, std::optional<int64_t> dim) {
        return wrap_unique(unique_consecutive(input, {dim, inverse, counts}));
      },
      "return_inverse"_a = false, "return_counts"_a = false, "dim"_a = nb::none(),
      "The first of each run of equal elements, or slices along dim.");
  binder.function_and_method(
      "count_nonzero",
      [](const Tensor& input, const std::optional<Dims>& dims) {
        return count_nonzero(input, dims.value_or(Dims()));
      },
      "dim"_a = nb::none(), "The number of non-zero elements.");
  binder.function_and_method("bincount", bincount, "weights"_a.none() = nb::none(),
                             "minlength"_a = 0,
                             "How often each number from 0 up occurs, or the sum of its weights.");
  const auto count_in_bins = [](const Tensor& input, int64_t bins, Scalar min, Scalar max) {
    return histc(input, bins, min.as<double>(), max.as<double>());
  };
  binder.module.def(
      "histc",
      [=](const Tensor& input, int64_t bins, Scalar min, Scalar max, const Tensor& out) {
        return deliver("histc", out, count_in_bins(input, bins, min, max), {input});
      },
      "input"_a, "bins"_a = 100, "min"_a = 0, "max"_a = 0, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "The counts in equal bins over [min, max], or over the input's range if those are equal.");
  binder.tensor.def("histc", count_in_bins, "bins"_a = 100, "min"_a = 0, "max"_a = 0,
                    "See `plait.histc`.");
}

}  // namespace

void bind_search(Binder& binder) {
  bind_searches(binder);
  bind_counts(binder);
}

}  // namespace plait::python

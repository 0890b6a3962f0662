// Scatters, searches, counts and embeddings.

#include <string>

#include "binder.h"
#include "ops/results.h"
#include "plait/ops/creation.h"
#include "plait/ops/embedding.h"
#include "plait/ops/indexing.h"
#include "plait/ops/scatter.h"
#include "plait/ops/search.h"

namespace plait::python {
namespace {

ScatterReduction load_reduction(std::string_view op, const std::string& name) {
  // Summing slices is `index_add`.
  const bool sums = op.starts_with("scatter");
  if (name == "sum" && sums) return ScatterReduction::Sum;
  if (name == "prod") return ScatterReduction::Prod;
  if (name == "mean") return ScatterReduction::Mean;
  if (name == "amax" || name == "max") return ScatterReduction::Amax;
  PLAIT_CHECK(name == "amin" || name == "min",
              "{}: expected reduce to be {}'prod', 'mean', 'amax' or 'amin', but got '{}'", op,
              sums ? "'sum', " : "", name);
  return ScatterReduction::Amin;
}

void bind_reducing(Binder& binder, const char* name, const char* in_place_name,
                   decltype(&scatter_reduce) op, const char* source, const char* doc) {
  const auto run = [=](const Tensor& input, int64_t dim, const Tensor& index, const Tensor& values,
                       const std::string& reduce, bool include_self) {
    return op(input, dim, index, values, load_reduction(name, reduce), include_self);
  };
  binder.module.def(
      name,
      [=](const Tensor& input, int64_t dim, const Tensor& index, const Tensor& values,
          const std::string& reduce, bool include_self, const Tensor& out) {
        return deliver(name, out, run(input, dim, index, values, reduce, include_self),
                       {input, index, values});
      },
      "input"_a, "dim"_a, "index"_a, nb::arg(source), "reduce"_a, nb::kw_only(),
      "include_self"_a = true, PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, run, "dim"_a, "index"_a, nb::arg(source), "reduce"_a, nb::kw_only(),
                    "include_self"_a = true, doc);
  binder.tensor.def(
      in_place_name,
      [=](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& values,
          const std::string& reduce, bool include_self) {
        // The gradient reads the old values.
        return assign_in_place(in_place_name, self,
                               run(self.clone(), dim, index, values, reduce, include_self));
      },
      "dim"_a, "index"_a, nb::arg(source), "reduce"_a, nb::kw_only(), "include_self"_a = true);
}

void bind_scatters(Binder& binder) {
  binder.function_and_method(
      "scatter_rows", scatter_rows, "index"_a, "updates"_a, "overwrite"_a = true,
      "A copy in which row index[i] is updates[i]. Among duplicates the last wins, or, without "
      "overwrite, the row is the sum of its updates, in which the old row takes no part.");
  binder.tensor.def("scatter_rows_", scatter_rows_, "index"_a, "updates"_a, "overwrite"_a = true,
                    "`scatter_rows` in place.");
  bind_reducing(binder, "scatter_reduce", "scatter_reduce_", scatter_reduce, "src",
                "`scatter` that reduces the values that meet in an element.");
  bind_reducing(binder, "index_reduce", "index_reduce_", index_reduce, "source",
                "`index_add` with another reduction.");
  binder.module.def(
      "take",
      [](const Tensor& input, const Tensor& index, const Tensor& out) {
        return deliver("take", out, take(input, index), {input, index});
      },
      "input"_a, "index"_a, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "The elements of the flattened input, in the shape of index.");
  binder.tensor.def("take", take, "index"_a);
  binder.function_and_method(
      "put",
      [](const Tensor& input, const Tensor& index, const Tensor& source, bool adds) -> Tensor {
        return put_(input.clone(), index, source, adds);
      },
      "index"_a, "source"_a, "accumulate"_a = false, "`put_` on a copy.");
  binder.tensor.def("put_", put_, "index"_a, "source"_a, "accumulate"_a = false,
                    "Writes or adds source to the elements that `take` would read.");
  binder.function_and_method("masked_scatter", masked_scatter, "mask"_a, "source"_a,
                             "Puts the first elements of source, in order, where mask holds.");
  binder.tensor.def("masked_scatter_", masked_scatter_, "mask"_a, "source"_a,
                    "`masked_scatter` in place.");
  binder.module.def(
      "unravel_index",
      [](const Tensor& indices, const Dims& shape) {
        return to_tuple(unravel_index(indices, shape));
      },
      "indices"_a, "shape"_a, "The coordinates of row-major positions in a shape.");
}

/// A number becomes a 0-d tensor, which promotes nearly as the number does.
Tensor beside(const Tensor& other, const Operand& value) {
  if (value.is_tensor()) return value.tensor();
  TensorOptions options{.device = other.device()};
  if (other.is_floating_point()) options.dtype = other.dtype();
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
  binder.tensor.def("histc", count_in_bins, "bins"_a = 100, "min"_a = 0, "max"_a = 0);
}

BagMode load_bag_mode(const std::string& mode) {
  if (mode == "sum") return BagMode::Sum;
  if (mode == "mean") return BagMode::Mean;
  PLAIT_CHECK_AS(ValueError, mode == "max",
                 "embedding_bag: expected mode 'sum', 'mean' or 'max', but got '{}'", mode);
  return BagMode::Max;
}

void check_dense(std::string_view op, bool sparse) {
  PLAIT_CHECK_AS(NotImplementedError, !sparse,
                 "{}: expected sparse=False, since there are no sparse gradients", op);
}

void bind_embeddings(nb::module_& module) {
  module.def(
      "_embedding",
      [](const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
         std::optional<double> max_norm, double norm_type, bool scales, bool sparse) {
        check_dense("embedding", sparse);
        return embedding(input, weight, {padding_idx, max_norm, norm_type, scales});
      },
      "input"_a, "weight"_a, "padding_idx"_a = nb::none(), "max_norm"_a = nb::none(),
      "norm_type"_a = 2.0, "scale_grad_by_freq"_a = false, "sparse"_a = false,
      "The row of weight for each index in input.");
  module.def(
      "_embedding_bag",
      [](const Tensor& input, const Tensor& weight, const Tensor& offsets,
         std::optional<double> max_norm, double norm_type, bool scales, const std::string& mode,
         bool sparse, const Tensor& per_sample_weights, bool include_last_offset,
         std::optional<int64_t> padding_idx) {
        check_dense("embedding_bag", sparse);
        return embedding_bag(
            input, weight, offsets, per_sample_weights,
            {{padding_idx, max_norm, norm_type, scales}, load_bag_mode(mode), include_last_offset});
      },
      "input"_a, "weight"_a, "offsets"_a.none() = nb::none(), "max_norm"_a = nb::none(),
      "norm_type"_a = 2.0, "scale_grad_by_freq"_a = false, "mode"_a = "mean", "sparse"_a = false,
      "per_sample_weights"_a.none() = nb::none(), "include_last_offset"_a = false,
      "padding_idx"_a = nb::none(), "The sum, mean or maximum of each bag's rows of weight.");
}

}  // namespace

void bind_lookup(Binder& binder) {
  bind_scatters(binder);
  bind_searches(binder);
  bind_counts(binder);
  bind_embeddings(binder.module);
}

}  // namespace plait::python

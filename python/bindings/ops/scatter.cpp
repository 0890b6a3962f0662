#include <string>

#include "binder.h"
#include "ops/results.h"
#include "plait/ops/indexing.h"
#include "plait/ops/scatter.h"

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
      "dim"_a, "index"_a, nb::arg(source), "reduce"_a, nb::kw_only(), "include_self"_a = true,
      in_place_doc(name).c_str());
}

}  // namespace

void bind_scatter(Binder& binder) {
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
  binder.tensor.def("take", take, "index"_a, "See `plait.take`.");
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

}  // namespace plait::python

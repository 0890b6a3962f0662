#include "plait/ops/sort.h"

#include <limits>

#include "core/op.h"
#include "ops/attributes/sort.h"
#include "ops/kernel_rule.h"
#include "ops/reduction/reduced_dims.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using Pick = SortAttributes::Pick;

class Sort final : public StructuredOp<Sort, SortAttributes> {
 public:
  Sort(std::string_view name, const SortAttributes& values) : StructuredOp(values), name_(name) {}

  std::string_view name() const override { return name_; }
  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    shape[attributes.dim] = attributes.count;
    return {ResultSpec::contiguous(shape, inputs[0].dtype()),
            ResultSpec::contiguous(shape, DType::Int64)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(1); }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad(0);
    return {scatter_add_(zeros(context.input_shape(0), grad.options()), attributes.dim,
                         context.output(1), grad)};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return tangents.selected(attributes.dim);
  }
  TensorList vmap(const Batch& batch) const override {
    Sort all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }

 private:
  std::string_view name_;
};

int64_t length_along(std::string_view op, const Tensor& input, int64_t dim) {
  const int64_t along = wrap_dim(op, dim, input.dim());
  return input.dim() == 0 ? 1 : input.size(along);
}

/// `op` is a literal, which the graph can keep.
ValuesAndIndices pick(std::string_view op, const Tensor& input, SortAttributes attributes,
                      bool keepdim = true) {
  attributes.dim = wrap_dim(op, attributes.dim, input.dim());
  if (input.dim() == 0) return pick(op, view(input, 1), attributes, attributes.count == 0);
  const DimSet dims(op, attributes.dim, input.dim());
  const TensorList results = plait::apply(Sort(op, attributes), {input});
  return {drop_reduced(results[0], dims, keepdim), drop_reduced(results[1], dims, keepdim)};
}

void check_has_values(std::string_view op, const Tensor& input, int64_t dim) {
  check_not_empty(op, input, DimSet(op, dim, input.dim()), false);
}

ValuesAndIndices pick_one(std::string_view op, Pick which, const Tensor& input, int64_t dim,
                          bool keepdim) {
  check_has_values(op, input, dim);
  return pick(op, input, {dim, which}, keepdim);
}

Tensor overall_median(std::string_view op, Pick which, const Tensor& input) {
  if (input.numel() == 0) {
    PLAIT_CHECK(input.is_floating_point(), "{}: expected some integers, but got shape {}", op,
                input.shape());
    return input.sum() + std::numeric_limits<double>::quiet_NaN();
  }
  Tensor value = pick_one(op, which, flatten(input.detach()), 0, false).values;
  if (!input.is_floating_point() || !may_be_differentiated(input)) return value;
  // The largest of equal values is that value, and ties share the gradient of `amax`.
  const Tensor ties = logical_or(input == value, logical_and(isnan(input), isnan(value)));
  return amax(where(ties, input, -std::numeric_limits<double>::infinity()));
}

const KernelRule kRule(+[](const SortAttributes& sort, const Operands& given) {
  const int64_t length = given.length(0, sort.dim);
  const bool is_range = sort.pick == SortAttributes::Pick::Range;
  given.expect(sort.pick <= SortAttributes::Pick::Mode && sort.first >= 0 &&
                   sort.count <= length - sort.first && (is_range || sort.count == 1),
               "places within the sorted dimension");
  return Sort(SortAttributes::kName, sort);
});

}  // namespace

ValuesAndIndices sort(const Tensor& input, int64_t dim, bool descending) {
  return pick("sort", input,
              {.dim = dim, .count = length_along("sort", input, dim), .descending = descending});
}

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  return sort(input.detach(), wrap_dim("argsort", dim, input.dim()), descending).indices;
}

ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim, bool largest) {
  const int64_t length = length_along("topk", input, dim);
  PLAIT_CHECK(k >= 0 && k <= length, "topk: expected k in [0, {}], but got {}", length, k);
  return pick("topk", input, {.dim = dim, .count = k, .descending = largest});
}

ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t dim, bool keepdim) {
  check_has_values("kthvalue", input, dim);
  const int64_t length = length_along("kthvalue", input, dim);
  PLAIT_CHECK(k >= 1 && k <= length, "kthvalue: expected k in [1, {}], but got {}", length, k);
  return pick("kthvalue", input, {.dim = dim, .first = k - 1}, keepdim);
}

ValuesAndIndices median(const Tensor& input, int64_t dim, bool keepdim) {
  return pick_one("median", Pick::Median, input, dim, keepdim);
}

Tensor median(const Tensor& input) { return overall_median("median", Pick::Median, input); }

ValuesAndIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim) {
  return pick_one("nanmedian", Pick::NanMedian, input, dim, keepdim);
}

Tensor nanmedian(const Tensor& input) {
  return overall_median("nanmedian", Pick::NanMedian, input);
}

ValuesAndIndices mode(const Tensor& input, int64_t dim, bool keepdim) {
  return pick_one("mode", Pick::Mode, input, dim, keepdim);
}

}  // namespace plait

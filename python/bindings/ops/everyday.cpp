// Functions with a named tuple of their own, and small ones that C++ spells otherwise.

#include <nanobind/stl/variant.h>

#include "binder.h"
#include "core/layout.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/histogram.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/special_functions.h"

namespace plait::python {
namespace {

using Range = std::optional<std::vector<double>>;

AnyObject named(const char* type, const Tensor& first, const auto& second) {
  return nb::module_::import_("plait.return_types").attr(type)(first, second);
}

std::vector<double> limits_of(std::string_view op, const Range& range) {
  PLAIT_CHECK(!range || !range->empty(), "{}: expected numbers in the range, but got none", op);
  return range.value_or(std::vector<double>());
}

AnyObject in_equal_bins(const Tensor& input, int64_t bins, const Range& range, const Tensor& weight,
                        bool density) {
  const Histogram result = histogram(input, bins, limits_of("histogram", range), {weight, density});
  return named("histogram", result.hist, result.bin_edges);
}

AnyObject between_edges(const Tensor& input, const Tensor& edges, const Tensor& weight,
                        bool density) {
  const Histogram result = histogram(input, edges, {weight, density});
  return named("histogram", result.hist, result.bin_edges);
}

AnyObject in_a_grid(const Tensor& input, const std::variant<int64_t, Tensors, Dims>& bins,
                    const Range& range, const Tensor& weight, bool density) {
  HistogramND result;
  if (const auto* edges = std::get_if<Tensors>(&bins)) {
    PLAIT_CHECK(!range, "histogramdd: expected no range beside the edges of the bins");
    result = histogramdd(input, *edges, {weight, density});
  } else {
    const auto* count = std::get_if<int64_t>(&bins);
    const int64_t axes = input.dim() == 0 ? 0 : std::min(input.size(-1), kMaxDims + 1);
    const Dims sizes =
        count ? Dims::filled(static_cast<size_t>(axes), *count) : std::get<Dims>(bins);
    result = histogramdd(input, sizes, limits_of("histogramdd", range), {weight, density});
  }
  return named("histogramdd", result.hist, to_tuple(result.bin_edges));
}

AnyObject mantissa_and_exponent(const Tensor& input) {
  const auto [mantissa, exponent] = frexp(input);
  return named("frexp", mantissa, exponent);
}

Tensor empty_strided(const Dims& shape, const Dims& strides, const TensorOptions& options) {
  check_shape("empty_strided", shape);
  PLAIT_CHECK(strides.size() == shape.size(),
              "empty_strided: expected a stride for each of the sizes {}, but got {}", shape,
              strides);
  double last = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    PLAIT_CHECK(strides[d] >= 0, "empty_strided: expected no negative stride, but got {}", strides);
    last += static_cast<double>(shape[d] - 1) * static_cast<double>(strides[d]);
  }
  PLAIT_CHECK(shape.product() == 0 || last < 0x1p60,
              "empty_strided: expected fewer than 2^60 elements, but got sizes {} and strides {}",
              shape, strides);
  const int64_t extent = shape.product() == 0 ? 0 : Layout{shape, strides}.extent();
  const Tensor memory = empty(extent, {options.dtype, options.device});
  return as_strided(memory, shape, strides).detach().requires_grad_(options.requires_grad);
}

Tensor new_empty_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                         const TensorOptions& options) {
  return empty_strided(shape, strides,
                       {options.dtype.value_or(input.dtype()),
                        options.device.value_or(input.device()), options.requires_grad});
}

Tensor narrow_copy(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  return input.narrow(dim, start, length).clone(MemoryFormat::Contiguous);
}

bool is_nonzero(const Tensor& input) {
  PLAIT_CHECK(input.numel() == 1, "is_nonzero: expected one element, but got shape {}",
              input.shape());
  return input.to(DType::Bool).item<bool>();
}

bool is_same_size(const Tensor& input, const Tensor& other) {
  return input.shape() == other.shape();
}

Tensor fill(const Tensor& input, const Operand& value) { return input.fill_(value); }

void require_all(const Tensor& condition, const std::string& message) {
  require(condition.to(DType::Bool), {message, true});
}

}  // namespace

void bind_everyday(Binder& binder) {
  constexpr Forms kBoth = kFunction | kMethod;
  binder.op(
      kBoth | kExactOut, "histogram(input, bins, *, weight=None, density=False)", between_edges,
      "Counts the elements between rising edges. A bin holds its left edge, and the last both.");
  binder.op(kBoth | kExactOut,
            "histogram(input, bins=100, *, range=None, weight=None, density=False)", in_equal_bins,
            "The same in equal bins over `range`, or from the least to the largest element.");
  binder.op(kFunction, "histogramdd(input, bins, range=None, weight=None, density=False)",
            in_a_grid,
            "`histogram` of points of shape (..., D). `bins` may differ between the D axes.");
  binder.op(kBoth | kExactOut, "frexp(input)", mantissa_and_exponent,
            "A mantissa of a size in [0.5, 1), and the int32 power of 2 that gives `input`.");
  binder.op(kFunction, "empty_strided(size, stride, **options)", empty_strided,
            "`empty` with these strides.");
  binder.method("new_empty_strided(input, size, stride, **options)", new_empty_strided,
                "`empty_strided` with this tensor's dtype and device.");
  binder.op(kBoth | kExactOut, "narrow_copy(input, dim, start, length)", narrow_copy,
            "A contiguous copy of `narrow`.");
  binder.op(kBoth, "is_nonzero(input)", is_nonzero, "Whether the one element is not zero.");
  binder.op(kBoth, "is_same_size(input, other)", is_same_size, "Whether the shapes are equal.");
  binder.op(kFunction, "fill_(input, value)", fill, "Sets every element, and returns the tensor.");
  binder.alias("ger", "outer");
  def(binder.module, "_require_all(condition, message)", require_all,
      "Raises a ValueError unless all of `condition` holds. It is an op, so graphs make it too.");
}

}  // namespace plait::python

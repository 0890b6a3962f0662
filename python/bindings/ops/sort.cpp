#include "plait/ops/sort.h"

#include <array>
#include <string>

#include "ops/reducing.h"
#include "plait/ops/scan.h"

namespace plait::python {
namespace {

QuantileInterpolation parse_interpolation(std::string_view op, const std::string& name) {
  constexpr std::array kNames = {"linear", "lower", "higher", "midpoint", "nearest"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<QuantileInterpolation>(i);
  }
  fail(
      "{}: expected interpolation 'linear', 'lower', 'higher', 'midpoint' or 'nearest', but got "
      "'{}'",
      op, name);
}

void bind_quantile(Binder& binder, const char* name, decltype(&quantile) find, const char* doc) {
  bind_with_out<Operand, std::optional<int64_t>, bool, std::string>(
      binder, name, doc,
      [=](const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
          const std::string& interpolation) {
        return find(input, q, {dim, keepdim, parse_interpolation(name, interpolation)});
      },
      "q"_a, PLAIT_DIM_KEYWORDS, nb::kw_only(), "interpolation"_a = "linear");
}

void bind_median(Binder& binder, const char* name, Tensor (*overall)(const Tensor&),
                 decltype(&mode) along, const char* doc) {
  binder.function_and_method(name, overall, doc);
  bind_with_out<int64_t, bool>(binder, name, "", along, "dim"_a, "keepdim"_a = false);
}

/// As in PyTorch, the tensor that is written to decides the dtype.
void bind_accumulation(Binder& binder, const char* name, decltype(&cumsum) scan, const char* doc) {
  const auto into = [=](const Tensor& out, const Tensor& input, int64_t dim, OptionalDType dtype) {
    PLAIT_CHECK(dtype.value_or(out.dtype()) == out.dtype(),
                "{}: expected the destination's dtype {}, but got {}", name, out.dtype(), *dtype);
    return scan(input, dim, out.dtype());
  };
  binder.module.def(
      name,
      [=](const Tensor& input, int64_t dim, OptionalDType dtype, const Tensor& out) {
        if (!out.defined()) return scan(input, dim, dtype);
        return deliver(name, out, into(out, input, dim, dtype), {input});
      },
      "input"_a, "dim"_a, nb::kw_only(), "dtype"_a = nb::none(), PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, scan, "dim"_a, nb::kw_only(), "dtype"_a = nb::none(), doc);
  binder.tensor.def(
      fmt::format("{}_", name).c_str(),
      [=](const Tensor& self, int64_t dim, OptionalDType dtype) -> Tensor {
        // The gradient of a product reads the old values.
        const Tensor input = self.requires_grad() ? self.clone() : self;
        return assign_in_place(name, self, into(self, input, dim, dtype));
      },
      "dim"_a, nb::kw_only(), "dtype"_a = nb::none(), in_place_doc(name).c_str());
}

}  // namespace

void bind_sort(Binder& binder) {
  // Results are always stable and sorted, which satisfies either value of `stable` and `sorted`.
  bind_with_out<int64_t, bool, std::optional<bool>>(
      binder, "sort", "The values in order and their positions. It is stable, and NaN is largest.",
      [](const Tensor& input, int64_t dim, bool descending, std::optional<bool> /*stable*/) {
        return sort(input, dim, descending);
      },
      "dim"_a = -1, "descending"_a = false, nb::kw_only(), "stable"_a = nb::none());
  bind_with_out<int64_t, bool, bool>(
      binder, "argsort", "The positions that `sort` gives.",
      [](const Tensor& input, int64_t dim, bool descending, bool /*stable*/) {
        return argsort(input, dim, descending);
      },
      "dim"_a = -1, "descending"_a = false, nb::kw_only(), "stable"_a = false);
  bind_with_out<>(binder, "msort", "The values in order along the first dimension.",
                  [](const Tensor& input) { return sort(input, 0).values; });
  bind_with_out<int64_t, int64_t, bool, bool>(
      binder, "topk", "The `k` largest or smallest values in order, and their positions.",
      [](const Tensor& input, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
        return topk(input, k, dim, largest);
      },
      "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true);
  bind_with_out<int64_t, int64_t, bool>(
      binder, "kthvalue", "The `k`-th smallest value, counting from 1, and its position.", kthvalue,
      "k"_a, "dim"_a = -1, "keepdim"_a = false);
  bind_with_out<int64_t, bool>(binder, "mode",
                               "The smallest of the most frequent values, and its last position.",
                               mode, "dim"_a = -1, "keepdim"_a = false);
  bind_median(binder, "median", median, median,
              "The lower of the middle values; along `dim`, also its position. NaN wins.");
  bind_median(binder, "nanmedian", nanmedian, nanmedian, "`median`, leaving NaN out.");
  bind_quantile(binder, "quantile", quantile, "The value with the share `q` of all below it.");
  bind_quantile(binder, "nanquantile", nanquantile, "`quantile`, leaving NaN out.");

  bind_accumulation(binder, "cumsum", cumsum, "The running sum; integers and bools give int64.");
  bind_accumulation(binder, "cumprod", cumprod, "The running product.");
  bind_with_out<int64_t>(binder, "logcumsumexp", "log(cumsum(exp(input))), without overflow.",
                         logcumsumexp, "dim"_a);
  bind_with_out<int64_t>(binder, "cummax", "The largest value so far, and its last position.",
                         cummax, "dim"_a);
  bind_with_out<int64_t>(binder, "cummin", "The smallest value so far, and its last position.",
                         cummin, "dim"_a);
}

}  // namespace plait::python

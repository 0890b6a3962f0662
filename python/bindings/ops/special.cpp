// The functions that PyTorch keeps in `special` alone are private here.

#include "plait/ops/special.h"

#include "binder.h"
#include "ops/results.h"
#include "plait/grad_mode.h"
#include "plait/ops/pointwise.h"

namespace plait::python {
namespace {

/// A gradient may read the input, so an in-place form that records one keeps the old values.
Tensor preserved(const Tensor& self) {
  return self.requires_grad() && is_grad_enabled() ? self.clone() : self;
}

/// Binds the function with its `out=`, the method, and both in-place forms.
template <typename... Settings, typename... Names>
void bind_forms(Binder& binder, const char* name, Tensor (*function)(const Tensor&, Settings...),
                const char* doc, const Names&... names) {
  binder.module.def(
      name,
      [=](const Tensor& input, Settings... settings, const Tensor& out) {
        return deliver(name, out, function(input, settings...), {input});
      },
      "input"_a, names..., nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, function, names..., doc);
  binder.function_and_method(
      fmt::format("{}_", name).c_str(),
      [=](const Tensor& self, Settings... settings) -> Tensor {
        return assign_in_place(name, self, function(preserved(self), settings...));
      },
      names..., in_place_doc(name).c_str());
}

/// `name` starts with the underscore that hides it.
void bind_hidden(Binder& binder, const char* name, Tensor (*function)(const Tensor&),
                 const char* doc) {
  binder.module.def(
      name,
      [=](const Tensor& input, const Tensor& out) {
        return deliver(name + 1, out, function(input), {input});
      },
      "input"_a, nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
}

void bind_polygamma(Binder& binder) {
  binder.module.def(
      "polygamma",
      [](int64_t n, const Tensor& input, const Tensor& out) {
        return deliver("polygamma", out, polygamma(n, input), {input});
      },
      "n"_a, "input"_a, nb::kw_only(), PLAIT_OUT_KEYWORD, "The n-th derivative of digamma.");
  binder.tensor.def(
      "polygamma", [](const Tensor& self, int64_t n) { return polygamma(n, self); }, "n"_a,
      "See `plait.polygamma`.");
  binder.tensor.def(
      "polygamma_",
      [](const Tensor& self, int64_t n) -> Tensor {
        return assign_in_place("polygamma_", self, polygamma(n, preserved(self)));
      },
      "n"_a, "`polygamma` in place.");
}

}  // namespace

void bind_special(Binder& binder) {
  bind_forms(binder, "logit", logit, "log(input / (1 - input)), within [eps, 1 - eps] if given.",
             "eps"_a = nb::none());
  bind_forms(binder, "nan_to_num", nan_to_num,
             "Replaces NaN and the infinities; by default with 0 and the ends of the range.",
             "nan"_a = nb::none(), "posinf"_a = nb::none(), "neginf"_a = nb::none());
  bind_polygamma(binder);
  bind_hidden(binder, "_entr", entr, "-input * log(input); 0 at zero, and -inf below.");
  bind_hidden(binder, "_ndtr", ndtr, "The standard normal probability of a value below input.");
  bind_hidden(binder, "_ndtri", ndtri, "The inverse of ndtr.");
  binder.module.def(
      "_xlog1py",
      [](const Operand& input, const Operand& other, const Tensor& out) {
        std::vector<Tensor> tensors;
        for (const Operand& operand : {input, other}) {
          if (operand.is_tensor()) tensors.push_back(operand.tensor());
        }
        return deliver("xlog1py", out, xlog1py(input, other), tensors);
      },
      "input"_a, "other"_a, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "input * log1p(other), and 0 where input is 0.");
}

}  // namespace plait::python

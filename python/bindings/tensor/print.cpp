#include "plait/print.h"

#include <limits>

#include "binder.h"

namespace plait::python {
namespace {

/// Subclasses print under their own name, but for Parameter, which adds a line of its own.
std::string repr(nb::pointer_and_handle<TensorObject> self) {
  const auto name = nb::cast<std::string>(self.h.type().attr("__name__"));
  const bool is_plain = self.h.type().is(nb::type<TensorObject>()) || name == "Parameter";
  return to_string(self.p->tensor, get_printoptions(), is_plain ? "tensor" : name,
                   nb::cast<std::string>(nb::type<TensorObject>().attr("__module__")));
}

nb::str format(nb::pointer_and_handle<TensorObject> self, const nb::str& spec) {
  const Tensor& tensor = self.p->tensor;
  if (tensor.dim() == 0 && !tensor.device().is_meta()) {
    const bool is_plain = self.h.type().is(nb::type<TensorObject>());
    if (is_plain || nb::len(spec) > 0) {
      return nb::str((tensor.is_complex() ? self.h.attr("item")() : nb::cast(tensor.item()))
                         .attr("__format__")(spec));
    }
  }
  PLAIT_CHECK_AS(TypeError, nb::len(spec) == 0,
                 "format: expected a 0-d tensor with a value for the format '{}', but got shape {} "
                 "on {}",
                 nb::cast<std::string>(spec), tensor.shape(), tensor.device());
  return nb::str(self.h);
}

PrintOptions profile_options(const std::string& profile) {
  if (profile == "short") return {.precision = 2, .edgeitems = 2};
  if (profile == "full") return {.threshold = std::numeric_limits<double>::infinity()};
  PLAIT_CHECK_AS(
      ValueError, profile == "default",
      "set_printoptions: expected the profile 'default', 'short' or 'full', but got '{}'", profile);
  return {};
}

void update_options(std::optional<int64_t> precision, std::optional<double> threshold,
                    std::optional<int64_t> edgeitems, std::optional<int64_t> linewidth,
                    const std::optional<std::string>& profile, std::optional<bool> sci_mode) {
  const PrintOptions base = profile ? profile_options(*profile) : get_printoptions();
  set_printoptions({.precision = precision.value_or(base.precision),
                    .threshold = threshold.value_or(base.threshold),
                    .edgeitems = edgeitems.value_or(base.edgeitems),
                    .linewidth = linewidth.value_or(base.linewidth),
                    .sci_mode = sci_mode});
}

}  // namespace

void bind_print(Binder& binder) {
  binder.method("__repr__(self)", repr);
  binder.method("__format__(self, spec)", format);
  def(binder.module,
      "set_printoptions(precision=None, threshold=None, edgeitems=None, linewidth=None, "
      "profile=None, sci_mode=None)",
      update_options,
      "Sets how tensors print. Options that are left out keep their values, or take "
      "those of `profile`; only `sci_mode` returns to automatic.");
}

}  // namespace plait::python

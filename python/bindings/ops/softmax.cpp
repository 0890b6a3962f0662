#include "plait/ops/softmax.h"

#include "binder.h"

namespace plait::python {
namespace {

void bind_normalizer(Binder& binder, const char* name, decltype(&softmax) op, const char* doc) {
  binder.module.def(
      name,
      [=](const Tensor& input, int64_t dim, OptionalDType dtype, const Tensor& out) {
        return deliver(name, out, op(input, dim, dtype), {input});
      },
      "input"_a, "dim"_a, "dtype"_a = nb::none(), nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, op, "dim"_a, "dtype"_a = nb::none(), doc);
}

}  // namespace

void bind_softmax(Binder& binder) {
  bind_normalizer(binder, "softmax", softmax, "exp(input), scaled to sum to 1 along dim.");
  bind_normalizer(binder, "log_softmax", log_softmax,
                  "The logarithm of softmax, accurate also where that would round to zero.");
}

}  // namespace plait::python

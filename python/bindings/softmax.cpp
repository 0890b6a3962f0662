#include "plait/ops/softmax.h"

#include "binder.h"

namespace plait::python {

void bind_softmax(Binder& binder) {
  binder.function_and_method("softmax", &softmax, "dim"_a, "dtype"_a = nb::none(),
                             "exp(input), scaled to sum to 1 along dim.");
  binder.function_and_method(
      "log_softmax", &log_softmax, "dim"_a, "dtype"_a = nb::none(),
      "The logarithm of softmax, accurate also where that would round to zero.");
}

}  // namespace plait::python

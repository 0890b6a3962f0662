#include "plait/ops/batch_norm.h"

#include "binder.h"

namespace plait::python {

void bind_normalization(Binder& binder) {
  binder.module.def(
      "_batch_norm",
      [](const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
         const Tensor& weight, const Tensor& bias, bool training, double momentum, double eps) {
        return batch_norm(input, running_mean, running_var, weight, bias,
                          {training, momentum, eps});
      },
      "input"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a.none(),
      "bias"_a.none(), "training"_a, "momentum"_a, "eps"_a);
}

}  // namespace plait::python

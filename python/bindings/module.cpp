#include "binder.h"
#include "exchange/tensor_exchange.h"

// Each family is the `bind_*` function of the file with its name. Types come first, since later
// families use their values as defaults.
// clang-format off
#define PLAIT_FAMILIES(FAMILY) \
  FAMILY(host) FAMILY(types) FAMILY(tensor) FAMILY(conversion) FAMILY(format) FAMILY(autograd) \
  FAMILY(callbacks) FAMILY(transforms) FAMILY(modes) FAMILY(runtime) FAMILY(accelerator) \
  FAMILY(values) FAMILY(numpy) FAMILY(dlpack) FAMILY(print) FAMILY(pickle) FAMILY(serialize) \
  FAMILY(creation) FAMILY(random) FAMILY(views) FAMILY(pointwise) FAMILY(operators) FAMILY(activation) FAMILY(special) \
  FAMILY(reduction) FAMILY(indexing) FAMILY(linalg) FAMILY(convolution) FAMILY(pooling) \
  FAMILY(resampling) FAMILY(patches) \
  FAMILY(normalization) FAMILY(softmax) FAMILY(loss) \
  FAMILY(rearrange) FAMILY(scatter) FAMILY(search) FAMILY(embedding) \
  FAMILY(sort) FAMILY(distance) FAMILY(contraction) \
  FAMILY(sequence) \
  FAMILY(init) FAMILY(layers) FAMILY(optim) FAMILY(schedules) FAMILY(data) FAMILY(workers) \
  FAMILY(compile) FAMILY(watch) FAMILY(profiler) FAMILY(distributed) FAMILY(spatial) \
  FAMILY(custom_ops) FAMILY(overrides)
// clang-format on

namespace plait::python {
#define PLAIT_DECLARE(family) void bind_##family(Binder& binder);
PLAIT_FAMILIES(PLAIT_DECLARE)
void add_common_keywords(Binder& binder);
}  // namespace plait::python

NB_MODULE(_C, module) {
  // Programs may exit with tensors still alive, in daemon threads or in other libraries.
  nanobind::set_leak_warnings(false);
  plait::python::Binder binder{module, plait::python::define_tensor_class(module)};
#define PLAIT_BIND(family) plait::python::bind_##family(binder);
  PLAIT_FAMILIES(PLAIT_BIND)
  plait::python::add_common_keywords(binder);
  module.def("_tensor_exchange", []() -> nanobind::object {
    static const plait::python::TensorExchange kExchange{plait::python::as_tensor,
                                                         plait::python::wrap};
    return nanobind::capsule(&kExchange);
  });
}

#include "binder.h"
#include "exchange/tensor_exchange.h"

// Each family is the `bind_*` function of the file with its name; `rows` is generated from
// include/plait/ops. The order is that of overloads.
// clang-format off
#define PLAIT_FAMILIES(FAMILY) \
  FAMILY(host) FAMILY(types) FAMILY(tensor) FAMILY(conversion) FAMILY(format) FAMILY(autograd) \
  FAMILY(callbacks) FAMILY(modes) FAMILY(runtime) FAMILY(accelerator) FAMILY(generator) \
  FAMILY(values) FAMILY(numpy) FAMILY(dlpack) FAMILY(print) FAMILY(pickle) FAMILY(serialize) \
  FAMILY(pointwise) FAMILY(rows) FAMILY(spellings) FAMILY(operators) FAMILY(subscript) \
  FAMILY(init) FAMILY(layers) FAMILY(optim) FAMILY(schedules) FAMILY(workers) \
  FAMILY(lazy) FAMILY(trace) FAMILY(profiler) FAMILY(distributed) FAMILY(spatial) \
  FAMILY(everyday) FAMILY(storage) FAMILY(transforms) FAMILY(custom_ops) FAMILY(overrides) \
  FAMILY(tiled)
// clang-format on

namespace plait::python {
#define PLAIT_DECLARE(family) void bind_##family(Binder& binder);
PLAIT_FAMILIES(PLAIT_DECLARE)
}  // namespace plait::python

NB_MODULE(_C, module) {
  using namespace plait::python;
  // Programs may exit with tensors still alive, in daemon threads or in other libraries.
  nb::set_leak_warnings(false);
  Binder binder{module, define_tensor_class(module)};
#define PLAIT_BIND(family) bind_##family(binder);
  PLAIT_FAMILIES(PLAIT_BIND)
  static const TensorExchange kExchange{as_tensor, wrap, define, define_property, unconstructed};
  def(module, "_tensor_exchange()", []() -> nb::object { return nb::capsule(&kExchange); });
  def(module, "_type_of(value)", type_of, "The value's type, as errors name it.");
}

#include "core/execution.h"

#include <utility>

#include "core/allocation.h"
#include "core/launch.h"
#include "core/tensor_impl.h"

namespace plait {

Execution::Execution(OpCall& call, Backing backing)
    : call_(call),
      outputs_(call.is_in_place()
                   ? TensorList(call.destinations.begin(), call.destinations.end())
                   : allocate_results(call.op, call.inputs, call.results, *call.backend, backing)) {
}

void Execution::run_kernel() const {
  launch(call_.op, *call_.backend, call_.inputs, outputs_, call_.is_in_place());
}

TensorList Execution::finish() {
  count_writes(call_.destinations);
  return std::move(outputs_);
}

TensorList execute(OpCall& call) {
  if (call.is_view()) {
    TensorList views;
    for (ResultSpec& spec : call.results) {
      views.push_back(alias(call.inputs[0], std::move(spec.layout)));
      views.back().impl().dtype = spec.dtype;
    }
    return views;
  }
  Execution execution(call, Backing::Memory);
  execution.run_kernel();
  return execution.finish();
}

void count_writes(TensorSpan destinations) {
  for (const Tensor& destination : destinations) {
    destination.impl().storage->count_write(destination.impl().hides_writes);
  }
}

}  // namespace plait

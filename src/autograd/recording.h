#pragma once

#include "core/function_ref.h"
#include "core/interceptor.h"

namespace plait {

/// Whether the call's results will require a gradient.
bool gains_gradient(const OpCall& call);

/// Has `compute` do a call that is no view, and gives the results their history.
TensorList record(OpCall& call, FunctionRef<TensorList()> compute);

}  // namespace plait

#pragma once

#include "autograd/saved_tensor.h"
#include "held_object.h"
#include "plait/autograd.h"
#include "plait/function.h"

namespace plait::python {

/// The Python code behind each of these; null if it is C++.
HeldObject* held_by(autograd::GradientHook& hook);
HeldObject* held_by(Unpacker& unpacker);
HeldObject* held_by(autograd::Function& function);

}  // namespace plait::python

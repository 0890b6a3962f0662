#pragma once

#include "binder.h"

// Only C++ holds a tensor's `grad`, so its Python object comes and goes. Its attributes stay.

namespace plait::python {

/// Has the objects of this type leave their attributes with a gradient that outlives them.
void keep_attributes_of_gradients(nb::handle tensor_type);

/// The object of a tensor that is some other's `grad`, with the attributes that it had before.
nb::object gradient_object(const Tensor& grad);

}  // namespace plait::python

#pragma once

#include "autograd/saved_tensor.h"
#include "plait/autograd.h"
#include "plait/function.h"

namespace plait {

/// Receives the user's code that a graph holds. An interpreter finds its cycles this way.
class Holdings {
 public:
  virtual void add(autograd::GradientHook& hook) = 0;
  virtual void add(Unpacker& unpacker) = 0;
  virtual void add(autograd::Function& function) = 0;

 protected:
  ~Holdings() = default;
};

/// Shows what would be freed with this handle, as far as that needs no search: it stops at any
/// tensor or node that has a second owner.
void show_holdings(const Tensor& tensor, Holdings& holdings);

}  // namespace plait

#pragma once

#include <string_view>

#include "plait/func.h"

namespace plait::func {

/// `vjp` with the name that messages give.
Vjp run_reversible(std::string_view op, const Function& function, const Tensors& primals);

/// Some of a function's inputs, and the function of those alone.
struct Partial {
  /// Throws unless each of `argnums` names another floating-point input.
  Partial(std::string_view op, const Function& whole, const Tensors& inputs,
          const Argnums& argnums);

  Tensors variables;
  /// It refers to the constructor's arguments.
  Function function;
};

}  // namespace plait::func

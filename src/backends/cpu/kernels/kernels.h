#pragma once

#include <type_traits>

#include "core/backend.h"
#include "core/tensor_view.h"

namespace plait::cpu {

class Epilogue;
/// `attributes` points to the op's attribute struct.
using Kernel = void (*)(const void* attributes, ViewSpan inputs, ViewSpan outputs,
                        Epilogue* epilogue);

void register_kernel(KernelId id, Kernel kernel);

/// Makes `kernel` the CPU kernel of the op with these attributes:
///
///     const KernelRegistration<SoftmaxAttributes, softmax> kSoftmax;
///
/// It takes `(const Attributes&, ViewSpan inputs, ViewSpan outputs)`, and may also take an
/// `Epilogue*`, which is null in eager mode. A kernel may run without the interpreter's lock, so it
/// uses views and never a Tensor. It must write every element of its outputs, and throw before it
/// writes any.
template <typename Attributes, auto kernel>
struct KernelRegistration {
  static constexpr bool kTakesEpilogue =
      std::is_invocable_v<decltype(kernel), Attributes, ViewSpan, ViewSpan, Epilogue*>;

  static void run(const void* attributes, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue) {
    if constexpr (kTakesEpilogue) {
      kernel(*static_cast<const Attributes*>(attributes), inputs, outputs, epilogue);
    } else {
      kernel(*static_cast<const Attributes*>(attributes), inputs, outputs);
    }
  }

  KernelRegistration() { register_kernel(kernel_id(Attributes::kName), run); }
};

}  // namespace plait::cpu

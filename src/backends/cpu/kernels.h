#pragma once

#include "core/backend.h"
#include "core/tensor_view.h"

namespace plait::cpu {

void register_kernel(KernelId id, Kernel kernel);

/// Makes `kernel` the CPU kernel of the op with these attributes:
///
///     const KernelRegistration<MatmulAttributes, matmul> kMatmul;
///
/// A kernel may run without the interpreter's lock, so it uses views and never a Tensor. It must
/// write every element of its outputs, and throw before it writes any.
template <typename Attributes, void (*kernel)(const Attributes&, ViewSpan, ViewSpan)>
struct KernelRegistration {
  KernelRegistration() {
    register_kernel(kernel_id(Attributes::kName),
                    [](const void* attributes, ViewSpan inputs, ViewSpan outputs) {
                      kernel(*static_cast<const Attributes*>(attributes), inputs, outputs);
                    });
  }
};

}  // namespace plait::cpu

#pragma once

// A call of a custom op has two steps: the first finds its values, and the second gives them their
// history. They are apart because only the user's code, once it has seen the results, knows what a
// backward pass will read.

#include <optional>

#include "core/op.h"
#include "plait/library.h"

namespace plait::library {

/// Calls the kernel on these very tensors, and checks what it has done.
Tensors run_kernel(const CustomOp& op, const Tensors& inputs);

/// Applies the kernel as an op, for a trace or the meta device. `results` come from the fake.
Tensors apply_kernel(const CustomOp& op, const Tensors& inputs, const ResultSpecs& results);

/// The values under `vmap`; nothing if no input is batched, or there are no samples.
std::optional<Tensors> run_for_samples(const CustomOp& op, const Tensors& inputs);

/// The op's results, from its `values`.
Tensors with_history(const CustomOp& op, const Tensors& inputs, const Tensors& values);

/// Results like these tensors.
ResultSpecs specs_of(TensorSpan models);

/// Copies the values that follow the results to the inputs that the op mutates, and drops them.
Tensors write_back(const CustomOp& op, const Tensors& inputs, const TensorList& values);

/// The default rule differentiates `backward`, and would find zeros if that is opaque too.
[[noreturn]] inline void refuse_forward_mode(std::string_view op) {
  fail<NotImplementedError>(
      "{}: a custom op has no forward-mode derivative; call it within an autograd.Function that "
      "defines jvp",
      op);
}

}  // namespace plait::library

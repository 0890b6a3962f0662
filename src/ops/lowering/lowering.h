#pragma once

// Kernels, graphs and devices know neither complex nor float8 dtypes. Beneath autograd and the
// transforms, an interceptor asks each op on such tensors to `lower` itself to ops on their memory:
// pairs of real numbers, or bytes. These are the tools for that. None of them records a gradient.

#include "core/interceptor.h"

namespace plait {

/// The tensor's memory as kernels see it. A complex one gains a last dimension of size 2.
Tensor stored(const Tensor& tensor);
/// The reverse.
Tensor from_stored(const Tensor& values, DType dtype);
/// The real parts of a complex tensor for 0, and the imaginary ones for 1.
Tensor stored_part(const Tensor& tensor, int64_t part);

/// A complex or float8 result whose values are not yet set.
Tensor allocate_lowered(const ResultSpec& spec, Device device);
/// Overwrites a complex tensor.
void write_parts(const Tensor& destination, const Operand& real, const Operand& imag);
/// A 0-d tensor of a complex dtype.
Tensor complex_constant(const Operand& number, DType dtype, Device device);

/// Applies `op` to the `stored` tensors. It suits an op that only moves or adds elements, and
/// leaves a further last dimension alone.
TensorList lower_stored(const OpCall& call, const Op& op);
/// Applies one op to the real parts and another to the imaginary ones. It suits a linear op with
/// one result. Float8 is refused.
TensorList lower_by_parts(const OpCall& call, const Op& real, const Op& imag);

}  // namespace plait

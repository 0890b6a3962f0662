#pragma once

#include "plait/ops/pointwise.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// What only complex tensors need. Arithmetic, reductions and the rest take them as any others do.
// The gradient of a complex tensor is dL/d(real part) + i dL/d(imaginary part), as in PyTorch.

namespace plait {

/// A real view of a complex tensor, whose new last dimension holds the two parts of each element.
PLAIT_OP(function)
Tensor view_as_real(const Tensor& input);

/// A complex view of a float32 or float64 tensor. Its last dimension must have size 2 and stride 1,
/// and its other strides and its offset must be even.
PLAIT_OP(function, autocast(Float32OnCpu))
Tensor view_as_complex(const Tensor& input);

/// Like `view_as_complex`, but copies where the strides or the offset rule a view out.
Tensor reshape_as_complex(const Tensor& input);

/// A view of the real parts. A real tensor gives itself.
PLAIT_OP(function)
Tensor real(const Tensor& input);

/// A view of a complex tensor's imaginary parts.
PLAIT_OP(function)
Tensor imag(const Tensor& input);

/// The complex conjugate, as a new tensor. A real tensor gives itself.
PLAIT_OP(function, method)
Tensor conj(const Tensor& input);

/// `conj`, which also has the forms that write.
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor conj_physical(const Tensor& input);

/// real + i * imag, of two float32 or two float64 tensors.
PLAIT_OP(function, exact_out)
Tensor complex(const Tensor& real, const Tensor& imag);

/// abs * exp(i * angle), of two float32 or two float64 tensors.
PLAIT_OP(function, exact_out, autocast(Float32OnCpu))
Tensor polar(const Tensor& abs, const Tensor& angle);

/// The argument, from -pi to pi. That of a real number is pi if it is negative, and otherwise 0.
PLAIT_OP(function, method, out)
Tensor angle(const Tensor& input);

/// input / |input|, and 0 at zero. For a real tensor it is `sign`.
PLAIT_OP(function, method, in_place, out)
Tensor sgn(const Tensor& input);

/// Whether the imaginary part is zero.
PLAIT_OP(function, method)
Tensor isreal(const Tensor& input);

/// The inner product of two vectors, of which the first is conjugated.
PLAIT_OP(function, method, exact_out)
Tensor vdot(const Tensor& input, const Tensor& other);

#define PLAIT_OPERATOR(symbol, name)                  \
  template <ComplexNumber Number>                     \
  Tensor operator symbol(const Tensor& a, Number b) { \
    return name(a, b);                                \
  }                                                   \
  template <ComplexNumber Number>                     \
  Tensor operator symbol(Number a, const Tensor& b) { \
    return name(a, b);                                \
  }
PLAIT_OPERATOR(+, add)
PLAIT_OPERATOR(-, sub)
PLAIT_OPERATOR(*, mul)
PLAIT_OPERATOR(/, true_divide)
PLAIT_OPERATOR(==, eq)
PLAIT_OPERATOR(!=, ne)
#undef PLAIT_OPERATOR

}  // namespace plait

#pragma once

// Bessel functions, incomplete gamma functions, orthogonal polynomials and their kin. Integers and
// bool give the default dtype. Devices run them on the CPU.

#include <cstdint>
#include <utility>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// The Airy function Ai.
PLAIT_OP(special, out)
Tensor airy_ai(const Tensor& input);

/// The Bessel function of the first kind, of order 0.
PLAIT_OP(special, out)
Tensor bessel_j0(const Tensor& input);

/// The Bessel function of the first kind, of order 1.
PLAIT_OP(special, out)
Tensor bessel_j1(const Tensor& input);

/// The Bessel function of the second kind, of order 0.
PLAIT_OP(special, out)
Tensor bessel_y0(const Tensor& input);

/// The Bessel function of the second kind, of order 1.
PLAIT_OP(special, out)
Tensor bessel_y1(const Tensor& input);

/// sin(input) / input, and 1 at zero.
PLAIT_OP(special, out)
Tensor spherical_bessel_j0(const Tensor& input);

/// The modified Bessel function of the first kind, of order 0.
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor i0(const Tensor& input);

/// The modified Bessel function of the first kind, of order 1.
PLAIT_OP(special, out)
Tensor i1(const Tensor& input);

/// exp(-|input|) * i0(input), which does not overflow.
PLAIT_OP(special, out)
Tensor i0e(const Tensor& input);

/// exp(-|input|) * i1(input), which does not overflow.
PLAIT_OP(special, out)
Tensor i1e(const Tensor& input);

/// The modified Bessel function of the second kind, of order 0.
PLAIT_OP(special, out)
Tensor modified_bessel_k0(const Tensor& input);

/// The modified Bessel function of the second kind, of order 1.
PLAIT_OP(special, out)
Tensor modified_bessel_k1(const Tensor& input);

/// exp(input) * modified_bessel_k0(input), which does not underflow.
PLAIT_OP(special, out)
Tensor scaled_modified_bessel_k0(const Tensor& input);

/// exp(input) * modified_bessel_k1(input), which does not underflow.
PLAIT_OP(special, out)
Tensor scaled_modified_bessel_k1(const Tensor& input);

/// exp(input^2) * erfc(input), which does not underflow.
PLAIT_OP(special, out)
Tensor erfcx(const Tensor& input);

/// The logarithm of `ndtr`, accurate far into both tails.
PLAIT_OP(special, out)
Tensor log_ndtr(const Tensor& input);

/// The regularized lower incomplete gamma function: the probability that a gamma variable of shape
/// `input` is below `other`.
PLAIT_OP(function, method, in_place, out)
Tensor igamma(const Operand& input, const Operand& other);

/// 1 - igamma(input, other), accurate where that is small.
PLAIT_OP(function, method, in_place, out)
Tensor igammac(const Operand& input, const Operand& other);

/// The logarithm of the multivariate gamma function of dimension `p`.
PLAIT_OP(function, method, in_place, out)
Tensor mvlgamma(const Tensor& input, int64_t p);

/// Hurwitz's zeta function: the sum of (other + k)^-input over k from 0 on. Only `other` has a
/// gradient.
PLAIT_OP(special, out)
Tensor zeta(const Operand& input, const Operand& other);

/// The next value of the dtype after `input`, in the direction of `other`.
PLAIT_OP(function, method, in_place, out)
Tensor nextafter(const Tensor& input, const Tensor& other);

/// A mantissa of a size in [0.5, 1) and an int32 exponent, with input = mantissa * 2^exponent.
std::pair<Tensor, Tensor> frexp(const Tensor& input);

// The degree `n` is rounded towards zero. A negative one gives 0, and one above 2^20 gives NaN.

/// The Chebyshev polynomial of the first kind.
PLAIT_OP(special, out)
Tensor chebyshev_polynomial_t(const Operand& input, const Operand& n);

/// The Chebyshev polynomial of the second kind.
PLAIT_OP(special, out)
Tensor chebyshev_polynomial_u(const Operand& input, const Operand& n);

/// The Chebyshev polynomial of the third kind.
PLAIT_OP(special, out)
Tensor chebyshev_polynomial_v(const Operand& input, const Operand& n);

/// The Chebyshev polynomial of the fourth kind.
PLAIT_OP(special, out)
Tensor chebyshev_polynomial_w(const Operand& input, const Operand& n);

/// `chebyshev_polynomial_t` of 2 * input - 1.
PLAIT_OP(special, out)
Tensor shifted_chebyshev_polynomial_t(const Operand& input, const Operand& n);

/// `chebyshev_polynomial_u` of 2 * input - 1.
PLAIT_OP(special, out)
Tensor shifted_chebyshev_polynomial_u(const Operand& input, const Operand& n);

/// `chebyshev_polynomial_v` of 2 * input - 1.
PLAIT_OP(special, out)
Tensor shifted_chebyshev_polynomial_v(const Operand& input, const Operand& n);

/// `chebyshev_polynomial_w` of 2 * input - 1.
PLAIT_OP(special, out)
Tensor shifted_chebyshev_polynomial_w(const Operand& input, const Operand& n);

/// The physicists' Hermite polynomial.
PLAIT_OP(special, out)
Tensor hermite_polynomial_h(const Operand& input, const Operand& n);

/// The probabilists' Hermite polynomial.
PLAIT_OP(special, out)
Tensor hermite_polynomial_he(const Operand& input, const Operand& n);

/// The Laguerre polynomial.
PLAIT_OP(special, out)
Tensor laguerre_polynomial_l(const Operand& input, const Operand& n);

/// The Legendre polynomial.
PLAIT_OP(special, out)
Tensor legendre_polynomial_p(const Operand& input, const Operand& n);

}  // namespace plait

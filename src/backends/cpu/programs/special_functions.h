#pragma once

// Scalar functions that the C library lacks.

namespace plait::cpu {

/// The inverse of erf at `x`, where `complement` is 1 - |x|.
double inverse_erf(double x, double complement);

/// The `order`-th derivative of the digamma function.
double polygamma(double x, double order);

}  // namespace plait::cpu

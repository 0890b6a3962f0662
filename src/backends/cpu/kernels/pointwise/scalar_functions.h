#pragma once

// Special functions of single numbers. None throws: outside its domain each gives NaN.

namespace plait::cpu::scalar {

/// The type that a result will be rounded to, at most.
enum class Digits : bool { Float, Double };

double airy_ai(double x);
double airy_ai_slope(double x);

/// The modified Bessel functions, of order 0 or 1.
double bessel_i(int order, double x);
double bessel_k(int order, double x);
/// The same times exp(-|x|) and exp(x).
double scaled_bessel_i(int order, double x);
double scaled_bessel_k(int order, double x);

/// exp(x^2) erfc(x).
double erfcx(double x);

/// The regularized incomplete gamma functions P(a, x) and Q(a, x).
double lower_gamma(double a, double x, Digits digits);
double upper_gamma(double a, double x, Digits digits);
/// dx/da where P(a, x) stays constant.
double gamma_quantile_slope(double a, double x);

/// Hurwitz's zeta function, the sum of (q + k)^-s over k from 0 on.
double zeta(double s, double q, Digits digits);

}  // namespace plait::cpu::scalar

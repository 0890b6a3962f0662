#pragma once

#include <cstdint>

#include "ops/attributes/special_function.h"
#include "plait/dtype.h"

// The special functions whose loops the processor's vectors can run.

namespace plait::cpu {

/// The most elements that `evaluate_polynomials` takes.
inline constexpr int64_t kPolynomialRun = 128;

/// Replaces each `x` by the polynomial of its degree, or by that one's derivative.
void evaluate_polynomials(const SpecialFunctionAttributes& attributes, double* x,
                          const double* degrees, int64_t count);

/// The neighbour of each `x` among the values of `dtype`.
void step_towards(DType dtype, void* result, const void* x, const void* towards, int64_t count);

}  // namespace plait::cpu

#pragma once

#include "core/expression.h"
#include "plait/dtype.h"

// The casts of the float8 dtypes, as exact floating-point formulas that every back end can run.

namespace plait {

/// The value that a byte, from 0 to 255, stands for.
Expr from_float8(const Expr& byte, DType dtype);

/// The byte of the nearest value, ties to even. Beyond its range, float8_e5m2 gives an infinity,
/// and float8_e4m3fn, which has none, its largest number.
Expr to_float8(const Expr& value, DType dtype);

}  // namespace plait

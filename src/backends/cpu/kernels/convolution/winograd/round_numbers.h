#pragma once

#include "core/tensor_view.h"

// Direct sums of round numbers are exact, and programs that count or test for zero rely on that.
// Winograd's transforms divide by three. Numbers are round if they are all whole, or all multiples
// of a power of two that is at least a 1,024th of the largest. Learned values fail that test within
// the first few, so it costs them nothing.

namespace plait::cpu::winograd {

/// Whether any filter holds only round numbers. `taps` is (taps, channels, filters), in float32.
bool has_round_filter(const TensorView& taps);

/// Whether each of two images without gaps, in float32 or bfloat16, holds only round numbers.
bool are_both_round(const TensorView& first, const TensorView& second);

}  // namespace plait::cpu::winograd

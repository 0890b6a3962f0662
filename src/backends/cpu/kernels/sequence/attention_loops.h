#pragma once

#include <cstdint>

namespace plait::cpu {

/// Rows of scores are padded to a multiple of this, the lanes of the widest vector.
inline constexpr int64_t kScoreLanes = 16;

/// Loops over a row of `count` scores, which is a multiple of kScoreLanes unless a comment says
/// otherwise.
template <typename T>
struct ScoreLoops {
  /// The largest score. It may overlook a NaN.
  T (*peak)(const T* scores, int64_t count);
  /// Makes each score exp(score - shift) * factor, and returns their sum.
  T (*exponentiate)(T* scores, int64_t count, T shift, T factor);
  /// grads = weights * (grads - offset).
  void (*differentiate)(T* grads, const T* weights, int64_t count, T offset);
  /// Multiplies by `factor` where a draw is below `threshold`, and otherwise by zero. Any count.
  void (*drop)(T* values, const uint32_t* draws, int64_t count, uint64_t threshold, T factor);
  /// Makes those -inf that are not `seen`. Any count, as for those that follow.
  void (*hide)(T* scores, const uint8_t* seen, int64_t count);
  /// A term of -inf hides its score, whatever that is.
  void (*add)(T* scores, const T* terms, int64_t count);
  void (*scale)(T* to, const T* from, int64_t count, T factor);

  /// The loops for this processor.
  static ScoreLoops find();
};

}  // namespace plait::cpu

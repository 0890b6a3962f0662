#pragma once

#include <string>

#include "backends/gpu/kernels.h"

namespace plait::gpu {

/// For kernels of Shape::Teams that pass over each line several times. Where a line fits into its
/// team's registers, they read it from memory once. The source gets:
///
///     LINE(number, exists)    declares the line's `start`, and whether it is `present`
///     ROW(values)             declares room for what a thread holds of one array
///     RUNS(k) { ... }         each of the thread's runs, at `place` within the line
///     FETCH(values, x)        loads run `k`; AGAIN does so unless it is still held
///     AT(values, w)           element `w` of run `k`
///     PUT(x, values)          stores a run
class Rows {
 public:
  /// Of dense arrays that are aligned to 16 bytes. A thread holds up to `most_held` values of each.
  Rows(const Context& context, const Lines& lines, int64_t most_held);

  static std::string with_helpers(std::string_view more = {});

  int64_t helpers() const { return team_.helpers; }
  /// With a team for each of `count` tasks.
  void run(Launch& launch, const Source& source, int64_t count) const;
  void run(Launch& launch, const Source& source) const { run(launch, source, lines_.count); }

 private:
  Lines lines_;
  int64_t run_length_ = 1;
  /// The runs that a thread holds, or 0.
  int64_t held_ = 0;
  Team team_;
};

/// With `Rows::with_helpers`: `EXPONENTIALS(values, x)` fetches the line, and declares its
/// `largest` value and the `sum` of exp(x - largest).
extern const std::string_view kExponentials;

}  // namespace plait::gpu

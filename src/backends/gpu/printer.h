#pragma once

#include <string>
#include <vector>

#include "backends/gpu/launch.h"

namespace plait::gpu {

/// Prints a Loop as a kernel. Sizes, strides and most constants are arguments, so one kernel serves
/// every shape.
///
/// A thread's place is two numbers: `first` counts through the dimensions before `split`, and
/// `second` through the others. In each turn it takes a run of neighbours. It loads a batch of
/// turns before it stores any, and does once what is the same in all turns.
class Printer {
 public:
  enum class Axis : uint8_t { First, Second };

  struct Walk {
    int64_t split;
    /// The number along which a run lies, and the one that changes from turn to turn.
    Axis runs;
    Axis turns;
    int64_t run_length = 1;
    int64_t batch = 1;
  };

  Printer(const plugin::Loop& loop, const Walk& walk);

  /// Adds the arguments that the source names, and returns all that the source depends on. A kernel
  /// that is only logged stands for its Program at any strides.
  std::string bind(Launch& launch, bool only_logs) const;

  std::string helpers() const;
  /// For Shape::Each. It also names `band`, `rows` and `runs`.
  std::string pointwise() const;
  /// For Shape::Teams, whose line `i` is one part of the values behind one result or one run of
  /// results. It also names `results`, `length` and `share`. A total has `results` for each part.
  std::string reduction() const;

  /// Whether this output of a reduction combines values.
  static bool is_total(const plugin::Loop& loop, const plugin::Argument& output);

 private:
  /// How the elements of a run lie in an array.
  enum class Run : uint8_t { Together, Same, Apart };

  std::pair<int64_t, int64_t> dims_of(Axis axis) const;
  Run run_in(const plugin::Argument& array) const;
  bool moves(const plugin::Argument& array) const;
  bool is_argument(int64_t stride) const { return stride > 1 && !prints_strides_; }
  bool is_total(size_t a) const { return is_total(loop_, *arrays_[a]); }

  /// Of array `a`'s element at `first` and `second`, or of the one `step` further along the run.
  std::string offset(size_t a, std::string_view step = {}) const;
  std::string load(size_t a, std::string_view values) const;
  std::string store(size_t a) const;
  std::string value(int16_t step) const;
  std::string steps(bool moving) const;
  /// What is the same in all turns, and then the statements for a batch of turns. `place` declares
  /// the number that changes for turn `u`, and `exists` says whether there is such a turn.
  std::string opening() const;
  std::string batch(std::string_view place, std::string_view exists) const;

  const plugin::Loop& loop_;
  Walk walk_;
  int64_t rank_;
  /// The outputs, and then the inputs.
  SmallVector<const plugin::Argument*, 8> arrays_;
  bool prints_strides_;
  /// For each instruction: whether it changes from turn to turn, and whether it is a constant that
  /// is passed as an argument.
  std::vector<bool> is_moving_;
  std::vector<bool> is_passed_;
};

}  // namespace plait::gpu

#pragma once

#include <optional>

#include "plait/profiler.h"

namespace plait::cpu::onednn {

/// Until the end of the scope, oneDNN plans for `count()` threads here, and gets exactly as many.
/// With fewer, its kernels would leave parts of a result out, or wait for ever.
class Threads {
 public:
  /// Asks for all available threads, or one for work that would not repay them.
  explicit Threads(double multiplications);
  /// Asks for the `count()` that something was planned with, whatever has been set since.
  static Threads as_planned(int count) { return Threads(Exactly{count}); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  int count() const { return count_; }

 private:
  struct Exactly {
    int count;
  };
  explicit Threads(Exactly threads);

  int count_;
  /// Its parts may wait for each other, so a rehearsal runs them as one, and marks their time.
  std::optional<profiler::Section> rehearsed_;
  /// OpenMP's settings, which other libraries in the process get back.
  int previous_count_ = 0;
  int previous_dynamic_ = 0;
};

}  // namespace plait::cpu::onednn

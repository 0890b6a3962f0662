#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/layout.h"

namespace plait::cpu {

/// Memory that a kernel will touch next. A loop that is busy with arithmetic asks for a little of
/// it at each step, so that the wait for memory costs no time of its own.
class Upcoming {
 public:
  void add(const void* first, int64_t bytes) {
    if (bytes <= 0) return;
    const auto* begin = static_cast<const std::byte*>(first);
    lines_ += ceil_div(bytes, kLineBytes);
    if (!runs_.empty() && runs_.back().end == begin) {
      runs_.back().end += bytes;
    } else {
      runs_.push_back({begin, begin + bytes});
    }
  }

  /// Divides what has been added among this many calls of `step`.
  void spread_over(int64_t steps) { pace_ = ceil_div(lines_, steps); }

  void step() {
    constexpr int kSecondLevel = 2;
    for (int64_t left = pace_; left > 0 && current_ < runs_.size();) {
      Run& run = runs_[current_];
      const std::byte* line = run.begin;
      for (; left > 0 && line < run.end; --left, line += kLineBytes)
        __builtin_prefetch(line, 0, kSecondLevel);
      run.begin = line;
      if (line >= run.end) ++current_;
    }
  }

  void clear() {
    runs_.clear();
    current_ = 0;
    lines_ = 0;
  }

 private:
  static constexpr int64_t kLineBytes = 64;

  struct Run {
    const std::byte* begin;
    const std::byte* end;
  };

  std::vector<Run> runs_;
  size_t current_ = 0;
  int64_t lines_ = 0;
  int64_t pace_ = 0;
};

}  // namespace plait::cpu

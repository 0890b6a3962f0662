#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plait/dims.h"

namespace plait::profiler {

/// One kernel, one run of a graph, or one `Section`.
struct Event {
  std::string name;
  /// "op", "graph" or "section".
  std::string category;
  /// Those of a kernel's tensors.
  std::vector<Dims> input_shapes{};
  /// In microseconds since `start`.
  double begin = 0;
  double duration = 0;
  /// Without the time of the events within this one.
  double self_duration = 0;
  /// Threads are numbered from 0 in the order of their first event.
  int thread = 0;
};

/// Begins to time the work of all threads. Throws if that is already going on.
void start();
/// Returns the events in the order in which they began.
std::vector<Event> stop();

/// Names what this thread does until the end of the scope.
class Section {
 public:
  explicit Section(std::string name) : Section({std::move(name), "section"}) {}
  /// For plait's own use.
  explicit Section(Event event);
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section();

 private:
  Event event_;
  /// The run of the profiler that this began in, or 0.
  uint64_t run_;
};

/// The events of one name together.
struct Average {
  std::string name;
  std::vector<Dims> input_shapes{};
  int64_t count = 0;
  double duration = 0;
  double self_duration = 0;
};

/// With the largest `self_duration` first.
std::vector<Average> averages(const std::vector<Event>& events, bool by_input_shapes = false);

/// The first `row_limit` rows as text, or all if that is negative.
std::string table(const std::vector<Average>& rows, int64_t row_limit = -1);

/// Writes JSON for Perfetto and chrome://tracing. A file already at `path` is replaced atomically.
void export_chrome_trace(const std::vector<Event>& events, const std::string& path);

}  // namespace plait::profiler

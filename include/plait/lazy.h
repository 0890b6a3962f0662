#pragma once

#include <cstdint>
#include <limits>

namespace plait {

/// Until the end of its scope, this thread's ops are noted and their kernels deferred. What is
/// pending runs as one fused graph when a value is read, and when the scope ends. The destructor
/// throws what those kernels throw, unless another exception is on its way.
class Lazy {
 public:
  /// For plait's own use.
  struct Mode {
    bool defers = false;
    /// Even tiny ops are deferred, as tests need.
    bool defers_all = false;
    /// Reading a value that is pending is an error.
    bool refuses_reads = false;
    /// The compiled function that is running, or 0, and the most graphs that are kept for it.
    uint64_t function = 0;
    int64_t most_graphs = std::numeric_limits<int64_t>::max();
  };

  Lazy() : Lazy(Mode{.defers = true}) {}
  explicit Lazy(const Mode& mode);
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() noexcept(false);

 private:
  Mode outer_;
  int exceptions_;
};

}  // namespace plait

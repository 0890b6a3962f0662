#pragma once

// The core's part in lazy execution. A storage counts the pending work that uses it, and has that
// run before it gives anyone its memory. So no code but the interceptor needs to know of it.

#include "core/packed_array.h"
#include "plait/lazy.h"
#include "plait/tensor.h"

namespace plait {

class Storage;

/// Holds the pending work of all threads. src/graph/lazy has the one implementation.
class Deferrer {
 public:
  /// Runs whatever writes the storage, and before a write also whatever reads it.
  virtual void settle(Storage& storage, Access access) = 0;
  /// Runs this thread's.
  virtual void run_pending() = 0;
  /// The same, but only if one of its ops may fail.
  virtual void run_fallible() = 0;
  virtual void stop_fuse(Storage& storage) = 0;

 protected:
  ~Deferrer() = default;
};

/// Set while the library loads.
extern Deferrer* deferrer;

const Lazy::Mode& lazy_mode();
void set_lazy_mode(const Lazy::Mode& mode);

/// The scope number at which this thread began to refuse reads.
uint64_t reads_refused_since();

/// What `Lazy` does, for scopes that are no C++ scopes, but nest. The first returns what the second
/// takes.
Lazy::Mode begin_lazy(const Lazy::Mode& mode);
void end_lazy(const Lazy::Mode& outer);

/// Blocks may end in any order, as those of generators and coroutines do. The thread defers its ops
/// while any is open.
void open_lazy_block();
void close_lazy_block();

/// Comes before a step that an earlier op's error would have prevented, and that nothing can undo.
inline void run_fallible() { deferrer->run_fallible(); }

/// Comes before a change to what kernels depend on beside their operands, such as the stream, and
/// before a question about what has run.
inline void run_pending() { deferrer->run_pending(); }

/// Until the end of the scope, this thread's ops run at once, after any work that they depend on.
class Eagerly {
 public:
  Eagerly() : paused_(lazy_mode()) { set_lazy_mode({}); }
  Eagerly(const Eagerly&) = delete;
  Eagerly& operator=(const Eagerly&) = delete;
  ~Eagerly() { set_lazy_mode(paused_); }

 private:
  Lazy::Mode paused_;
};

}  // namespace plait

#pragma once

// Results that a backward pass has asked other processes for, and goes on without. Whatever uses
// one waits for it first, be it an op or a read of the memory.

#include <functional>
#include <memory>
#include <vector>

#include "plait/tensor.h"

namespace plait {

class Storage;

/// While one lives, this thread's results may arrive late. Users' code gets none of those, since a
/// thread that it hands one to could not know that this one is waiting for it.
class Arrivals {
 public:
  Arrivals();
  Arrivals(const Arrivals&) = delete;
  Arrivals& operator=(const Arrivals&) = delete;
  /// After an error, some may never have been waited for. Using those throws.
  ~Arrivals();

  /// `wait` writes `results`. Without an Arrivals on this thread, it is called at once.
  static void expect(const std::vector<Tensor>& results, std::function<void()> wait);
  /// Waits for all that were expected within this one, oldest first.
  void finish() const;

 private:
  const Arrivals* outer_;
};

/// Suspends this thread's Arrivals until the end of the scope.
class Promptly {
 public:
  Promptly();
  Promptly(const Promptly&) = delete;
  Promptly& operator=(const Promptly&) = delete;
  ~Promptly();

 private:
  const Arrivals* suspended_;
};

bool is_arriving(const Tensor& tensor);
/// Does nothing unless it is arriving.
void await_arrival(const Storage& storage);

}  // namespace plait

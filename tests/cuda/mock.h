#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "backends/cuda/api.h"

namespace mock {

using namespace plait::cuda;
using Work = std::function<void()>;

struct Stream {
  std::deque<Work> pending;
  size_t done = 0;
  std::vector<Work>* capture = nullptr;
};

/// Returns the driver's status. `counter` is the name under which `mock_count` reports it.
int queue(Handle handle, const char* counter, Work work);

}  // namespace mock

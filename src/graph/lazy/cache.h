#pragma once

#include <memory>

#include "graph/lazy/plan.h"
#include "plait/lazy.h"

namespace plait::graph {

/// What a run needs.
struct FoundPlan {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<Workspace> workspace;
};

/// The plan for a stretch that has ended, from the process's one cache or else new. `elements` says
/// how much its ops read and write, and `mode` which function the plan counts for.
FoundPlan find_plan(const Record& record, int64_t elements, const Lazy::Mode& mode);

void clear_plans();

struct CacheCounts {
  /// Since the cache was cleared.
  int64_t built = 0;
  int64_t kept = 0;
  int64_t bytes = 0;
};

CacheCounts cache_counts();

}  // namespace plait::graph

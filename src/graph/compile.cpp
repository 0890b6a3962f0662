#include "plait/compile.h"

#include <atomic>

#include "core/check.h"
#include "core/deferral.h"
#include "graph/lazy/cache.h"
#include "graph/steady_weights.h"

namespace plait {

Lazy::Mode mode_for(const CompileOptions& options) {
  static std::atomic<uint64_t> functions = 0;
  PLAIT_CHECK_AS(ValueError, options.cache_size > 0,
                 "compile: expected a positive cache_size, but got {}", options.cache_size);
  return {true, false, options.fullgraph, ++functions, options.cache_size};
}

void clear_graph_cache() {
  run_pending();
  graph::clear_plans();
  graph::drop_kept_forms();
}

}  // namespace plait

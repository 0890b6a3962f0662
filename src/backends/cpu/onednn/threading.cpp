// Systems ship oneDNN built for OpenMP, which may grant fewer threads than it is asked for, and
// whose way of waiting is fixed when it is loaded. As g++ builds it, oneDNN makes only six calls to
// OpenMP. Those are bound to the functions here, which give plait's work to plait's own team, and
// pass anybody else's use of the library on. Any other build keeps OpenMP's threads.

#include "backends/cpu/onednn/threading.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/runtime/imports.h"
#include "backends/cpu/runtime/rehearsal.h"
#include "backends/cpu/runtime/team.h"
#include "backends/cpu/runtime/threads.h"

// libgomp's interface to compiled code, which has no header.
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
extern "C" void GOMP_barrier();

namespace plait::cpu::onednn {
namespace {

/// Zero where the caller is not plait.
thread_local int promised_threads = 0;
/// Whether this thread is in a region that oneDNN began with several threads. A part of one of
/// plait's own jobs is not: to oneDNN it is a program of one thread.
thread_local bool is_in_region = false;

bool is_ours() { return promised_threads > 0 || is_in_region; }

int max_threads() { return is_ours() ? std::max(promised_threads, 1) : omp_get_max_threads(); }
int in_parallel() { return is_ours() ? int{is_in_region} : omp_in_parallel(); }

int thread_number() {
  if (is_in_region) return Team::place().part;
  return is_ours() ? 0 : omp_get_thread_num();
}

int region_size() {
  if (is_in_region) return Team::place().parts;
  return is_ours() ? 1 : omp_get_num_threads();
}

void barrier() {
  if (is_in_region) return Team::place().team->barrier();
  if (!is_ours()) GOMP_barrier();
}

void parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  if (!is_ours()) return GOMP_parallel(body, data, threads, flags);
  const int parts = threads > 0 ? static_cast<int>(threads) : max_threads();
  if (is_in_region || promised_threads == 1 || parts == 1) {
    const bool was_in_region = std::exchange(is_in_region, false);
    const int promised = std::exchange(promised_threads, 1);
    body(data);
    promised_threads = promised;
    is_in_region = was_in_region;
    return;
  }
  run_parts(parts, [&](int /*part*/) {
    is_in_region = true;
    body(data);
    is_in_region = false;
  });
}

bool uses_our_team() {
  static const bool kIsBound = [] {
    const std::array replacements = {
        Import{"GOMP_parallel", parallel},           Import{"GOMP_barrier", barrier},
        Import{"omp_get_max_threads", max_threads},  Import{"omp_in_parallel", in_parallel},
        Import{"omp_get_thread_num", thread_number}, Import{"omp_get_num_threads", region_size}};
    return replace_imports(dnnl_version(), {"GOMP_", "omp_", "__kmpc_"}, replacements);
  }();
  return kIsBound;
}

}  // namespace

Threads::Threads(double multiplications)
    : Threads(Exactly{multiplications < 2 * kGrainMultiplications ? 1 : available_threads()}) {}

Threads::Threads(Exactly threads) : count_(threads.count) {
  if (is_rehearsing() && !is_in_rehearsed_part()) {
    count_ = 1;
    rehearsed_.emplace(profiler::Event{"oneDNN", "rehearsal"});
  }
  if (uses_our_team()) {
    promised_threads = count_;
    return;
  }
  const bool can_fork = omp_get_level() == 0 && omp_get_max_active_levels() > 0;
  count_ = can_fork ? std::min(count_, omp_get_thread_limit()) : 1;
  previous_count_ = omp_get_max_threads();
  previous_dynamic_ = omp_get_dynamic();
  omp_set_num_threads(count_);
  omp_set_dynamic(0);
}

Threads::~Threads() {
  promised_threads = 0;
  if (uses_our_team()) return;
  omp_set_num_threads(previous_count_);
  omp_set_dynamic(previous_dynamic_);
}

}  // namespace plait::cpu::onednn

#include "backends/cpu/runtime/rehearsal.h"

#include <atomic>

#include "plait/profiler.h"

namespace plait::cpu {
namespace {

std::atomic<bool> rehearsing = false;
thread_local bool is_in_part = false;

struct InPart {
  InPart() { is_in_part = true; }
  InPart(const InPart&) = delete;
  InPart& operator=(const InPart&) = delete;
  ~InPart() { is_in_part = false; }
};

}  // namespace

void set_rehearsing(bool rehearses) { rehearsing = rehearses; }
bool is_rehearsing() { return rehearsing.load(std::memory_order_relaxed); }
bool is_in_rehearsed_part() { return is_rehearsing() && is_in_part; }

void rehearse(int64_t tasks, int parts, FunctionRef<void(int)> job) {
  const profiler::Section region(profiler::Event{"parallel", "rehearsal", {Dims{tasks}}});
  const InPart in_part;
  for (int part = 0; part < parts; ++part) {
    const profiler::Section section(profiler::Event{"part", "rehearsal"});
    job(part);
  }
}

}  // namespace plait::cpu

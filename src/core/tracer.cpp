#include "core/tracer.h"

#include <utility>

namespace plait {
namespace {

thread_local Tracer* active = nullptr;

}  // namespace

Tracer* active_tracer() { return active; }

Tracer* set_active_tracer(Tracer* tracer) { return std::exchange(active, tracer); }

}  // namespace plait

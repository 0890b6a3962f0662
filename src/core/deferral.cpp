#include "core/deferral.h"

#include <algorithm>
#include <exception>
#include <vector>

#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait {
namespace {

thread_local Lazy::Mode current;
thread_local uint64_t refusing_since = 0;
thread_local int open_blocks = 0;
/// For each open scope, the blocks that were open when it began.
thread_local std::vector<int> scopes;

}  // namespace

Deferrer* deferrer = nullptr;

const Lazy::Mode& lazy_mode() { return current; }

void set_lazy_mode(const Lazy::Mode& mode) { current = mode; }

uint64_t reads_refused_since() { return refusing_since; }

Lazy::Mode begin_lazy(const Lazy::Mode& mode) {
  Lazy::Mode& own = current;
  const Lazy::Mode outer = own;
  scopes.push_back(open_blocks);
  if (outer.function == 0) own = mode;
  own.defers_all = mode.defers_all || outer.defers_all;
  if (mode.refuses_reads && !outer.refuses_reads) refusing_since = new_scope_number();
  own.refuses_reads = mode.refuses_reads || outer.refuses_reads;
  return outer;
}

void end_lazy(const Lazy::Mode& outer) {
  const int blocks_before = scopes.empty() ? 0 : scopes.back();
  if (!scopes.empty()) scopes.pop_back();
  const bool still_defers = outer.defers && (open_blocks > 0 || !scopes.empty());
  current = outer;
  current.defers = still_defers || open_blocks > blocks_before;
  if (!still_defers) run_pending();
}

void open_lazy_block() {
  ++open_blocks;
  current.defers = true;
}

void close_lazy_block() {
  open_blocks = std::max(open_blocks - 1, 0);
  if (open_blocks > 0 || !scopes.empty()) return;
  current.defers = false;
  run_pending();
}

Lazy::Lazy(const Mode& mode) : outer_(begin_lazy(mode)), exceptions_(std::uncaught_exceptions()) {}

Lazy::~Lazy() noexcept(false) {  // NOLINT(bugprone-exception-escape): only if none is in flight
  try {
    end_lazy(outer_);
  } catch (...) {
    if (std::uncaught_exceptions() == exceptions_) throw;
  }
}

const Tensor& Tensor::sync() const {
  Storage* storage = impl().storage.get();
  while (storage->is_stand_in()) storage = storage->stand_in()->values().get();
  storage->settle(Access::Read);
  return *this;
}

const Tensor& Tensor::stop_fuse() const {
  if (Tracer* tracer = active_tracer()) tracer->stop_fuse(*this);
  if (impl().storage->is_pending()) deferrer->stop_fuse(*impl().storage);
  return *this;
}

}  // namespace plait

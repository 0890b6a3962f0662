#include "backends/cpu/runtime/read_ahead.h"

#include <algorithm>
#include <cstddef>
#include <unordered_map>

namespace plait::cpu {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kLinesAtOnce = 16;
/// Smaller stripes come from a cache, or take too little time to matter.
constexpr int64_t kLeastBytes = 1 << 17;
/// About one core's share of a last-level cache.
constexpr int64_t kMostBytes = 1 << 22;
constexpr size_t kMostStripes = 4096;

/// What is still to be asked for. `offset` is within the stripe's first run.
thread_local struct {
  Stripe stripe;
  int64_t offset = 0;
  int64_t bytes = 0;
} wanted;

/// Set for the destructors of statics, which may still run ops.
thread_local bool has_forgotten = false;

struct History {
  ~History() { has_forgotten = true; }

  /// By the first byte of the stripe that each followed.
  std::unordered_map<const void*, Stripe> successors;
  const void* last = nullptr;
};

}  // namespace

void note_streamed(const Stripe& stripe) {
  if (stripe.run * stripe.runs < kLeastBytes || has_forgotten) return;
  thread_local History history;
  auto& [successors, last] = history;
  if (successors.size() >= kMostStripes) successors.clear();
  successors[last] = stripe;
  last = stripe.first;
  const Stripe& next = successors[last];
  wanted = {next, 0, std::min(next.run * next.runs, kMostBytes)};
}

void read_ahead() {
  constexpr int kSecondLevel = 2;
  auto& [stripe, offset, bytes] = wanted;
  for (int64_t line = 0; line < kLinesAtOnce && bytes > 0; ++line, bytes -= kLineBytes) {
    const auto* run = static_cast<const std::byte*>(stripe.first);
    __builtin_prefetch(run + offset, 0, kSecondLevel);
    offset += kLineBytes;
    if (offset < stripe.run) continue;
    stripe.first = run + stripe.stride;
    offset = 0;
  }
}

}  // namespace plait::cpu

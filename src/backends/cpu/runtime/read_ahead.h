#pragma once

#include <cstdint>

// Decoding reads the same weights in the same order for each token, and leaves the memory idle
// while the interpreter runs between two products. So each thread learns which weight follows
// which, and fetches the start of its next share while it waits for work. These are only hints to
// the processor: a wrong guess, or memory that has been freed since, does no harm.

namespace plait::cpu {

/// Runs of bytes that lie `stride` apart.
struct Stripe {
  const void* first = nullptr;
  int64_t run = 0;
  int64_t stride = 0;
  int64_t runs = 0;
};

/// Notes that this thread has just read these bytes, once and in order.
void note_streamed(const Stripe& stripe);

/// Asks for a few cache lines of what came next the last time. Processors drop requests that come
/// faster than memory answers, so the caller pauses between calls.
void read_ahead();

}  // namespace plait::cpu

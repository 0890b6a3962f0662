#pragma once

#include "backends/gpu/kernels.h"
#include "ops/attributes/attention.h"

// The two ways in which attention runs. Each function takes the operands of a kernel: those of the
// backward pass if there is a gradient among them.

namespace plait::gpu {

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kResult, kStatistics, kGrad };

/// The widest head whose rows fit into registers.
inline constexpr int64_t kWidestTiledHead = 128;

/// A block of scores at a time, which never leaves the registers. It gives no mask's gradient.
void attend_in_tiles(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs);
/// Its kernel.
extern const Source kTiledAttention;

/// As batched matrix products, with the scores of a few heads in memory.
void attend_by_products(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
                        ViewSpan outputs);

/// Adds `DROPS`, `threshold`, `keep_scale` and the random stream.
Launch& with_dropout(Launch& launch, const Context& context, const AttentionAttributes& attributes);

}  // namespace plait::gpu

#include "backends/gpu/attention.h"

#include <algorithm>

namespace plait::gpu {
namespace {

/// Where the library has tensor cores that the tiles lack, its products are faster.
bool suits_tiles(const Context& context, ViewSpan inputs) {
  const Queue& queue = context.queue();
  return std::max(inputs[kQuery].shape.back(), inputs[kValue].shape.back()) <= kWidestTiledHead &&
         (!queue.multiplies_halves() ||
          (queue.target().has_tensor_cores() && inputs[kQuery].dtype != DType::Float64));
}

void attention(Context& context, const AttentionAttributes& attributes, ViewSpan inputs,
               ViewSpan outputs) {
  const auto attend = suits_tiles(context, inputs) ? attend_in_tiles : attend_by_products;
  attend(context, attributes, inputs, outputs);
}

void attention_backward(Context& context, const AttentionBackwardAttributes& attributes,
                        ViewSpan inputs, ViewSpan outputs) {
  const bool is_tiled = suits_tiles(context, inputs) && !attributes.wants_scores;
  (is_tiled ? attend_in_tiles : attend_by_products)(context, attributes.forward, inputs, outputs);
}

const KernelRegistration<AttentionAttributes, attention> kAttention;
const KernelRegistration<AttentionBackwardAttributes, attention_backward> kAttentionBackward;

}  // namespace

Launch& with_dropout(Launch& launch, const Context& context,
                     const AttentionAttributes& attributes) {
  return with_stream(launch, context, attributes.keep.stream)
      .define("DROPS", attributes.has_dropout ? 1 : 0)
      .bits("threshold", attributes.keep.threshold)
      .number("keep_scale", attributes.keep_scale);
}

}  // namespace plait::gpu

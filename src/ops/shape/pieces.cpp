#include "ops/shape/pieces.h"

#include <cstdint>

#include "core/split.h"
#include "core/tracer.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// An accelerator needs more work to repay a call.
int64_t piece_length(Device device) { return device.is_cpu() ? 1 << 16 : 1 << 24; }

/// A graph would get nodes for each piece.
bool stays_whole(const Tensor& tensor) {
  return tensor.numel() <= piece_length(tensor.device()) || tensor.device().is_meta() ||
         is_split_tensor(tensor) || is_transformed(tensor) || is_recording();
}

}  // namespace

std::vector<Tensor> pieces_of(const Tensor& vector) {
  if (stays_whole(vector)) return {vector};
  return split(vector, piece_length(vector.device()));
}

Tensor map_pieces(const Tensor& input, DType dtype, FunctionRef<Tensor(const Tensor&)> function) {
  if (stays_whole(input)) return function(input);
  Tensor result = empty(input.shape(), {dtype, input.device()});
  const std::vector<Tensor> from = pieces_of(flatten(input.detach()));
  const std::vector<Tensor> to = pieces_of(flatten(result.detach()));
  for (size_t i = 0; i < from.size(); ++i) to[i].copy_(function(from[i]));
  return result;
}

}  // namespace plait

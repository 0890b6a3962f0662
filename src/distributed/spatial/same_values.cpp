#include "distributed/spatial/same_values.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/op.h"
#include "distributed/communicate.h"
#include "distributed/spatial/sketch.h"
#include "ops/lowering/lowering.h"
#include "ops/value_checks.h"
#include "plait/grad_mode.h"
#include "plait/ops/pointwise.h"

namespace plait::distributed {
namespace {

/// Small, so that one wrong element stands out against the rounding of its block.
Dims block_for(const Dims& shape) {
  uint64_t room = 256;
  Dims block = shape;
  for (size_t d = shape.size(); d-- > 0;) {
    const uint64_t size = std::min(room, std::bit_ceil(static_cast<uint64_t>(shape[d])));
    block[d] = static_cast<int64_t>(size);
    room /= size;
  }
  return block;
}

/// For the exact part and the sum of each block's sketch, the range that they could have had with
/// other rounding. The first row has the lower ends, and the second the upper ones, negated.
class Ranges final : public Cloneable<Ranges> {
 public:
  std::string_view name() const override { return "sketch"; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const Dims& shape = inputs[0].shape();
    const Dims block = block_for(shape);
    int64_t blocks = 1;
    for (size_t d = 0; d < shape.size(); ++d) blocks *= ceil_div(shape[d], block[d]);
    return {ResultSpec::contiguous({2, 2 * blocks}, DType::Float64)};
  }

  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const override {
    if (backend.device().is_meta()) return;
    const double rounding = is_half(inputs[0].dtype) ? 5e-3 : 1e-4;
    auto* lower = outputs[0].data<double>();
    double* negated_upper = lower + outputs[0].strides[0];
    const auto add = [&](double middle, double radius) {
      *lower++ = middle - radius;
      *negated_upper++ = -middle - radius;
    };
    for (const Sketch& sketch : sketch_blocks(inputs[0], block_for(inputs[0].shape))) {
      add(static_cast<double>(mixed(sketch.exact, 0) >> 11), 0);
      add(sketch.sum, rounding * std::sqrt(sketch.squares));
    }
  }
};

}  // namespace

void check_same_on_all_ranks(const Tensor& whole, const Group& group) {
  if (group.size() == 1 || whole.numel() == 0) return;
  const NoGrad no_grad;
  const Tensor ranges =
      apply_one(Ranges(), {stored(whole.device().is_meta() ? whole : whole.to(Device()))});
  all_reduce_together("split", {ranges}, {ranges}, ReduceOp::Max, group).wait();
  require(logical_not(ranges[0] + ranges[1] > 0),
          {"split: expected a tensor that is the same on all ranks, but got different values; load "
           "one batch on all of them, with a DataLoader that does not shard it, or use mesh.wrap() "
           "for tiles",
           true});
}

}  // namespace plait::distributed

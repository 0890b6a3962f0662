#include "ops/attributes/batch_norm.h"

#include "backends/gpu/kernels.h"

namespace plait::gpu {
namespace {

void statistics(Context& context, const BatchNormStatisticsAttributes& /*attributes*/,
                ViewSpan inputs, ViewSpan outputs) {
  find_moments(context, inputs[0], outputs[0], outputs[1]);
}

/// Runs the loop that a graph would run in the kernel's place.
template <typename Attributes>
void as_loop(Context& context, const Attributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const KernelLoop loop = attributes.as_device_loop(inputs);
  const TensorView& image = inputs[loop.like];
  SmallVector<TensorView, 8> operands;
  for (const auto& [operand, along] : loop.inputs) {
    operands.push_back(along ? along_channels(inputs[operand], image.rank()) : inputs[operand]);
  }
  SmallVector<ProgramInput, 8> bound;
  for (const TensorView& view : operands) bound.push_back({view.defined ? &view : nullptr, {}});
  SmallVector<TensorView, 2> results;
  for (const TensorView& view : outputs) {
    results.push_back(loop.sums_along ? along_channels(view, image.rank()) : view);
  }
  context.run({loop.program, compute_dtype(image.dtype), image.shape, bound, results,
               loop.sums_along ? Reducer::Sum : Reducer::None});
}

template <typename Attributes>
using LoopRegistration = KernelRegistration<Attributes, as_loop<Attributes>>;

const KernelRegistration<BatchNormStatisticsAttributes, statistics> kStatistics;
const LoopRegistration<BatchNormAttributes> kNormalize;
const LoopRegistration<BatchNormGradientSumsAttributes> kGradientSums;
const LoopRegistration<BatchNormInputGradientAttributes> kInputGradient;

}  // namespace
}  // namespace plait::gpu

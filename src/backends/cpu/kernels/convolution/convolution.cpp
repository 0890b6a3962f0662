#include "backends/cpu/kernels/convolution/convolution.h"

#include <atomic>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/programs/programs.h"
#include "core/copy.h"
#include "core/dispatch.h"
#include "core/function_ref.h"
#include "plait/cpu.h"

namespace plait {
namespace {

std::atomic<bool> winograd_is_allowed = true;

}  // namespace

bool allows_winograd() { return winograd_is_allowed; }
void set_allow_winograd(bool allows) { winograd_is_allowed = allows; }

}  // namespace plait

namespace plait::cpu {

void sum_channels(const TensorView& image, const TensorView& sums) {
  Dims shape = Dims::filled(image.shape.size(), 1);
  shape[1] = image.shape[1];
  const TensorView totals = sums.with(sums.viewed_as(shape).value());
  const ProgramInput input{&image, {}};
  run_reduction({identity_program(),
                 compute_dtype(image.dtype),
                 image.shape,
                 {&input, 1},
                 {&totals, 1},
                 Reducer::Sum});
}

namespace {

/// A way to convolve, with the dtype and the order of the weight that it needs.
struct Method {
  DType dtype;
  Order weight_order;
  /// Returns false, leaving the result to the next method, if the problem does not suit it.
  bool (*solve)(const ConvolutionProblem&);
};

bool solve_in_bfloat16(const ConvolutionProblem& problem) {
  return (allows_winograd() && !onednn::has_matrix_units() && convolve_by_winograd(problem)) ||
         onednn::convolve(problem);
}

/// Without AVX-512, oneDNN sums a weight gradient in long chains. Products of unfolded patches are
/// as fast once a pixel fills a cache line, and round less.
bool is_better_unfolded(const ConvolutionProblem& problem) {
  constexpr int64_t kFewestChannels = 16;
  return problem.geometry.groups == 1 && problem.input.shape[1] >= kFewestChannels &&
         cpu_capability() != "AVX512";
}

bool solve_in_float32(const ConvolutionProblem& problem) {
  if (allows_winograd() && convolve_by_winograd(problem)) return true;
  if (problem.pass == ConvolutionPass::WeightGradient) {
    if (weight_gradient_in_bands(problem)) return true;
    if (is_better_unfolded(problem)) return false;
  }
  return onednn::convolve(problem) || convolve_depthwise(problem);
}

/// Calls `attempt` with one method after another, fastest first, until it returns true.
void try_methods(const TensorView& weight, FunctionRef<bool(const Method&)> attempt) {
  const Order as_stored = weight.is_channels_last() ? Order::ChannelsLast : Order::RowMajor;
  DType dtype = gemm_dtype(weight.dtype);
  if (dtype == DType::BFloat16) {
    if (attempt({dtype, as_stored, solve_in_bfloat16})) return;
    dtype = DType::Float32;
  }
  if (dtype == DType::Float32 && attempt({dtype, as_stored, solve_in_float32})) return;
  attempt({dtype, Order::ChannelsLast, [](const ConvolutionProblem& problem) {
             convolve_unfolded(problem);
             return true;
           }});
}

/// Tries oneDNN on images in NC1HWC0 as they lie. `image` is the one of the two that is read.
bool solve_blocked(ConvolutionPass pass, const ConvolutionGeometry& geometry,
                   const TensorView& image, const TensorView& weight, const TensorView& bias,
                   const TensorView& result) {
  const DType dtype = image.dtype;
  if (!image.blocked || !result.blocked || dtype != gemm_dtype(dtype) ||
      (dtype != DType::Float32 && dtype != DType::BFloat16)) {
    return false;
  }
  const StagedInput dense_weight(weight, dtype);
  const StagedInput dense_bias(bias, dtype);
  const bool forward = pass == ConvolutionPass::Forward;
  return onednn::convolve({pass, geometry, forward ? image : result, dense_weight.view(),
                           dense_bias.view(), forward ? result : image});
}

/// Copies one value for each channel to every position of an (N, C, ...) tensor.
void fill_channels(const TensorView& image, const TensorView& values) {
  Dims strides = Dims::filled(image.shape.size(), 0);
  strides[1] = values.strides[0];
  copy(image, values.with({image.shape, strides, values.offset}));
}

void forward(const ConvolutionAttributes& attributes, ViewSpan inputs, ViewSpan outputs,
             Epilogue* epilogue) {
  if (inputs[0].numel() == 0) {
    inputs[2].defined ? fill_channels(outputs[0], inputs[2]) : fill(outputs[0], 0);
    return;
  }
  if (solve_blocked(ConvolutionPass::Forward, attributes.geometry, inputs[0], inputs[1], inputs[2],
                    outputs[0])) {
    return;
  }
  try_methods(inputs[1], [&](const Method& method) {
    const StagedInput input(inputs[0], method.dtype, Order::ChannelsLast);
    const StagedInput weight(inputs[1], method.dtype, method.weight_order);
    const StagedInput bias(inputs[2], method.dtype);
    const StagedOutput output(outputs[0], method.dtype, Order::ChannelsLast);
    const bool solved = method.solve({ConvolutionPass::Forward, attributes.geometry, input.view(),
                                      weight.view(), bias.view(), output.view(), epilogue});
    if (solved) output.commit();
    return solved;
  });
}

void data_gradient(const ConvolutionDataGradientAttributes& attributes, ViewSpan inputs,
                   ViewSpan outputs, Epilogue* epilogue) {
  if (inputs[0].numel() == 0) {
    fill(outputs[0], 0);
    return;
  }
  if (solve_blocked(ConvolutionPass::DataGradient, attributes.geometry, inputs[0], inputs[1], {},
                    outputs[0])) {
    return;
  }
  try_methods(inputs[1], [&](const Method& method) {
    const StagedInput output(inputs[0], method.dtype, Order::ChannelsLast);
    const StagedInput weight(inputs[1], method.dtype, method.weight_order);
    const StagedOutput input(outputs[0], method.dtype, Order::ChannelsLast);
    const bool solved =
        method.solve({ConvolutionPass::DataGradient, attributes.geometry, input.view(),
                      weight.view(), TensorView(), output.view(), epilogue});
    if (solved) input.commit();
    return solved;
  });
}

void weight_gradient(const ConvolutionWeightGradientAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs) {
  if (inputs[0].numel() == 0 || inputs[1].numel() == 0) {
    for (const TensorView& output : outputs) fill(output, 0);
    return;
  }
  try_methods(outputs[0], [&](const Method& method) {
    const StagedInput input(inputs[0], method.dtype, Order::ChannelsLast);
    const StagedInput output(inputs[1], method.dtype, Order::ChannelsLast);
    const StagedOutput weight(outputs[0], method.dtype, method.weight_order);
    const StagedOutput bias(attributes.with_bias ? outputs[1] : TensorView(), method.dtype);
    const bool solved = method.solve({ConvolutionPass::WeightGradient, attributes.geometry,
                                      input.view(), weight.view(), bias.view(), output.view()});
    if (solved) {
      weight.commit();
      bias.commit();
    }
    return solved;
  });
}

const KernelRegistration<ConvolutionAttributes, forward> kForward;
const KernelRegistration<ConvolutionDataGradientAttributes, data_gradient> kDataGradient;
const KernelRegistration<ConvolutionWeightGradientAttributes, weight_gradient> kWeightGradient;

}  // namespace
}  // namespace plait::cpu

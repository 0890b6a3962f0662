// Chooses among the ways to convolve, and brings the operands into the form that the chosen needs.

#include "backends/cpu/kernels/convolution/convolution.h"

#include <atomic>
#include <functional>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/programs/programs.h"
#include "core/copy.h"
#include "core/deferral.h"
#include "core/dispatch.h"
#include "core/function_ref.h"
#include "plait/cpu.h"

namespace plait {
namespace {

std::atomic<bool> winograd_is_allowed = true;

}  // namespace

bool allows_winograd() { return winograd_is_allowed; }
void set_allow_winograd(bool allows) {
  run_pending();
  winograd_is_allowed = allows;
}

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

/// Any of the three ops, as one problem.
class Pass {
 public:
  Pass(const ConvolutionAttributes& attributes)
      : kind_(ConvolutionPass::Forward), geometry_(attributes.geometry) {}
  Pass(const ConvolutionDataGradientAttributes& attributes)
      : kind_(ConvolutionPass::DataGradient), geometry_(attributes.geometry) {}
  Pass(const ConvolutionWeightGradientAttributes& attributes)
      : kind_(ConvolutionPass::WeightGradient), geometry_(attributes.geometry) {}

  /// Its form has the dtype that products are best computed in, and the weight as it lies.
  ConvolutionProblem problem(ViewSpan inputs, ViewSpan outputs,
                             Epilogue* epilogue = nullptr) const {
    // Never destroyed, since other threads may still run ops while the process exits.
    static const TensorView& no_bias = *new TensorView;
    const auto of = [&](const TensorView& input, const TensorView& weight, const TensorView& bias,
                        const TensorView& output) {
      const ConvolutionForm form{gemm_dtype(weight.dtype),
                                 weight.is_channels_last() ? Order::ChannelsLast : Order::RowMajor};
      return ConvolutionProblem{kind_, geometry_, input, weight, bias, output, form, epilogue};
    };
    if (kind_ == ConvolutionPass::Forward) return of(inputs[0], inputs[1], inputs[2], outputs[0]);
    if (kind_ == ConvolutionPass::DataGradient) {
      return of(outputs[0], inputs[1], no_bias, inputs[0]);
    }
    return of(inputs[0], outputs[0], outputs.size() > 1 ? outputs[1] : no_bias, inputs[1]);
  }

 private:
  ConvolutionPass kind_;
  const ConvolutionGeometry& geometry_;
};

/// An input or an output, as the pass has it.
class StagedOperand : public Staged {
 public:
  StagedOperand(const TensorView& tensor, DType dtype, Order order, bool is_written)
      : Staged(tensor, dtype, order), tensor_(tensor), is_written_(is_written) {
    if (is_copy() && !is_written) copy(view(), tensor);
  }
  void commit() const {
    if (is_copy() && is_written_) copy(tensor_, view());
  }

 private:
  const TensorView& tensor_;
  bool is_written_;
};

/// Has `solve` do the problem in its form. If that returns false, the results are not delivered.
bool solve_staged(const ConvolutionProblem& given,
                  FunctionRef<bool(const ConvolutionProblem&)> solve) {
  const auto [dtype, weight_order, blocked] = given.form;
  const bool writes_weight = given.pass == ConvolutionPass::WeightGradient;
  const TensorView none;
  const StagedOperand input(blocked ? none : given.input, dtype, Order::ChannelsLast,
                            given.pass == ConvolutionPass::DataGradient);
  const StagedOperand weight(given.weight, dtype, weight_order, writes_weight);
  const StagedOperand bias(given.bias, dtype, Order::RowMajor, writes_weight);
  const StagedOperand output(blocked ? none : given.output, dtype, Order::ChannelsLast,
                             given.pass == ConvolutionPass::Forward);
  if (!solve({given.pass, given.geometry, blocked ? given.input : input.view(), weight.view(),
              bias.view(), blocked ? given.output : output.view(), given.form, given.epilogue})) {
    return false;
  }
  for (const StagedOperand* operand : {&input, &weight, &bias, &output}) operand->commit();
  return true;
}

/// Sets the dtype to compute in, if the problem can do with that. bfloat16 can do with float32.
bool compute_in(DType dtype, ConvolutionProblem& problem) {
  const DType best = std::exchange(problem.form.dtype, dtype);
  return best == dtype || best == DType::BFloat16;
}

// The methods. `choose` sets the form that one needs, and gives its plan: false if it declines.
// `solve` gets the operands in that form, and returns false only for values that it cannot take.

/// oneDNN on images in NC1HWC0 as they lie.
struct Blocked {
  static onednn::ConvolutionPlan choose(ConvolutionProblem& problem) {
    const DType dtype = problem.input.dtype;
    if (!problem.input.blocked || !problem.output.blocked || dtype != gemm_dtype(dtype) ||
        (dtype != DType::Float32 && dtype != DType::BFloat16)) {
      return {};
    }
    problem.form = {dtype, Order::RowMajor, true};
    return onednn::plan_convolution(problem);
  }
  static bool solve(const ConvolutionProblem& problem, const onednn::ConvolutionPlan& plan) {
    onednn::convolve(problem, plan);
    return true;
  }
};

template <DType kDType>
struct Winograd {
  static bool choose(ConvolutionProblem& problem) {
    return compute_in(kDType, problem) && allows_winograd() &&
           (kDType == DType::Float32 || !onednn::has_matrix_units()) && suits_winograd(problem);
  }
  static bool solve(const ConvolutionProblem& problem, bool /*plan*/) {
    return convolve_by_winograd(problem);
  }
};

/// One that computes in float32, and may turn back at values that are not finite.
template <auto suits, auto kernel>
struct ForFinite {
  static bool choose(ConvolutionProblem& problem) {
    return compute_in(DType::Float32, problem) && suits(problem);
  }
  static bool solve(const ConvolutionProblem& problem, bool /*plan*/) { return kernel(problem); }
};

using Bands = ForFinite<suits_bands, weight_gradient_in_bands>;
using Planes = ForFinite<suits_planes, convolve_in_planes>;

/// One of plait's own kernels that take any values.
template <auto suits, auto kernel, DType kDType = DType::Float32>
struct Own {
  static bool choose(ConvolutionProblem& problem) {
    return compute_in(kDType, problem) && std::invoke(suits, problem);
  }
  static bool solve(const ConvolutionProblem& problem, bool /*plan*/) {
    kernel(problem);
    return true;
  }
};

using Direct = Own<suits_direct, convolve_directly>;
template <DType kDType>
using Product = Own<suits_product, convolve_as_product, kDType>;
using Dots = Own<suits_dots, convolve_by_dots>;
using Depthwise = Own<&ConvolutionProblem::is_depthwise, convolve_depthwise>;

template <DType kDType>
struct OneDnn {
  static onednn::ConvolutionPlan choose(ConvolutionProblem& problem) {
    if (!compute_in(kDType, problem) || is_better_unfolded(problem)) return {};
    return onednn::plan_convolution(problem);
  }
  static bool solve(const ConvolutionProblem& problem, const onednn::ConvolutionPlan& plan) {
    onednn::convolve(problem, plan);
    return true;
  }

  /// Without AVX-512, oneDNN sums a float32 weight gradient in long chains. Products of unfolded
  /// patches are as fast once a pixel fills a cache line, and round less.
  static bool is_better_unfolded(const ConvolutionProblem& problem) {
    constexpr int64_t kFewestChannels = 16;
    return kDType == DType::Float32 && problem.pass == ConvolutionPass::WeightGradient &&
           problem.geometry.groups == 1 && problem.input.shape[1] >= kFewestChannels &&
           cpu_capability() != "AVX512";
  }
};

/// What a method has chosen.
template <typename Plan>
struct Choice {
  Plan plan;
  ConvolutionForm form;

  explicit operator bool() const { return static_cast<bool>(plan); }
};

template <typename Method>
auto choose(Pass pass, ViewSpan inputs, ViewSpan outputs) {
  ConvolutionProblem problem = pass.problem(inputs, outputs);
  auto plan = Method::choose(problem);
  return Choice<decltype(plan)>{std::move(plan), problem.form};
}

template <typename Method>
bool solve(Pass pass, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue,
           const decltype(choose<Method>(pass, inputs, outputs))& choice) {
  ConvolutionProblem problem = pass.problem(inputs, outputs, epilogue);
  problem.form = choice.form;
  return solve_staged(problem, [&](const ConvolutionProblem& staged) {
    return Method::solve(staged, choice.plan);
  });
}

template <typename Method>
constexpr auto by = when<&choose<Method>, &solve<Method>>;

void unfold(Pass pass, ViewSpan inputs, ViewSpan outputs, Epilogue* epilogue) {
  ConvolutionProblem problem = pass.problem(inputs, outputs, epilogue);
  const DType best = problem.form.dtype;
  problem.form = {best == DType::BFloat16 ? DType::Float32 : best, Order::ChannelsLast};
  solve_staged(problem, [](const ConvolutionProblem& staged) {
    convolve_unfolded(staged);
    return true;
  });
}

bool has_no_terms(Pass /*pass*/, ViewSpan inputs, ViewSpan /*outputs*/) {
  return inputs[0].numel() == 0 || inputs[1].numel() == 0;
}

/// The results of empty sums: zeros, or the bias at every position.
void fill_results(Pass /*pass*/, ViewSpan inputs, ViewSpan outputs) {
  if (inputs.size() < 3 || !inputs[2].defined) {
    for (const TensorView& output : outputs) fill(output, 0);
    return;
  }
  const TensorView& bias = inputs[2];
  Dims strides = Dims::filled(outputs[0].shape.size(), 0);
  strides[1] = bias.strides[0];
  copy(outputs[0], bias.with({outputs[0].shape, strides, bias.offset}));
}

/// The fastest come first.
template <typename Attributes>
using Methods =
    KernelRegistration<Attributes, when<has_no_terms, fill_results>, by<Blocked>,
                       by<Winograd<DType::BFloat16>>, by<Product<DType::BFloat16>>,
                       by<OneDnn<DType::BFloat16>>, by<Planes>, by<Dots>,
                       by<Winograd<DType::Float32>>, by<Bands>, by<Product<DType::Float32>>,
                       by<Direct>, by<Depthwise>, by<OneDnn<DType::Float32>>, unfold>;

const Methods<ConvolutionAttributes> kForward;
const Methods<ConvolutionDataGradientAttributes> kDataGradient;
const Methods<ConvolutionWeightGradientAttributes> kWeightGradient;

}  // namespace
}  // namespace plait::cpu

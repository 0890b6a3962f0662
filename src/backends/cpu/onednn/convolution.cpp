#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <utility>

#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/onednn/primitive.h"
#include "backends/cpu/onednn/threading.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "core/kept_form.h"

namespace plait::cpu::onednn {
namespace {

using Tag = dnnl::memory::format_tag;
using Sizes = dnnl::memory::dims;

Sizes sizes(const Dims& dims) { return {dims.begin(), dims.end()}; }

/// oneDNN's kernels count in `int`, and expect every window to reach the input.
bool is_ordinary(const ConvolutionProblem& problem) {
  constexpr int64_t kLargestSize = 1 << 30;
  constexpr int64_t kLargestStep = 1 << 15;
  const ConvolutionGeometry& geometry = problem.geometry;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const int64_t span = geometry.span(d);
    const int64_t after = geometry.padding_after(d);
    if (std::max(span, geometry.stride[d]) > kLargestStep) return false;
    if (std::max(geometry.padding[d], after) >= span || after <= -geometry.stride[d]) return false;
  }
  return std::max(*std::ranges::max_element(problem.input.shape),
                  *std::ranges::max_element(problem.output.shape)) <= kLargestSize;
}

/// Shapes that oneDNN accepts and gets wrong. tests/cpp/degenerate_shapes_test.cpp looks for them.
bool meets_known_fault(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  if (problem.pass != ConvolutionPass::WeightGradient) return false;
  // A strided 1x1 kernel gathers its input in whole vectors, into room for only the true channels.
  constexpr int64_t kWidestVector = 16;
  if (geometry.kernel_size.product() == 1 && std::ranges::max(geometry.stride) > 1 &&
      problem.weight.shape[1] < kWidestVector) {
    return true;
  }
  // A volume's padding is misplaced along a depth or height that has no room for two windows.
  for (size_t d = 0; geometry.rank() == 3 && d < 2; ++d) {
    const bool is_thin = geometry.input_size[d] < geometry.span(d) + geometry.stride[d];
    if (is_thin && geometry.padding[d] > 0) return true;
  }
  if (problem.input.dtype != DType::BFloat16) return false;
  // The bfloat16 kernel for one input channel is wrong at some widths, unless their stride is 1.
  if (problem.input.shape[1] == 1 && geometry.stride.back() > 1) return true;
  // The general one reads memory that it never wrote if an input is shorter than its stride.
  return !std::ranges::equal(geometry.input_size, geometry.stride, std::greater_equal());
}

/// plait's depthwise kernel is several times faster than oneDNN's general ones.
bool is_depthwise_kernel(std::string_view name) {
  return name.find("dw") != std::string_view::npos || name.starts_with("brdgmm");
}

/// Splits the filters of a weight into their groups, if there are several.
Layout grouped(Layout weight, int64_t groups) {
  if (groups == 1) return weight;
  weight.shape[0] /= groups;
  weight.strides.insert(weight.strides.begin(), weight.strides[0] * weight.shape[0]);
  weight.shape.insert(weight.shape.begin(), groups);
  return weight;
}

/// `weight` is the problem's, by `grouped`.
Plan make_plan(const ConvolutionProblem& problem, const Layout& weight) {
  const ConvolutionGeometry& geometry = problem.geometry;
  const auto type = data_type(problem.input.dtype);
  const Tag channels_last = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[geometry.rank() - 1];
  const Tag order = problem.input.blocked ? Tag::nChw16c : channels_last;
  const Desc input(sizes(problem.input.shape), type, order);
  const Desc output(sizes(problem.output.shape), type, order);
  // oneDNN's plain loops beat only the two copies that a tiny blocked problem would need instead.
  constexpr int64_t kTinyMultiplications = 1 << 14;
  const bool takes_any_kernel =
      problem.input.blocked &&
      problem.output.numel() <=
          kTinyMultiplications / (problem.weight.numel() / problem.weight.shape[0]);
  const Desc any_weight(sizes(weight.shape), type, Tag::any);
  const Desc bias = problem.bias.defined ? Desc(sizes(problem.bias.shape), type, Tag::a) : Desc();
  const Sizes stride = sizes(geometry.stride);
  const Sizes before = sizes(geometry.padding);
  Sizes after;
  Sizes gaps;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    after.push_back(std::max<int64_t>(geometry.padding_after(d), 0));
    gaps.push_back(geometry.dilation[d] - 1);
  }

  Plan plan;
  const auto adopt = [&](const dnnl::primitive_desc_base& description,
                         std::initializer_list<int> roles) {
    if (!description) return;
    if (std::string_view(description.impl_info_str()).starts_with("ref") && !takes_any_kernel)
      return;
    if (problem.is_depthwise() && !is_depthwise_kernel(description.impl_info_str())) return;
    plan.kernel = {description, roles};
    const Desc ours(sizes(weight.shape), type, sizes(weight.strides));
    const Desc theirs = description.query_md(dnnl::query::exec_arg_md, roles.begin()[1]);
    if (theirs == ours) return;
    const bool written = problem.pass == ConvolutionPass::WeightGradient;
    plan.weight_reorder = {
        dnnl::reorder::primitive_desc(engine(), written ? theirs : ours, engine(),
                                      written ? ours : theirs, user_scratchpad()),
        {DNNL_ARG_FROM, DNNL_ARG_TO}};
    plan.kernel_weight_bytes = static_cast<int64_t>(theirs.get_size());
  };

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto forward =
      describe<dnnl::convolution_forward>()(dnnl::prop_kind::forward_training, kDirect, input,
                                            any_weight, bias, output, stride, gaps, before, after);
  if (!forward) return plan;
  switch (problem.pass) {
    case ConvolutionPass::Forward:
      adopt(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST});
      break;
    case ConvolutionPass::DataGradient:
      adopt(describe<dnnl::convolution_backward_data>(forward)(kDirect, input, any_weight, output,
                                                               stride, gaps, before, after),
            {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DIFF_DST});
      break;
    case ConvolutionPass::WeightGradient:
      adopt(describe<dnnl::convolution_backward_weights>(forward)(
                kDirect, input, any_weight, bias, output, stride, gaps, before, after),
            {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_DST});
      break;
  }
  return plan;
}

void run(const std::shared_ptr<const Plan>& recipe, const ConvolutionProblem& problem) {
  const Plan& plan = *recipe;
  const auto run_kernel = [&](const void* weight) {
    plan.kernel.value().run({problem.input.bytes(), weight,
                             problem.bias.defined ? problem.bias.bytes() : nullptr,
                             problem.output.bytes()});
  };
  if (!plan.weight_reorder) {
    run_kernel(problem.weight.bytes());
    return;
  }
  if (problem.pass == ConvolutionPass::WeightGradient) {
    const Scratch weight(plan.kernel_weight_bytes);
    run_kernel(weight.data());
    plan.weight_reorder->run({weight.data(), problem.weight.bytes()});
    return;
  }
  const KeptForm::Pointer packed = KeptForm::get(recipe, [&] {
    const auto weight = std::make_shared<Scratch>(plan.kernel_weight_bytes);
    plan.weight_reorder->run({problem.weight.bytes(), weight->data()});
    return KeptForm::Pointer(weight, weight->data());
  });
  run_kernel(packed.get());
}

/// The output's positions in the whole batch, each of which uses every weight once.
int64_t positions(const ConvolutionProblem& problem) {
  return problem.output.numel() / problem.output.shape[1];
}

bool solve(const ConvolutionProblem& problem, const Layout& weight) {
  if (!is_ordinary(problem) || meets_known_fault(problem)) return false;
  const Threads threads(static_cast<double>(positions(problem)) *
                        static_cast<double>(weight.numel()));

  const ConvolutionGeometry& geometry = problem.geometry;
  PlanKey key{dnnl_convolution,
              threads.count(),
              static_cast<int64_t>(problem.input.dtype),
              static_cast<int64_t>(problem.pass),
              problem.input.rank(),
              int64_t{problem.input.blocked},
              int64_t{problem.bias.defined}};
  for (const Dims* list : {&problem.input.shape, &problem.output.shape, &geometry.stride,
                           &geometry.padding, &geometry.dilation, &weight.shape, &weight.strides}) {
    key.append(list->begin(), list->end());
  }
  bool solved = false;
  translating_errors("convolution", [&] {
    const auto plan = find_plan(key, [&] { return make_plan(problem, weight); });
    solved = plan->kernel.has_value();
    if (solved) run(plan, problem);
  });
  return solved;
}

/// With AVX2, oneDNN's direct kernel refuses wide padding at the sides, as dilated layers have, and
/// the one that steps in is half as fast. Writing the zeros out costs far less.
bool solve_forward(const ConvolutionProblem& problem, const Layout& weight) {
  constexpr int64_t kWidestPadding = 3;
  ConvolutionGeometry geometry = problem.geometry;
  const int64_t width = geometry.input_size.back();
  const int64_t before = geometry.padding.back();
  const int64_t after = std::max<int64_t>(geometry.padding_after(geometry.rank() - 1), 0);
  const int64_t widest = std::max(before, after);
  if (widest <= kWidestPadding || widest > width || geometry.groups > 1 || problem.input.blocked) {
    return solve(problem, weight);
  }
  geometry.padding.back() = 0;
  Dims shape = problem.input.shape;
  shape.back() = geometry.input_size.back() = before + width + after;
  const Scratch memory(shape.product() * itemsize(problem.input.dtype));
  const TensorView padded(memory.data(), problem.input.dtype, Layout::channels_last(shape));
  fill(padded, 0);
  copy(padded.with(padded.narrowed(shape.rank() - 1, before, width)), problem.input);
  return solve({problem.pass, geometry, padded, problem.weight, problem.bias, problem.output},
               weight);
}

/// At stride 1 the data gradient is itself a convolution, with the kernel mirrored and its two
/// kinds of channels swapped. oneDNN 2 runs that a quarter faster, which repays mirroring a weight
/// that is used often enough.
bool suits_forward_kernel(const ConvolutionProblem& problem) {
  constexpr int64_t kLeastUses = 1024;
  return problem.pass == ConvolutionPass::DataGradient && is_ordinary(problem) &&
         problem.geometry.stride == Dims::filled(problem.geometry.rank(), 1) &&
         positions(problem) >= kLeastUses;
}

/// Reverses the order of the taps of a row-major or channels-last weight.
void mirror(const TensorView& weight, int64_t taps, void* mirrored) {
  const int64_t run = weight.strides.back();
  const int64_t length = taps * run;
  dispatch_itemsize(weight.dtype, [&]<typename T>() {
    parallel_for(weight.numel() / length, grain_for(length), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * length; first < end * length; first += length) {
        const T* from = weight.data<T>() + first;
        T* to = static_cast<T*>(mirrored) + first;
        if (run == 1) {
          std::reverse_copy(from, from + taps, to);
          continue;
        }
        for (int64_t tap = 0; tap < taps; ++tap) {
          std::copy_n(from + tap * run, run, to + (taps - 1 - tap) * run);
        }
      }
    });
  });
}

bool solve_with_forward_kernel(const ConvolutionProblem& problem) {
  ConvolutionGeometry geometry = problem.geometry;
  std::swap(geometry.input_size, geometry.output_size);
  for (size_t d = 0; d < geometry.rank(); ++d) {
    geometry.padding[d] = geometry.span(d) - 1 - geometry.padding[d];
  }
  Layout swapped = grouped(problem.weight, geometry.groups);
  const size_t filters = geometry.groups == 1 ? 0 : 1;
  std::swap(swapped.shape[filters], swapped.shape[filters + 1]);
  std::swap(swapped.strides[filters], swapped.strides[filters + 1]);

  const DType dtype = problem.weight.dtype;
  const Scratch mirrored(problem.weight.numel() * itemsize(dtype));
  mirror(problem.weight, geometry.kernel_size.product(), mirrored.data());
  const TensorView weight(mirrored.data(), dtype, {problem.weight.shape, problem.weight.strides});
  return solve_forward(
      {ConvolutionPass::Forward, geometry, problem.output, weight, problem.bias, problem.input},
      swapped);
}

}  // namespace

bool convolve(const ConvolutionProblem& problem) {
  if (suits_forward_kernel(problem) && solve_with_forward_kernel(problem)) return true;
  const Layout weight = grouped(problem.weight, problem.geometry.groups);
  return problem.pass == ConvolutionPass::Forward ? solve_forward(problem, weight)
                                                  : solve(problem, weight);
}

}  // namespace plait::cpu::onednn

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

/// Splits the filters of a weight into their groups, if there are several.
Layout grouped(Layout weight, int64_t groups) {
  if (groups == 1) return weight;
  weight.shape[0] /= groups;
  weight.strides.insert(weight.strides.begin(), weight.strides[0] * weight.shape[0]);
  weight.shape.insert(weight.shape.begin(), groups);
  return weight;
}

/// What oneDNN is asked to compute, which may be another way to pose the problem.
struct Request {
  explicit Request(const ConvolutionProblem& problem)
      : pass(problem.pass),
        geometry(problem.geometry),
        input(problem.input.shape),
        output(problem.output.shape),
        weight(grouped(dense_layout(problem.weight.shape, problem.form.weight_order),
                       geometry.groups)),
        filter_size(problem.weight.numel() / problem.weight.shape[0]),
        dtype(problem.form.dtype),
        blocked(problem.form.blocked),
        has_bias(problem.bias.defined),
        is_depthwise(problem.is_depthwise()) {}

  ConvolutionPass pass;
  ConvolutionGeometry geometry;
  Dims input;
  Dims output;
  Layout weight;
  int64_t filter_size;
  DType dtype;
  bool blocked;
  bool has_bias;
  bool is_depthwise;
};

/// oneDNN's kernels count in `int`, and expect every window to reach the input.
bool is_ordinary(const Request& request) {
  constexpr int64_t kLargestSize = 1 << 30;
  constexpr int64_t kLargestStep = 1 << 15;
  const ConvolutionGeometry& geometry = request.geometry;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const int64_t span = geometry.span(d);
    const int64_t after = geometry.padding_after(d);
    if (std::max(span, geometry.stride[d]) > kLargestStep) return false;
    if (std::max(geometry.padding[d], after) >= span || after <= -geometry.stride[d]) return false;
  }
  return std::max(*std::ranges::max_element(request.input),
                  *std::ranges::max_element(request.output)) <= kLargestSize;
}

/// Shapes that oneDNN accepts and gets wrong. tests/cpp/degenerate_shapes_test.cpp looks for them.
bool meets_known_fault(const Request& request) {
  const ConvolutionGeometry& geometry = request.geometry;
  // Kernels for bfloat16 pair an odd last channel with the next pixel's first. They multiply that
  // by zero, which a NaN there survives.
  if (request.pass != ConvolutionPass::WeightGradient && request.dtype == DType::BFloat16 &&
      !request.blocked) {
    const Dims& read = request.pass == ConvolutionPass::Forward ? request.input : request.output;
    if (read[1] / geometry.groups % 2 == 1) return true;
  }
  if (request.pass == ConvolutionPass::DataGradient) {
    // The 1x1 kernel for bfloat16 sums channels in pairs, and at some sizes gets a last one wrong.
    return request.dtype == DType::BFloat16 && geometry.kernel_size.product() == 1 &&
           request.output[1] / geometry.groups % 2 == 1;
  }
  if (request.pass != ConvolutionPass::WeightGradient) return false;
  constexpr int64_t kWidestVector = 16;
  const int64_t channels = request.input[1] / geometry.groups;
  // A strided 1x1 kernel gathers its input in whole vectors, into room for only the true channels.
  if (geometry.kernel_size.product() == 1 && std::ranges::max(geometry.stride) > 1 &&
      channels < kWidestVector) {
    return true;
  }
  // Wide padding is misplaced along rows that are both strided and dilated.
  constexpr int64_t kWidestSafePadding = 8;
  if (geometry.stride.back() > 1 && geometry.dilation.back() > 1 &&
      geometry.padding.back() > kWidestSafePadding) {
    return true;
  }
  // A volume's padding is misplaced along a depth or height that has no room for two windows.
  for (size_t d = 0; geometry.rank() == 3 && d < 2; ++d) {
    const bool is_thin = geometry.input_size[d] < geometry.span(d) + geometry.stride[d];
    if (is_thin && geometry.padding[d] > 0) return true;
  }
  if (request.dtype != DType::BFloat16) return false;
  // The bfloat16 kernel for one input channel is wrong at some widths, unless their stride is 1.
  if (request.input[1] == 1 && geometry.stride.back() > 1) return true;
  // The general one is wrong on wide images if their rows are dilated and a last vector of channels
  // is not full.
  for (size_t d = 0; d + 1 < geometry.rank(); ++d) {
    if (geometry.dilation[d] > 1 && channels % kWidestVector != 0) return true;
  }
  // It also reads memory that it never wrote if an input is shorter than its stride.
  return !std::ranges::equal(geometry.input_size, geometry.stride, std::greater_equal());
}

/// plait's depthwise kernel is several times faster than oneDNN's general ones.
bool is_depthwise_kernel(std::string_view name) {
  return name.find("dw") != std::string_view::npos || name.starts_with("brdgmm");
}

/// The plans for many sizes of image pack a weight alike, and so share the result.
struct WeightPacking final : KeptForm::Recipe {
  WeightPacking(const Desc& from, const Desc& to) : given(from), packed(to) {}

  bool is_like(const Recipe& other) const override {
    const auto* packing = dynamic_cast<const WeightPacking*>(&other);
    return packing != nullptr && packing->given == given && packing->packed == packed;
  }

  Desc given;
  Desc packed;
};

Plan make_plan(const Request& request) {
  const Layout& weight = request.weight;
  const ConvolutionGeometry& geometry = request.geometry;
  const auto type = data_type(request.dtype);
  const Tag channels_last = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[geometry.rank() - 1];
  const Tag order = request.blocked ? Tag::nChw16c : channels_last;
  const Desc input(sizes(request.input), type, order);
  const Desc output(sizes(request.output), type, order);
  // oneDNN's plain loops beat only the two copies that a tiny blocked problem would need instead.
  constexpr int64_t kTinyMultiplications = 1 << 14;
  const bool takes_any_kernel =
      request.blocked && request.output.product() <= kTinyMultiplications / request.filter_size;
  const Desc any_weight(sizes(weight.shape), type, Tag::any);
  const Desc bias = request.has_bias ? Desc(sizes(request.output[1]), type, Tag::a) : Desc();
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
    if (request.is_depthwise && !is_depthwise_kernel(description.impl_info_str())) return;
    plan.kernel = {description, roles};
    const Desc ours(sizes(weight.shape), type, sizes(weight.strides));
    const Desc theirs = description.query_md(dnnl::query::exec_arg_md, roles.begin()[1]);
    if (theirs == ours) return;
    const bool written = request.pass == ConvolutionPass::WeightGradient;
    plan.weight_reorder = {
        dnnl::reorder::primitive_desc(engine(), written ? theirs : ours, engine(),
                                      written ? ours : theirs, user_scratchpad()),
        {DNNL_ARG_FROM, DNNL_ARG_TO}};
    plan.kernel_weight_bytes = static_cast<int64_t>(theirs.get_size());
    plan.weight_recipe = std::make_shared<WeightPacking>(ours, theirs);
  };

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto forward =
      describe<dnnl::convolution_forward>()(dnnl::prop_kind::forward_training, kDirect, input,
                                            any_weight, bias, output, stride, gaps, before, after);
  if (!forward) return plan;
  switch (request.pass) {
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

/// The output's positions in the whole batch, each of which uses every weight once.
int64_t positions(const Request& request) { return request.output.product() / request.output[1]; }

ConvolutionPlan plan_as_posed(const Request& request) {
  if (!is_ordinary(request) || meets_known_fault(request)) return {};
  const Threads threads(static_cast<double>(positions(request)) *
                        static_cast<double>(request.weight.numel()));

  const ConvolutionGeometry& geometry = request.geometry;
  PlanKey key{dnnl_convolution,
              threads.count(),
              static_cast<int64_t>(request.dtype),
              static_cast<int64_t>(request.pass),
              request.input.rank(),
              int64_t{request.blocked},
              int64_t{request.has_bias}};
  for (const Dims* list : {&request.input, &request.output, &geometry.stride, &geometry.padding,
                           &geometry.dilation, &request.weight.shape, &request.weight.strides}) {
    key.append(list->begin(), list->end());
  }
  std::shared_ptr<const Plan> plan;
  translating_errors("convolution",
                     [&] { plan = find_plan(key, [&] { return make_plan(request); }); });
  return {plan->kernel ? std::move(plan) : nullptr, threads.count()};
}

/// With AVX2, oneDNN's direct kernel refuses wide padding at the sides, as dilated layers have, and
/// the one that steps in is half as fast. Writing the zeros out costs far less.
ConvolutionPlan plan_forward(Request& request) {
  constexpr int64_t kWidestPadding = 3;
  ConvolutionGeometry& geometry = request.geometry;
  const int64_t width = geometry.input_size.back();
  const int64_t before = geometry.padding.back();
  const int64_t after = std::max<int64_t>(geometry.padding_after(geometry.rank() - 1), 0);
  const int64_t widest = std::max(before, after);
  if (widest <= kWidestPadding || widest > width || geometry.groups > 1 || request.blocked) {
    return plan_as_posed(request);
  }
  geometry.padding.back() = 0;
  request.input.back() = geometry.input_size.back() = before + width + after;
  ConvolutionPlan plan = plan_as_posed(request);
  plan.before = before;
  plan.after = after;
  return plan;
}

/// At stride 1 the data gradient is itself a convolution, with the kernel mirrored and its two
/// kinds of channels swapped. oneDNN 2 runs that a quarter faster, which repays mirroring a weight
/// that is used often enough.
bool suits_mirroring(const Request& request) {
  constexpr int64_t kLeastUses = 1024;
  return request.pass == ConvolutionPass::DataGradient && is_ordinary(request) &&
         request.geometry.stride == Dims::filled(request.geometry.rank(), 1) &&
         positions(request) >= kLeastUses;
}

ConvolutionPlan plan_mirrored(Request request) {
  ConvolutionGeometry& geometry = request.geometry;
  request.pass = ConvolutionPass::Forward;
  std::swap(request.input, request.output);
  std::swap(geometry.input_size, geometry.output_size);
  for (size_t d = 0; d < geometry.rank(); ++d) {
    geometry.padding[d] = geometry.span(d) - 1 - geometry.padding[d];
  }
  const size_t filters = geometry.groups == 1 ? 0 : 1;
  std::swap(request.weight.shape[filters], request.weight.shape[filters + 1]);
  std::swap(request.weight.strides[filters], request.weight.strides[filters + 1]);
  ConvolutionPlan plan = plan_forward(request);
  plan.is_mirrored = true;
  return plan;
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

/// A channels-last image with zeros at both ends of each row.
Scratch padded(const TensorView& image, int64_t before, int64_t after) {
  Dims shape = image.shape;
  shape.back() += before + after;
  Scratch memory(shape.product() * itemsize(image.dtype));
  const TensorView wider(memory.data(), image.dtype, Layout::channels_last(shape));
  fill(wider, 0);
  copy(wider.with(wider.narrowed(shape.rank() - 1, before, image.shape.back())), image);
  return memory;
}

/// The memory of a Request's tensors.
struct Arguments {
  const void* input;
  const void* weight;
  const void* bias;
  const void* output;
};

void run(const Plan& plan, const Arguments& given, bool writes_weight, bool is_mirrored) {
  const auto run_kernel = [&](const void* weight) {
    plan.kernel.value().run({given.input, weight, given.bias, given.output});
  };
  if (!plan.weight_reorder) {
    run_kernel(given.weight);
    return;
  }
  if (writes_weight) {
    const Scratch weight(plan.kernel_weight_bytes);
    run_kernel(weight.data());
    plan.weight_reorder->run({weight.data(), given.weight});
    return;
  }
  const auto pack = [&] {
    const auto weight = std::make_shared<Scratch>(plan.kernel_weight_bytes);
    plan.weight_reorder->run({given.weight, weight->data()});
    return KeptForm::Pointer(weight, weight->data());
  };
  // The recipe does not tell that the taps were reversed.
  run_kernel((is_mirrored ? pack() : KeptForm::get(plan.weight_recipe, pack)).get());
}

}  // namespace

ConvolutionPlan plan_convolution(const ConvolutionProblem& problem) {
  Request request(problem);
  if (suits_mirroring(request)) {
    if (ConvolutionPlan plan = plan_mirrored(request)) return plan;
  }
  if (request.pass == ConvolutionPass::Forward) return plan_forward(request);
  return plan_as_posed(request);
}

void convolve(const ConvolutionProblem& problem, const ConvolutionPlan& plan) {
  const TensorView& input = plan.is_mirrored ? problem.output : problem.input;
  const TensorView& output = plan.is_mirrored ? problem.input : problem.output;
  Arguments arguments{input.bytes(), problem.weight.bytes(),
                      problem.bias.defined ? problem.bias.bytes() : nullptr, output.bytes()};
  Scratch mirrored;
  if (plan.is_mirrored) {
    mirrored = Scratch(problem.weight.numel() * itemsize(problem.weight.dtype));
    mirror(problem.weight, problem.geometry.kernel_size.product(), mirrored.data());
    arguments.weight = mirrored.data();
  }
  Scratch wider;
  if (plan.before + plan.after > 0) {
    wider = padded(input, plan.before, plan.after);
    arguments.input = wider.data();
  }
  const Threads threads = Threads::as_planned(plan.threads);
  translating_errors("convolution", [&] {
    run(*plan.primitives, arguments, problem.pass == ConvolutionPass::WeightGradient,
        plan.is_mirrored);
  });
}

}  // namespace plait::cpu::onednn

// A transform of several dimensions is one pass of the FFT library along each.

#include "ops/attributes/fourier.h"

#include <dlfcn.h>
#include <hwy/targets.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/ducc/lines.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/check.h"
#include "core/shipped_plugin.h"

namespace plait::cpu {
namespace {

/// So much of a batch stays in a core's cache from one pass to the next.
constexpr int64_t kSlabBytes = 128 << 10;

using TransformLines = decltype(&ducc::plait_transform_lines);

TransformLines load_library() {
  const auto targets = hwy::SupportedTargets();
  const char* name = "fft";
  if ((targets & HWY_AVX2) != 0) name = "fft_avx2";
  if ((targets & HWY_AVX3) != 0) name = "fft_avx512";
  void* library = dlopen(shipped_plugin(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, "plait_transform_lines") : nullptr;
  PLAIT_CHECK(function != nullptr, "fourier: cannot load plait's FFT library: {}", dlerror());
  return reinterpret_cast<TransformLines>(function);
}

/// The views show only real parts.
void run_passes(const FourierAttributes& fourier, const TensorView& input,
                const TensorView& output) {
  static const TransformLines transform_lines = load_library();
  const int64_t passes = fourier.dims.rank();
  TensorView source = input;
  Scratch source_memory;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t i = fourier.index_of_pass(pass);
    const int64_t dim = fourier.dims[i];
    const bool is_last = pass == passes - 1;
    Dims shape = source.shape;
    shape[dim] = fourier.sizes[i];
    TensorView target = output;
    Scratch target_memory;
    if (!is_last && !(fourier.gives_pairs() && shape == output.shape)) {
      Layout layout = Layout::dense_like(shape, source.strides);
      for (int64_t& stride : layout.strides) stride *= 2;
      target_memory = Scratch(2 * layout.numel() * itemsize(output.dtype));
      target = {target_memory.data(), output.dtype, layout};
    }
    transform_lines({.kind = i == passes - 1 ? fourier.kind : FourierKind::Complex,
                     .inverse = fourier.inverse,
                     .is_adjoint = fourier.is_adjoint,
                     .dim = dim,
                     .length = fourier.lengths[i],
                     .scale = pass == 0 ? fourier.scale() : 1},
                    source, target);
    source = target;
    source_memory = std::move(target_memory);
  }
}

/// The outermost dimension, if it is a batch that is large enough to share out.
std::optional<int64_t> batch_dim(const FourierAttributes& fourier, const TensorView& output) {
  for (const int64_t dim : stride_order(output.strides)) {
    if (output.shape[dim] == 1) continue;
    const bool is_transformed = std::count(fourier.dims.begin(), fourier.dims.end(), dim) != 0;
    if (is_transformed || output.shape[dim] < 4 * int64_t{available_threads()}) break;
    return dim;
  }
  return std::nullopt;
}

void run_slabs(const FourierAttributes& fourier, const TensorView& input,
               const TensorView& output) {
  const int64_t bytes = 2 * std::max(input.numel(), output.numel()) * itemsize(output.dtype);
  const bool has_use = fourier.dims.size() > 1 && bytes > 2 * kSlabBytes;
  const std::optional<int64_t> dim = has_use ? batch_dim(fourier, output) : std::nullopt;
  if (!dim) return run_passes(fourier, input, output);
  const int64_t slab = ceil_div(kSlabBytes, ceil_div(bytes, output.shape[*dim]));
  parallel_for(output.shape[*dim], slab, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += slab) {
      const int64_t count = std::min(slab, end - first);
      run_passes(fourier, input.with(input.narrowed(*dim, first, count)),
                 output.with(output.narrowed(*dim, first, count)));
    }
  });
}

TensorView real_parts(const TensorView& view, bool holds_pairs) {
  return holds_pairs ? view.with(view.selected(view.rank() - 1, 0)) : view;
}

void fourier(const FourierAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  // The library takes any strides, as long as the two parts of a number are neighbours.
  std::optional<StagedInput> input;
  std::optional<StagedOutput> output;
  const DType dtype = outputs[0].dtype;
  if (attributes.takes_pairs() && inputs[0].strides.back() != 1) input.emplace(inputs[0], dtype);
  if (attributes.gives_pairs() && outputs[0].strides.back() != 1) output.emplace(outputs[0], dtype);
  run_slabs(attributes, real_parts(input ? input->view() : inputs[0], attributes.takes_pairs()),
            real_parts(output ? output->view() : outputs[0], attributes.gives_pairs()));
  if (output) output->commit();
}

const KernelRegistration<FourierAttributes, fourier> kFourier;

}  // namespace
}  // namespace plait::cpu

// The forward pass as one matrix product, whose rows are the input's windows, read where they lie.
// The weight is packed once where a graph keeps it, and the epilogue runs while the result is in
// cache.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/kernels/products/kept_panels.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

class WindowProduct {
 public:
  explicit WindowProduct(const ConvolutionProblem& problem)
      : problem_(problem),
        axes_(axes_of(problem.geometry)),
        input_(problem.input),
        dtype_(problem.form.dtype),
        adjoining_(axes_[2].dilation == 1 ? axes_[2].kernel : 1) {
    const auto size = [](const Axis& axis) {
      return std::max(axis.reach(axis.output), axis.padding + axis.input);
    };
    padded_ = {input_.samples, size(axes_[0]), size(axes_[1]), size(axes_[2])};
  }

  bool pays() const {
    // oneDNN is faster on a first layer's few channels, and on filters that leave a panel partial.
    constexpr int64_t kFewestChannels = 16;
    const Gemm product = sizes();
    if (input_.channels < kFewestChannels || (product.n % 32 != 0 && product.n < 256)) return false;
    // Only bfloat16 repays a padded copy. It is multiplied in pairs, which no pixel may split.
    const bool is_paired = dtype_ == DType::BFloat16;
    const auto pixels = [](const Grid& grid) {
      return static_cast<double>(grid.depth) * static_cast<double>(grid.height) *
             static_cast<double>(grid.width);
    };
    return pixels(padded_) <= (is_paired ? 4 : 1) * pixels(input_) &&
           (!is_paired || input_.channels % 2 == 0) && tiles_are_fastest(product, false);
  }

  void run() const {
    Gemm product = sizes();
    const KeptForm::Pointer weight = packed_weight(product);
    const bool is_copied = padded_.count() > input_.count();
    const Scratch copy = is_copied ? padded_input() : Scratch();
    product.a = {is_copied ? copy.data() : problem_.input.bytes(), input_.channels};
    product.b = static_cast<const PackedFactor*>(weight.get())->factor();
    product.c = problem_.output.bytes();
    product.c_stride = product.n;
    product.bias = problem_.bias.defined ? problem_.bias.bytes() : nullptr;
    product.epilogue = problem_.epilogue;
    if (product.k == input_.channels && product.m == padded_.count()) return gemm_in_tiles(product);
    const Scratch rows = window_starts();
    gemm_of_windows(product, {{rows.data<int64_t>(), static_cast<size_t>(product.m)}, runs()});
  }

 private:
  Gemm sizes() const {
    const Volume output(problem_.output);
    return {.dtype = dtype_,
            .m = output.count(),
            .n = output.channels,
            .k = problem_.geometry.kernel_size.product() * input_.channels,
            .a = {},
            .b = {}};
  }

  KeptForm::Pointer packed_weight(const Gemm& product) const {
    return KeptForm::get(std::make_shared<Packing>(product), [&]() -> KeptForm::Pointer {
      const StagedInput filters(problem_.weight, dtype_, Order::ChannelsLast);
      return std::make_shared<const PackedFactor>(GemmFactor{filters.data<void>(), product.k, true},
                                                  dtype_, product.k, product.n, true);
    });
  }

  Scratch padded_input() const {
    const int64_t pixel = input_.channels * itemsize(dtype_);
    const int64_t row_bytes = padded_.width * pixel;
    Scratch memory(padded_.count() * pixel);
    const auto write_row = [&](int64_t row) {
      std::byte* to = memory.data<std::byte>() + row * row_bytes;
      const Place place =
          padded_.place(row * padded_.width).moved({-axes_[0].padding, -axes_[1].padding, 0});
      if (!input_.has(place)) return std::fill(to, to + row_bytes, std::byte{});
      const std::byte* from = problem_.input.bytes() + input_.number(place) * pixel;
      std::byte* inside = to + axes_[2].padding * pixel;
      std::fill(to, inside, std::byte{});
      std::fill(std::copy_n(from, input_.width * pixel, inside), to + row_bytes, std::byte{});
    };
    parallel_for(padded_.count() / padded_.width, grain_for(row_bytes / 4),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) write_row(row);
                 });
    return memory;
  }

  Scratch window_starts() const {
    const Volume output(problem_.output);
    Scratch starts(output.count() * itemsize(DType::Int64));
    const int64_t step = axes_[2].stride * input_.channels;
    parallel_for(output.count() / output.width, grain_for(output.width),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t first = begin * output.width; first < end * output.width;
                        first += output.width) {
                     const auto [sample, z, y, x] = output.place(first);
                     const int64_t start =
                         padded_.number({sample, z * axes_[0].stride, y * axes_[1].stride, x}) *
                         input_.channels;
                     int64_t* row = starts.data<int64_t>() + first;
                     for (int64_t i = 0; i < output.width; ++i) row[i] = start + i * step;
                   }
                 });
    return starts;
  }

  std::vector<int64_t> runs() const {
    const Grid taps{1, axes_[0].kernel, axes_[1].kernel, axes_[2].kernel};
    std::vector<int64_t> starts;
    for (int64_t tap = 0; tap < taps.count(); tap += adjoining_) {
      const auto [sample, z, y, x] = taps.place(tap);
      starts.push_back(input_.channels *
                       padded_.number({sample, z * axes_[0].dilation, y * axes_[1].dilation,
                                       x * axes_[2].dilation}));
    }
    return starts;
  }

  const ConvolutionProblem& problem_;
  std::array<Axis, 3> axes_;
  Volume input_;
  DType dtype_;
  /// The taps of one run.
  int64_t adjoining_;
  /// The input with the zeros around it.
  Grid padded_{};
};

}  // namespace

bool suits_product(const ConvolutionProblem& problem) {
  return problem.pass == ConvolutionPass::Forward && problem.geometry.groups == 1 &&
         WindowProduct(problem).pays();
}

void convolve_as_product(const ConvolutionProblem& problem) { WindowProduct(problem).run(); }

}  // namespace plait::cpu

#include "backends/cpu/kernels/normalization/batch_norm_loops.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/normalization/batch_norm_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"
#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// The most rows that are summed in the tensor's own precision before the sums move to double.
constexpr int64_t kBlockRows = 64;
/// Elements to prefetch ahead. It pays only in the loop that reads a single stream.
constexpr int64_t kAhead = 2048;

/// Calls `body(offset, rows, width)` for blocks of whole rows, and for the short last row.
template <class Body>
HWY_INLINE void for_each_block(const ChannelStretch& stretch, const Body& body) {
  for (int64_t offset = 0; offset < stretch.length;) {
    const int64_t width = std::min(stretch.period, stretch.length - offset);
    const int64_t rows = std::min(kBlockRows, (stretch.length - offset) / width);
    body(offset, rows, width);
    offset += rows * width;
  }
}

/// Adds `value` to `sum`, and `value * factor` to `product_sum`.
template <class D, typename T>
HWY_INLINE void accumulate(D d, hn::Vec<D> value, hn::Vec<D> factor, T* sum, T* product_sum) {
  hn::StoreU(hn::Add(value, hn::LoadU(d, sum)), d, sum);
  hn::StoreU(hn::MulAdd(value, factor, hn::LoadU(d, product_sum)), d, product_sum);
}

template <typename T, typename Stored = T>
void sum_deviations_as(const ChannelStretch& stretch, double* sums, void* work) {
  const int64_t period = stretch.period;
  const auto* pivots = static_cast<const T*>(stretch.coefficients);
  T* partial = static_cast<T*>(work);
  T* centers = partial + 2 * period;
  for_each_block(stretch, [&](int64_t offset, int64_t rows, int64_t width) HWY_ATTR {
    // Deviations from one of the block's own values stay small however large the mean is. It is a
    // median of three, because an outlier in that role would make every deviation large.
    const Stored* first = static_cast<const Stored*>(stretch.input) + offset;
    const int64_t step = rows >= 3 ? width : 0;
    for_each_vector<T>(width, [&](auto d, int64_t i) HWY_ATTR {
      const auto a = load_widened(d, first + i);
      const auto b = load_widened(d, first + step + i);
      const auto c = load_widened(d, first + 2 * step + i);
      hn::StoreU(hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), c)), d, centers + i);
    });
    std::fill_n(partial, 2 * period, T{0});
    for (const Stored* row = first; row < first + rows * width; row += width) {
      for_each_vector<T>(width, [&](auto d, int64_t i) HWY_ATTR {
        const auto deviation =
            hn::Sub(load_and_prefetch(d, row + i, kAhead), hn::LoadU(d, centers + i));
        accumulate(d, deviation, deviation, partial + i, partial + period + i);
      });
    }
    for (int64_t i = 0; i < width; ++i) {
      const double shift = static_cast<double>(centers[i]) - pivots[i];
      const double sum = partial[i] + static_cast<double>(rows) * shift;
      sums[i] += sum;
      sums[period + i] += partial[period + i] + shift * (partial[i] + sum);
    }
  });
}

template <typename T, typename Stored = T>
void sum_gradients_as(const ChannelStretch& stretch, double* sums, void* work) {
  const int64_t period = stretch.period;
  const auto* input = static_cast<const Stored*>(stretch.input);
  const auto* grad = static_cast<const Stored*>(stretch.grad);
  const auto* mean = static_cast<const T*>(stretch.coefficients);
  T* partial = static_cast<T*>(work);
  for_each_block(stretch, [&](int64_t offset, int64_t rows, int64_t width) HWY_ATTR {
    std::fill_n(partial, 2 * period, T{0});
    for (int64_t row = offset; row < offset + rows * width; row += width) {
      for_each_vector<T>(width, [&](auto d, int64_t i) HWY_ATTR {
        const auto centered = hn::Sub(load_widened(d, input + row + i), hn::LoadU(d, mean + i));
        accumulate(d, load_widened(d, grad + row + i), centered, partial + i, partial + period + i);
      });
    }
    for (int64_t i = 0; i < 2 * period; ++i) sums[i] += partial[i];
  });
}

template <typename T, typename Stored = T>
void normalize_as(const ChannelStretch& stretch) {
  const int64_t period = stretch.period;
  const auto* input = static_cast<const Stored*>(stretch.input);
  auto* output = static_cast<Stored*>(stretch.output);
  const auto* mean = static_cast<const T*>(stretch.coefficients);
  const T* scale = mean + period;
  const T* shift = scale + period;
  for (int64_t row = 0; row < stretch.length; row += period) {
    for_each_vector<T>(std::min(period, stretch.length - row), [&](auto d, int64_t i) HWY_ATTR {
      // Folding the mean into the shift would lose the digits of a small deviation.
      const auto centered = hn::Sub(load_widened(d, input + row + i), hn::LoadU(d, mean + i));
      store_narrowed(hn::MulAdd(centered, hn::LoadU(d, scale + i), hn::LoadU(d, shift + i)), d,
                     output + row + i);
    });
  }
}

template <typename T, typename Stored = T>
void project_gradient_as(const ChannelStretch& stretch) {
  const int64_t period = stretch.period;
  const auto* input = static_cast<const Stored*>(stretch.input);
  const auto* grad = static_cast<const Stored*>(stretch.grad);
  auto* output = static_cast<Stored*>(stretch.output);
  const auto* mean = static_cast<const T*>(stretch.coefficients);
  const T* scale = mean + period;
  const T* offset = scale + period;
  const T* slope = offset + period;
  for (int64_t row = 0; row < stretch.length; row += period) {
    for_each_vector<T>(std::min(period, stretch.length - row), [&](auto d, int64_t i) HWY_ATTR {
      const auto centered = hn::Sub(load_widened(d, input + row + i), hn::LoadU(d, mean + i));
      const auto shifted = hn::Sub(load_widened(d, grad + row + i), hn::LoadU(d, offset + i));
      const auto projected = hn::NegMulAdd(centered, hn::LoadU(d, slope + i), shifted);
      store_narrowed(hn::Mul(projected, hn::LoadU(d, scale + i)), d, output + row + i);
    });
  }
}

template <typename Loop>
Loop choose(const ChannelStretch& stretch, Loop for_double, Loop for_float, Loop for_bfloat16) {
  if (stretch.dtype == DType::Float64) return for_double;
  return stretch.dtype == DType::Float32 ? for_float : for_bfloat16;
}

void sum_deviations(const ChannelStretch& stretch, double* sums, void* work) {
  choose(stretch, sum_deviations_as<double>, sum_deviations_as<float>,
         sum_deviations_as<float, BFloat16>)(stretch, sums, work);
}

void sum_gradients(const ChannelStretch& stretch, double* sums, void* work) {
  choose(stretch, sum_gradients_as<double>, sum_gradients_as<float>,
         sum_gradients_as<float, BFloat16>)(stretch, sums, work);
}

void normalize(const ChannelStretch& stretch) {
  choose(stretch, normalize_as<double>, normalize_as<float>,
         normalize_as<float, BFloat16>)(stretch);
}

void project_gradient(const ChannelStretch& stretch) {
  choose(stretch, project_gradient_as<double>, project_gradient_as<float>,
         project_gradient_as<float, BFloat16>)(stretch);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sum_deviations);
HWY_EXPORT(sum_gradients);
HWY_EXPORT(normalize);
HWY_EXPORT(project_gradient);

void sum_deviations(const ChannelStretch& stretch, double* sums, void* work) {
  HWY_DYNAMIC_DISPATCH(sum_deviations)(stretch, sums, work);
}

void sum_gradients(const ChannelStretch& stretch, double* sums, void* work) {
  HWY_DYNAMIC_DISPATCH(sum_gradients)(stretch, sums, work);
}

void normalize(const ChannelStretch& stretch) { HWY_DYNAMIC_DISPATCH(normalize)(stretch); }

void project_gradient(const ChannelStretch& stretch) {
  HWY_DYNAMIC_DISPATCH(project_gradient)(stretch);
}

}  // namespace plait::cpu
#endif

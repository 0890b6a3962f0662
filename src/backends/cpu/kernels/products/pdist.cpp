#include "ops/attributes/pdist.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/pdist.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/vector_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <class D, typename T>
HWY_INLINE hn::Vec<D> gaps(D d, const T* a, const T* b) {
  return hn::Abs(hn::Sub(hn::LoadU(d, a), hn::LoadU(d, b)));
}

template <typename T>
HWY_INLINE T largest_gap(const T* a, const T* b, int64_t width) {
  constexpr hn::ScalableTag<T> kFull;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFull));
  // A maximum may drop a NaN, but the sum keeps it.
  auto mosts = hn::Zero(kFull);
  auto sums = mosts;
  int64_t k = 0;
  for (; k + kLanes <= width; k += kLanes) {
    const auto gap = gaps(kFull, a + k, b + k);
    mosts = hn::Max(mosts, gap);
    sums = hn::Add(sums, gap);
  }
  T most = hn::GetLane(hn::MaxOfLanes(kFull, mosts));
  T sum = hn::GetLane(hn::SumOfLanes(kFull, sums));
  for (; k < width; ++k) {
    const T gap = std::abs(a[k] - b[k]);
    most = std::max(most, gap);
    sum += gap;
  }
  return std::isnan(sum) ? sum : most;
}

/// The distances from the row `a` to `count` rows that start at `b`.
template <typename T>
void write_distances(double p, const T* a, const T* b, int64_t width, int64_t count, T* result) {
  for (int64_t j = 0; j < count; ++j, b += width) {
    const auto sum = [&](auto term) HWY_ATTR {
      return static_cast<T>(vector_sum<T>(
          width, [&](auto d, int64_t k) HWY_ATTR { return term(d, gaps(d, a + k, b + k)); }));
    };
    if (p == 2) {
      result[j] = std::sqrt(sum([](auto, auto gap) HWY_ATTR { return hn::Mul(gap, gap); }));
    } else if (p == 1) {
      result[j] = sum([](auto, auto gap) HWY_ATTR { return gap; });
    } else if (p == 0) {
      result[j] = sum([](auto d, auto gap) HWY_ATTR {
        return hn::IfThenElse(hn::Gt(gap, hn::Zero(d)), hn::Set(d, T{1}), gap);  // keeps NaN
      });
    } else {
      result[j] = largest_gap(a, b, width);
    }
  }
}
PLAIT_INSTANTIATE_FLOATS(write_distances)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

PLAIT_EXPORT_FLOATS(write_distances)

namespace {

/// For other orders the powers take all the time, and the decomposition computes those as fast.
bool needs_no_powers(const PdistAttributes& attributes, ViewSpan /*inputs*/, ViewSpan /*outputs*/) {
  return attributes.p == 0 || attributes.p == 1 || attributes.p == 2 || std::isinf(attributes.p);
}

/// Writes the results in [begin, end), which may start and stop anywhere in any (n, width) matrix.
template <typename T>
void write_pairs(double p, const T* points, int64_t n, int64_t width, T* result, int64_t begin,
                 int64_t end) {
  const auto write = dispatched_write_distances<T>();
  const int64_t pairs = n * (n - 1) / 2;
  // `first` is the place of the row's first pair.
  for (int64_t row = begin / pairs * n, first = begin / pairs * pairs; first < end; ++row) {
    const int64_t partners = n - 1 - row % n;
    const int64_t from = std::max(first, begin);
    const int64_t to = std::min(first + partners, end);
    if (from < to) {
      const T* a = points + row * width;
      write(p, a, a + (from - first + 1) * width, width, to - from, result + from);
    }
    first += partners;
  }
}

void pdist(const PdistAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = outputs[0].dtype;
  const Dims& shape = inputs[0].shape;
  const int64_t n = shape[shape.rank() - 2];
  const int64_t width = shape.back();
  const StagedInput points(inputs[0], dtype);
  const StagedOutput result(outputs[0], dtype);
  dispatch_float(dtype, [&]<typename T>() {
    parallel_for(outputs[0].numel(), grain_for(width), [&](int64_t begin, int64_t end) {
      write_pairs(attributes.p, points.data<T>(), n, width, result.data<T>(), begin, end);
    });
  });
  result.commit();
}

const KernelRegistration<PdistAttributes, when<needs_no_powers, pdist>> kPdist;

}  // namespace
}  // namespace plait::cpu
#endif

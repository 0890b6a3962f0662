#include "backends/cpu/kernels/normalization/softmax_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/normalization/softmax_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// `Row` and `Columns` walk the values of a softmax. They call `at(offset)` for a vector of terms,
// and their reductions give each lane the result of the softmax that it belongs to.

/// One softmax over adjacent values. Its last vector overlaps the one before.
template <class D>
struct Row {
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  /// The offset of the last vector.
  int64_t last;

  template <class At>
  HWY_INLINE V max(const At& at) const {
    V peak = at(last);
    for (int64_t i = 0; i < last; i += kLanes) peak = hn::Max(peak, at(i));
    return hn::MaxOfLanes(d, peak);
  }

  template <class At>
  HWY_INLINE V sum(const At& at) const {
    V total = hn::Zero(d);
    int64_t i = 0;
    for (; i < last; i += kLanes) total = hn::Add(total, at(i));
    return hn::SumOfLanes(d, hn::Add(total, hn::IfThenZeroElse(hn::FirstN(d, i - last), at(last))));
  }

  /// `at` may read `result`.
  template <class At>
  HWY_INLINE void store(hn::TFromD<D>* result, const At& at) const {
    const V end = at(last);
    for (int64_t i = 0; i < last; i += kLanes) hn::StoreU(at(i), d, result + i);
    hn::StoreU(end, d, result + last);
  }
};

/// One softmax in each lane.
template <class D>
struct Columns {
  using V = hn::Vec<D>;
  static constexpr D d{};
  int64_t stride;
  int64_t end;

  template <class At>
  HWY_INLINE V max(const At& at) const {
    V peak = at(0);
    for (int64_t i = stride; i < end; i += stride) peak = hn::Max(peak, at(i));
    return peak;
  }

  template <class At>
  HWY_INLINE V sum(const At& at) const {
    V total = hn::Zero(d);
    for (int64_t i = 0; i < end; i += stride) total = hn::Add(total, at(i));
    return total;
  }

  template <class At>
  HWY_INLINE void store(hn::TFromD<D>* result, const At& at) const {
    for (int64_t i = 0; i < end; i += stride) hn::StoreU(at(i), d, result + i);
  }
};

template <class Walk, typename T>
void forward(Walk walk, bool logarithm, const T* input, T* result) {
  const hn::ScalableTag<T> d;
  // Max may drop a NaN, but the sum does not.
  const auto peak = walk.max([&](int64_t i) HWY_ATTR { return hn::LoadU(d, input + i); });
  const auto shifted = [&](int64_t i) HWY_ATTR { return hn::Sub(hn::LoadU(d, input + i), peak); };
  const auto total = walk.sum([&](int64_t i) HWY_ATTR {
    const auto power = vector_exp(d, shifted(i));
    if (!logarithm) hn::StoreU(power, d, result + i);
    return power;
  });
  if (logarithm) {
    const auto log_total = vector_log(d, total);
    walk.store(result, [&](int64_t i) HWY_ATTR { return hn::Sub(shifted(i), log_total); });
  } else {
    const auto scale = hn::Div(hn::Set(d, T{1}), total);
    walk.store(result,
               [&](int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, result + i), scale); });
  }
}

template <class Walk, typename T>
void backward(Walk walk, bool logarithm, const T* output, const T* grad, T* result) {
  const hn::ScalableTag<T> d;
  const auto y = [&](int64_t i) HWY_ATTR { return hn::LoadU(d, output + i); };
  const auto g = [&](int64_t i) HWY_ATTR { return hn::LoadU(d, grad + i); };
  if (logarithm) {
    const auto total = walk.sum(g);
    walk.store(result,
               [&](int64_t i) HWY_ATTR { return hn::NegMulAdd(vector_exp(d, y(i)), total, g(i)); });
  } else {
    const auto total = walk.sum([&](int64_t i) HWY_ATTR { return hn::Mul(g(i), y(i)); });
    walk.store(result, [&](int64_t i) HWY_ATTR { return hn::Mul(y(i), hn::Sub(g(i), total)); });
  }
}

template <typename T, class Walk>
void walk_all(const SoftmaxMatrix& matrix, Walk walk, int64_t step, int64_t end) {
  const auto* values = static_cast<const T*>(matrix.values);
  const auto* grad = static_cast<const T*>(matrix.grad);
  T* result = static_cast<T*>(matrix.result);
  for (int64_t i = 0; i < end; i += step) {
    if (grad == nullptr) {
      forward(walk, matrix.logarithm, values + i, result + i);
    } else {
      backward(walk, matrix.logarithm, values + i, grad + i, result + i);
    }
  }
}

template <typename T>
void run_as(const SoftmaxMatrix& matrix) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t kLanes = Row<D>::kLanes;
  static_assert(kSoftmaxLanes % kLanes == 0);
  if (matrix.along_rows) {
    walk_all<T>(matrix, Row<D>{matrix.columns - kLanes}, matrix.columns,
                matrix.rows * matrix.columns);
  } else {
    walk_all<T>(matrix, Columns<D>{matrix.stride, matrix.rows * matrix.stride}, kLanes,
                matrix.columns);
  }
}

void run_softmax(const SoftmaxMatrix& matrix) {
  (matrix.dtype == DType::Float32 ? run_as<float> : run_as<double>)(matrix);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(run_softmax);

void run_softmax(const SoftmaxMatrix& matrix) { HWY_DYNAMIC_DISPATCH(run_softmax)(matrix); }

}  // namespace plait::cpu
#endif

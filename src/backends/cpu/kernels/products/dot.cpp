#include "backends/cpu/kernels/products/dot.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/runtime/threads.h"
#include "core/layout.h"
#include "plait/small_vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"
#include "backends/cpu/simd/vector_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
double sum_products_of(const Gemm& problem, int64_t begin, int64_t count) {
  const T* a = static_cast<const T*>(problem.a.data) + begin;
  const T* b = static_cast<const T*>(problem.b.data) + begin;
  return vector_sum<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    return hn::Mul(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
  });
}

double sum_products(const Gemm& problem, int64_t begin, int64_t count) {
  return problem.dtype == DType::Float32 ? sum_products_of<float>(problem, begin, count)
                                         : sum_products_of<double>(problem, begin, count);
}

/// Columns [first, first + kColumns) of every row of the result.
template <int64_t kColumns>
HWY_INLINE void write_columns(const Gemm& problem, int64_t first) {
  const hn::ScalableTag<float> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  const int64_t whole = problem.k / kLanes * kLanes;
  const int64_t stride = problem.b.stride;
  const float* b = static_cast<const float*>(problem.b.data) + first * stride;
  for (int64_t row = 0; row < problem.m; ++row) {
    const float* a = static_cast<const float*>(problem.a.data) + row * problem.a.row_stride();
    hn::Vec<decltype(d)> sums[kColumns];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t p = 0; p < whole; p += kLanes) {
      for (int64_t j = 0; j < kColumns; ++j) {
        const auto line = load_and_prefetch(d, b + j * stride + p, kColumns * stride);
        sums[j] = hn::MulAdd(hn::LoadU(d, a + p), line, sums[j]);
      }
    }
    float* c = static_cast<float*>(problem.c) + row * problem.c_stride + first;
    const float* start = problem.accumulate ? c
                         : problem.bias == nullptr
                             ? nullptr
                             : static_cast<const float*>(problem.bias) + first;
    for (int64_t j = 0; j < kColumns; ++j) {
      float sum = hn::GetLane(hn::SumOfLanes(d, sums[j]));
      for (int64_t p = whole; p < problem.k; ++p) sum += a[p] * b[j * stride + p];
      c[j] = start == nullptr ? sum : sum + start[j];
    }
  }
}

void write_dot_products(const Gemm& problem, int64_t begin, int64_t end) {
  for (; begin + kColumnsAtOnce <= end; begin += kColumnsAtOnce)
    write_columns<kColumnsAtOnce>(problem, begin);
  for (; begin < end; ++begin) write_columns<1>(problem, begin);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sum_products);
HWY_EXPORT(write_dot_products);

bool is_few_dot_products(const Gemm& problem) {
  // Longer sums in one vector of floats would lose digits.
  constexpr int64_t kLongest = 1 << 14;
  return problem.dtype == DType::Float32 && problem.m <= 4 && problem.k >= 64 * problem.m &&
         problem.k <= kLongest && problem.a.column_stride() == 1 && problem.b.transposed &&
         !problem.b.is_packed;
}

void few_dot_products(const Gemm& problem) {
  parallel_for(ceil_div(problem.n, kColumnsAtOnce), grain_for(2 * kColumnsAtOnce * problem.k),
               [&](int64_t begin, int64_t end) {
                 HWY_DYNAMIC_DISPATCH(write_dot_products)
                 (problem, begin * kColumnsAtOnce, std::min(problem.n, end * kColumnsAtOnce));
               });
}

bool is_dot_product(const Gemm& problem) {
  return problem.m == 1 && problem.n == 1 && problem.bias == nullptr && !problem.accumulate &&
         (problem.dtype == DType::Float32 || problem.dtype == DType::Float64) &&
         problem.a.column_stride() == 1 && problem.b.row_stride() == 1 && !problem.b.is_packed;
}

void dot_product(const Gemm& problem) {
  constexpr int64_t kPart = 1 << 16;
  SmallVector<double, 16> sums;
  sums.resize((problem.k + kPart - 1) / kPart);
  parallel_for(std::ssize(sums), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t count = std::min(kPart, problem.k - i * kPart);
      sums[i] = HWY_DYNAMIC_DISPATCH(sum_products)(problem, i * kPart, count);
    }
  });
  const double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  if (problem.dtype == DType::Float32) {
    *static_cast<float*>(problem.c) = static_cast<float>(total);
  } else {
    *static_cast<double*>(problem.c) = total;
  }
}

}  // namespace plait::cpu
#endif

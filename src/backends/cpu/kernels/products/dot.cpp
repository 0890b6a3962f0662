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

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sum_products);

bool is_dot_product(const Gemm& problem) {
  return problem.m == 1 && problem.n == 1 && problem.bias == nullptr && !problem.accumulate &&
         (problem.dtype == DType::Float32 || problem.dtype == DType::Float64) &&
         problem.a.column_stride() == 1 && problem.b.row_stride() == 1 && !problem.b.is_packed &&
         !problem.b.is_bfloat16;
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

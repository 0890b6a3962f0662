#include "backends/cpu/kernels/linalg/elimination.h"

namespace plait::cpu {
namespace {

/// The triangles may be broadcast over the batch, and are read where they lie if they can be.
void solve_triangular(const SolveTriangularAttributes& attributes, ViewSpan inputs,
                      ViewSpan outputs) {
  const bool is_complex = attributes.is_complex;
  const auto x = Matrices::to_write(outputs[0], is_complex, inputs[1]);
  TensorView distinct = inputs[0];
  const int64_t batch_rank = distinct.rank() - (is_complex ? 3 : 2);
  for (int64_t d = 0; d < batch_rank; ++d) {
    if (distinct.strides[d] == 0) distinct.shape[d] = 1;
  }
  const Triangle triangle{attributes.upper, attributes.unitriangular, distinct.is_contiguous()};
  const auto a = Matrices::to_read(
      triangle.is_row_major ? transposed(distinct, is_complex) : distinct, is_complex);
  const auto triangle_of = [&](int64_t index) {
    if (a.count == x.count) return index;
    int64_t place = 0;
    for (int64_t d = batch_rank - 1, step = 1; d >= 0; step *= distinct.shape[d--]) {
      place += index % distinct.shape[d] * step;
      index /= inputs[0].shape[d];
    }
    return place;
  };
  dispatch_elements(outputs[0].dtype, is_complex, [&]<typename T>() {
    for_matrices(x.count, work_of(x.rows, x.rows, x.columns), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        solve_triangle(a.at<T>(triangle_of(i)), triangle, x.rows, x.at<T>(i), x.columns);
      }
    });
  });
  x.commit();
}

void lu_factor(const LuFactorAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedOutput pivots(outputs[1], DType::Int32);
  const StagedOutput info(outputs[2], DType::Int32);
  const int64_t k = std::min(a.rows, a.columns);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    for_matrices(a.count, work_of(a.rows, a.columns, k), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        info.data<int32_t>()[i] =
            factor_lu(a.at<T>(i), a.rows, a.columns, pivots.data<int32_t>() + i * k);
      }
    });
  });
  a.commit();
  pivots.commit();
  info.commit();
}

void swap_rows(const SwapRowsAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const StagedInput staged(inputs[1], DType::Int32);
  const auto* pivots = staged.data<int32_t>();
  const int64_t rows = inputs[0].shape[inputs[1].rank() - 1];
  for (const int32_t pivot : std::span(pivots, inputs[1].numel())) {
    PLAIT_CHECK(pivot >= 1 && pivot <= rows,
                "linalg: expected pivots in [1, {}], as lu_factor gives them, but got {}", rows,
                pivot);
  }
  const auto b = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const int64_t count = inputs[1].shape.back();
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    for_matrices(b.count, work_of(count, b.columns, 4), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        exchange_rows(b.at<T>(i), rows, b.columns, pivots + i * count, count, attributes.backwards);
      }
    });
  });
  b.commit();
}

const KernelRegistration<SolveTriangularAttributes, solve_triangular> kSolveTriangular;
const KernelRegistration<LuFactorAttributes, lu_factor> kLuFactor;
const KernelRegistration<SwapRowsAttributes, swap_rows> kSwapRows;

}  // namespace
}  // namespace plait::cpu

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/products/few_rows.h"
#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "ops/attributes/matmul.h"

namespace plait::cpu {
namespace {

TensorView transposed(TensorView matrices) {
  std::swap(*(matrices.shape.end() - 2), matrices.shape.back());
  std::swap(*(matrices.strides.end() - 2), matrices.strides.back());
  return matrices;
}

/// The first of the matrices as `gemm` takes it, if its strides allow that.
std::optional<GemmFactor> as_gemm_factor(const TensorView& matrices, bool allow_gaps) {
  const size_t last = matrices.shape.size() - 1;
  for (const bool by_columns : {false, true}) {
    const size_t inner = by_columns ? last - 1 : last;
    const size_t outer = by_columns ? last : last - 1;
    const int64_t length = matrices.shape[inner];
    const int64_t stride = matrices.shape[outer] == 1 ? length : matrices.strides[outer];
    const bool lines_fit = allow_gaps ? stride >= length : stride == length;
    if (lines_fit && (length == 1 || matrices.strides[inner] == 1)) {
      return GemmFactor{matrices.bytes(), stride, by_columns};
    }
  }
  return std::nullopt;
}

/// Leaves one matrix in each batch dimension that `expand` has stretched.
TensorView without_repeats(TensorView matrices) {
  for (size_t d = 0; d + 2 < matrices.shape.size(); ++d) {
    if (matrices.strides[d] == 0) matrices.shape[d] = 1;
  }
  return matrices;
}

int64_t matrix_count(const Layout& matrices) {
  return Dims(matrices.shape.begin(), matrices.shape.end() - 2).product();
}

/// Whether a product of `m` rows with `b` is in float32, and reads `b` as the bfloat16 that it is.
bool widens(int64_t m, const TensorView& b) {
  const std::optional<GemmFactor> factor =
      b.dtype == DType::BFloat16 ? as_gemm_factor(b, true) : std::nullopt;
  return factor && are_few_rows(m, b.shape.back(), *(b.shape.end() - 2), factor->transposed);
}

/// A batch of matrices for `gemm`, copied only if their dtype or strides rule out their own memory.
class StagedFactor {
 public:
  /// `dtype` is the product's.
  StagedFactor(TensorView matrices, DType dtype, bool is_widened) : view_(std::move(matrices)) {
    std::optional<GemmFactor> first;
    if (view_.dtype == dtype || is_widened) first = as_gemm_factor(view_, dtype != DType::BFloat16);
    if (!first) {
      // The copy keeps the order of the source, so that it reads and writes along memory.
      const bool by_columns = *(view_.strides.end() - 2) < view_.strides.back();
      copy_.emplace(by_columns ? transposed(view_) : view_, dtype);
      view_ = by_columns ? transposed(copy_->view()) : copy_->view();
      first = as_gemm_factor(view_, false);
    }
    first_ = first.value();
    first_.is_bfloat16 = is_widened;
  }

  /// The factor of matrix `index` in a result of shape `result`, to which the batch broadcasts.
  GemmFactor at(int64_t index, const Dims& result) const {
    const size_t missing = result.size() - view_.shape.size();
    int64_t offset = 0;
    for (size_t d = view_.shape.size() - 2; d-- > 0;) {
      if (view_.shape[d] > 1) offset += index % view_.shape[d] * view_.strides[d];
      index /= result[d + missing];
    }
    GemmFactor factor = first_;
    factor.data = view_.bytes() + offset * itemsize(view_.dtype);
    return factor;
  }

 private:
  std::optional<StagedInput> copy_;
  TensorView view_;
  GemmFactor first_;
};

/// `c` is contiguous, and has the dtype to compute in.
void multiply_batches(const TensorView& a, const TensorView& b, const void* bias,
                      const TensorView& c, Epilogue* epilogue) {
  const int64_t m = *(c.shape.end() - 2);
  const int64_t n = c.shape.back();
  const StagedFactor left(a, c.dtype, false);
  const StagedFactor right(b, c.dtype, c.dtype == DType::Float32 && widens(m, b));
  const auto problem = [&](int64_t index) {
    return Gemm{.dtype = c.dtype,
                .m = m,
                .n = n,
                .k = a.shape.back(),
                .a = left.at(index, c.shape),
                .b = right.at(index, c.shape),
                .c = c.bytes() + index * m * n * itemsize(c.dtype),
                .c_stride = n,
                .bias = bias};
  };

  const int64_t count = matrix_count(c);
  if (count == 1) {
    Gemm only = problem(0);
    only.epilogue = epilogue;
    only.may_keep_b = true;
    gemm(only);
    return;
  }
  // Whole products are dealt out while they go round evenly. Threads share each of the rest.
  const int64_t dealt = count - count % available_threads();
  constexpr double kCallCost = 1 << 14;
  parallel_for(dealt, grain_for_multiplications(problem(0).multiplications() + kCallCost),
               [&](int64_t begin, int64_t end) {
                 for (int64_t index = begin; index < end; ++index) gemm(problem(index));
               });
  for (int64_t index = dealt; index < count; ++index) gemm(problem(index));
}

void matmul(const MatmulAttributes& attributes, ViewSpan inputs, ViewSpan outputs,
            Epilogue* epilogue) {
  const TensorView a = without_repeats(attributes.transpose_a ? transposed(inputs[0]) : inputs[0]);
  const TensorView b = without_repeats(attributes.transpose_b ? transposed(inputs[1]) : inputs[1]);
  const int64_t k = a.shape.back();
  if (k == 0) {
    inputs[2].defined ? copy(outputs[0], inputs[2]) : fill(outputs[0], 0);
    return;
  }

  const int64_t count = matrix_count(outputs[0]);
  // One tall product reads `b` once.
  const bool folds = count > 1 && matrix_count(b) == 1 && matrix_count(a) == count;
  const int64_t rows = *(a.shape.end() - 2) * (folds ? count : 1);
  const DType dtype = widens(rows, b) ? DType::Float32 : gemm_dtype(a.dtype);
  const StagedInput bias(inputs[2], dtype);
  const StagedOutput result(outputs[0], dtype);
  const TensorView& c = result.view();
  if (folds) {
    const int64_t n = c.shape.back();
    const std::optional<Layout> folded = a.viewed_as({rows, k});
    std::optional<StagedInput> dense;
    if (!folded) dense.emplace(a, dtype);
    multiply_batches(
        folded ? a.with(*folded) : dense->view().with(dense->view().viewed_as({rows, k}).value()),
        b.with({{k, n}, Dims(b.strides.end() - 2, b.strides.end()), b.offset}), bias.data<void>(),
        c.with({{rows, n}, {n, 1}, c.offset}), epilogue);
  } else {
    multiply_batches(a, b, bias.data<void>(), c, epilogue);
  }
  result.commit();
}

const KernelRegistration<MatmulAttributes, matmul> kMatmul;

}  // namespace
}  // namespace plait::cpu

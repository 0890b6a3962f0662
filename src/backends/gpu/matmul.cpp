#include <algorithm>
#include <limits>

#include "backends/gpu/kernels.h"
#include "backends/gpu/work_log.h"
#include "core/plain_loop.h"
#include "ops/attributes/matmul.h"

namespace plait::gpu {
namespace {

/// Up to this many multiplications, a library's call costs more than it saves.
constexpr int64_t kLargestPlainProduct = 1 << 15;

constexpr Source kPlainProduct{Shape::Teams, R"(
    const Index column = i % n, row = i / n % m, batch = i / n / m;
    const Index a_start = batch * a_stride0 + row * a_stride1;
    const Index b_start = batch * b_stride0 + column * b_stride2;
    Total total = 0;
    ALONG(j, k) {
      total = ADD(total, MULTIPLY(LOAD(a, a_start + j * a_stride2), LOAD(b, b_start + j * b_stride1)));
    }
    total = COMBINE(SUM, total);
    const Index at = batch * c_stride0 + row * c_stride1 + column * c_stride2;
    if (leads) STORE(c, at, (T)ADD(MULTIPLY(total, scale), accumulates ? LOAD(c, at) : (T)0));)"};

/// How BLAS would take a batch of matrices, if it can.
std::optional<Gemm::Matrix> for_blas(const TensorView& matrices) {
  for (const bool is_transposed : {false, true}) {
    const size_t slow = is_transposed ? 2 : 1;
    const size_t fast = 3 - slow;
    const int64_t width = matrices.shape[fast];
    const int64_t leading = matrices.shape[slow] == 1 ? width : matrices.strides[slow];
    if ((width == 1 || matrices.strides[fast] == 1) && leading >= width &&
        leading <= std::numeric_limits<int>::max()) {
      return {{address_of(matrices), is_transposed, leading, matrices.strides[0]}};
    }
  }
  return std::nullopt;
}

/// With one batch dimension, and copied if strides cannot express that.
TensorView flat_batch(Context& context, const TensorView& matrices, Dims batch) {
  const Dims flat = {batch.product(), *(matrices.shape.end() - 2), matrices.shape.back()};
  batch.append(flat.begin() + 1, flat.end());
  const TensorView spread = matrices.with(matrices.broadcast_to(batch));
  const std::optional<Layout> viewed = spread.viewed_as(flat);
  return viewed ? spread.with(*viewed) : reshaped(context.dense(spread), flat);
}

TensorView as_operand(Context& context, const TensorView& matrices, DType dtype) {
  if (matrices.dtype == dtype && for_blas(matrices)) return matrices;
  const bool repeats = matrices.strides[0] == 0;
  const TensorView staged = context.dense(repeats ? narrowed(matrices, 0, 0, 1) : matrices, dtype);
  return staged.with(staged.broadcast_to(matrices.shape));
}

bool multiply_in_library(Context& outer, const TensorView& c, const TensorView& a,
                         const TensorView& b, double scale, bool accumulates,
                         const TensorView& bias) {
  Context context = outer.nested();
  const DType dtype = context.queue().multiplies_halves() ? a.dtype : compute_dtype(a.dtype);
  const DType result_dtype = c.dtype == dtype ? dtype : compute_dtype(dtype);
  const TensorView left = as_operand(context, a, dtype);
  const TensorView right = as_operand(context, b, dtype);
  std::optional<Gemm::Matrix> result = for_blas(c);
  if (c.dtype != result_dtype || !result || result->transposed) {
    const TensorView staged = context.dense_output(c, result_dtype);
    if (accumulates) context.copy(staged, c);
    result = for_blas(staged);
  }
  const int64_t read =
      std::min(left.numel(), left.extent()) + std::min(right.numel(), right.extent());
  log_work("launch",
           read * itemsize(dtype) + c.numel() * itemsize(result_dtype) * (accumulates ? 2 : 1),
           "product");
  const bool is_done = context.queue().multiply(
      {dtype, result_dtype, c.shape[0], c.shape[1], c.shape[2], a.shape[2], for_blas(left).value(),
       for_blas(right).value(), result.value(), scale, accumulates,
       context.settings().tf32_products, address_of(context.aligned(bias, result_dtype))},
      context.services());
  if (is_done) context.finish();
  return is_done;
}

void matmul(Context& context, const MatmulAttributes& attributes, ViewSpan inputs,
            ViewSpan outputs) {
  multiply(context, outputs[0], attributes.transpose_a ? transposed(inputs[0]) : inputs[0],
           attributes.transpose_b ? transposed(inputs[1]) : inputs[1], 1, false, inputs[2]);
}

const KernelRegistration<MatmulAttributes, matmul> kMatmul;

}  // namespace

void multiply(Context& outer, const TensorView& result, const TensorView& a, const TensorView& b,
              double scale, bool accumulates, const TensorView& bias) {
  if (result.numel() == 0) return;
  Context context = outer.nested();
  const int64_t k = a.shape.back();
  if (k == 0) {
    if (!accumulates) bias.defined ? context.copy(result, bias) : context.fill(result, 0);
    return;
  }
  const Dims batch(result.shape.begin(), result.shape.end() - 2);
  TensorView c = result;
  if (!c.viewed_as({batch.product(), *(c.shape.end() - 2), c.shape.back()})) {
    c = context.dense_output(result);
    if (accumulates) context.copy(c, result);
  }
  c = flat_batch(context, c, batch);
  TensorView left = flat_batch(context, a, batch);
  TensorView right = flat_batch(context, b, batch);
  // One matrix for the whole batch makes one tall product.
  if (right.strides[0] == 0) {
    const int64_t rows = c.shape[0] * c.shape[1];
    const std::optional<Layout> tall = left.viewed_as({1, rows, k});
    const std::optional<Layout> tall_result = c.viewed_as({1, rows, c.shape[2]});
    if (tall && tall_result) {
      left = left.with(*tall);
      c = c.with(*tall_result);
      right = narrowed(right, 0, 0, 1);
    }
  }

  const bool suits_library =
      is_floating_point(a.dtype) && c.numel() > kLargestPlainProduct / k &&
      std::max({c.shape[0], c.shape[1], c.shape[2], k}) <= std::numeric_limits<int>::max();
  if (bias.defined && suits_library && context.queue().adds_bias() && c.shape[0] == 1 &&
      multiply_in_library(context, c, left, right, scale, false, bias)) {
    return context.finish();
  }
  if (bias.defined) context.copy(c, bias);
  accumulates = accumulates || bias.defined;
  if (!suits_library || !multiply_in_library(context, c, left, right, scale, accumulates, {})) {
    Launch(context, compute_dtype(a.dtype))
        .strided("a", left)
        .strided("b", right)
        .strided("c", c)
        .index("m", c.shape[1])
        .index("n", c.shape[2])
        .index("k", k)
        .number("scale", scale)
        .index("accumulates", accumulates ? 1 : 0)
        .teams(kPlainProduct, c.numel(), k, false);
  }
  context.finish();
}

}  // namespace plait::gpu

#include "backends/cpu/kernels/linalg/matrices.h"

#include <utility>

namespace plait::cpu {
namespace {

int64_t row_dim(const TensorView& view, bool is_complex) {
  return view.rank() - (is_complex ? 3 : 2);
}

}  // namespace

TensorView transposed(const TensorView& matrices, bool is_complex) {
  const int64_t dim = row_dim(matrices, is_complex);
  TensorView view = matrices;
  std::swap(view.shape[dim], view.shape[dim + 1]);
  std::swap(view.strides[dim], view.strides[dim + 1]);
  return view;
}

Matrices::Matrices(const TensorView& view, bool is_complex) {
  const int64_t dim = row_dim(view, is_complex);
  count = Dims(view.shape.begin(), view.shape.begin() + dim).product();
  rows = view.shape[dim];
  columns = view.shape[dim + 1];
}

Matrices Matrices::to_read(const TensorView& input, bool is_complex) {
  Matrices matrices(input, is_complex);
  matrices.first_ =
      matrices.input_.emplace(transposed(input, is_complex), input.dtype).view().bytes();
  return matrices;
}

Matrices Matrices::to_destroy(const TensorView& input, bool is_complex) {
  Matrices matrices(input, is_complex);
  if (input.numel() == 0) return matrices;
  const TensorView source = transposed(input, is_complex);
  matrices.scratch_ = Scratch(input.numel() * itemsize(input.dtype));
  matrices.first_ = matrices.scratch_.data();
  copy({matrices.first_, input.dtype, Layout::contiguous(source.shape)}, source);
  return matrices;
}

Matrices Matrices::to_write(const TensorView& output, bool is_complex, const TensorView& initial) {
  Matrices matrices(output, is_complex);
  const TensorView& staged =
      matrices.output_.emplace(transposed(output, is_complex), output.dtype).view();
  matrices.first_ = staged.bytes();
  if (initial.defined && output.numel() > 0) copy(staged, transposed(initial, is_complex));
  return matrices;
}

void Matrices::commit() const { output_->commit(); }

void for_matrices(int64_t count, double work, FunctionRef<void(int64_t, int64_t)> body) {
  constexpr double kWorkForAllThreads = 1 << 27;
  constexpr double kCallCost = 64;
  if (work >= kWorkForAllThreads && 2 * count <= available_threads()) return body(0, count);
  const int64_t grain = grain_for(static_cast<int64_t>(std::min(work + kCallCost, 1e9)));
  parallel_for(count, std::max(grain, ceil_div(count, lapack::kMostCallers)), body);
}

}  // namespace plait::cpu

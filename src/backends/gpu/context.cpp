#include "backends/gpu/context.h"

#include <utility>

#include "backends/gpu/kernels.h"
#include "core/copy.h"
#include "core/plain_loop.h"

namespace plait::gpu {

const Program& program_of(const Expr& formula) { return *new Program(to_program({&formula, 1})); }

const Program& program_of(std::initializer_list<Expr> formulas) {
  return *new Program(to_program(std::span(formulas)));
}

bool lies_in_runs(const TensorView& view, int64_t dim, int64_t count) {
  if (count == 1) return true;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (d != dim && view.shape[d] > 1 && view.strides[d] % count != 0) return false;
  }
  return view.strides[dim] == 1 && view.shape[dim] % count == 0 &&
         address_of(view) % std::min<int64_t>(kWidestLoad, count * itemsize(view.dtype)) == 0;
}

Lines::Lines(const Dims& shape, int64_t dim)
    : length(shape[dim]), inner(Dims(shape.begin() + dim + 1, shape.end()).product()) {
  count = Dims(shape.begin(), shape.begin() + dim).product() * inner;
}

TensorView Context::scratch(const Dims& shape, DType dtype) {
  check_shape("kernel", shape);
  const Address address = services_.scratch(shape.product() * itemsize(dtype));
  ++pieces_;
  return {as_buffer(address), dtype, Layout::contiguous(shape)};
}

TensorView Context::constant(const void* values, int64_t count, DType dtype) {
  const Address address = count == 0 ? 0 : services_.constant(values, count * itemsize(dtype));
  return {as_buffer(address), dtype, Layout::contiguous(count)};
}

std::vector<int64_t> Context::read_integers(const TensorView& values) {
  std::vector<int64_t> read(values.numel());
  services_.read(read.data(), address_of(dense(values, DType::Int64)),
                 read.size() * sizeof(int64_t));
  return read;
}

TensorView Context::dense(const TensorView& view, std::optional<DType> dtype) {
  if (!view.defined) return view;
  if (view.is_contiguous() && dtype.value_or(view.dtype) == view.dtype) {
    return reshaped(view, view.shape);
  }
  return staged(view, dtype.value_or(view.dtype));
}

TensorView Context::staged(const TensorView& view, DType dtype) {
  TensorView values = scratch(view.shape, dtype);
  copy(values, view);
  return values;
}

TensorView Context::dense_output(const TensorView& view, std::optional<DType> dtype) {
  if (view.is_contiguous() && dtype.value_or(view.dtype) == view.dtype) {
    return reshaped(view, view.shape);
  }
  return staged_output(view, dtype.value_or(view.dtype));
}

TensorView Context::aligned(const TensorView& view, std::optional<DType> dtype) {
  return !view.defined || address_of(view) % kWidestLoad == 0
             ? dense(view, dtype)
             : staged(view, dtype.value_or(view.dtype));
}

TensorView Context::aligned_output(const TensorView& view, std::optional<DType> dtype) {
  return address_of(view) % kWidestLoad == 0 ? dense_output(view, dtype)
                                             : staged_output(view, dtype.value_or(view.dtype));
}

TensorView Context::staged_output(const TensorView& view, DType dtype) {
  return write_backs_.emplace_back(view, scratch(view.shape, dtype)).second;
}

void Context::finish() {
  for (; !write_backs_.empty(); write_backs_.pop_back()) {
    copy(write_backs_.back().first, write_backs_.back().second);
  }
}

void Context::reduce(const Program& program, Reducer reducer, DType compute, const Dims& shape,
                     Inputs inputs, const TensorView& output) {
  const SmallVector<ProgramInput, 8> bound(inputs.begin(), inputs.end());
  run({program, compute, shape, bound, {&output, 1}, reducer});
}

void Context::sum(const Program& program, DType compute, const Dims& shape, Inputs inputs,
                  std::initializer_list<TensorView> outputs) {
  const SmallVector<ProgramInput, 8> bound(inputs.begin(), inputs.end());
  run({program, compute, shape, bound, std::span(outputs), Reducer::Sum});
}

void Context::run(const ProgramCall& call) {
  with_plain_loop(call, [&](const plugin::Loop& loop) { queue_.run(loop, services_); });
}

void Context::map(const Program& program, DType compute, Inputs inputs, const TensorView& output) {
  reduce(program, Reducer::None, compute, output.shape, inputs, output);
}

void Context::copy(const TensorView& destination, const TensorView& source) {
  map(identity_program(), compute_dtype(source.dtype), {source}, destination);
}

void Context::fill(const TensorView& destination, Scalar value) {
  map(identity_program(), compute_dtype(destination.dtype), {value}, destination);
}

}  // namespace plait::gpu

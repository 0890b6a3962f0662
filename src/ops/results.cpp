#include "ops/results.h"

#include "core/host.h"
#include "core/writable.h"
#include "ops/shape/resize.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

void check_cast(std::string_view op, DType from, DType to) {
  PLAIT_CHECK(can_cast(from, to), "{}: result type {} can't be cast to the desired output type {}",
              op, from, to);
}

}  // namespace

void prepare_out(std::string_view op, const Tensor& out, const Dims& shape, DType dtype,
                 TensorSpan inputs) {
  check_cast(op, dtype, out.dtype());
  check_writable(op, out);
  bool wants_gradient = out.requires_grad();
  bool is_input = false;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    wants_gradient = wants_gradient || (input.requires_grad() && is_differentiable(dtype));
    is_input = is_input || input.is_same(out);
    PLAIT_CHECK(input.device() == out.device() || (input.dim() == 0 && input.device().is_cpu()),
                "{}: expected `out` on the device of the inputs, {}, but got {}", op,
                input.device(), out.device());
  }
  PLAIT_CHECK(!wants_gradient || !is_grad_enabled(),
              "{}: functions with out=... arguments don't support automatic differentiation, but "
              "one of the arguments requires grad",
              op);
  if (out.shape() == shape) return;
  PLAIT_CHECK(!is_input, "{}: `out` is also an input, and would need resizing from {} to {}", op,
              out.shape(), shape);
  if (out.numel() > 0) {
    host().warn(fmt::format("{}: `out` was resized from {} to {}", op, out.shape(), shape));
  }
  resize(op, out, shape, Values::Overwritten);
}

const Tensor& assign_out(std::string_view op, const Tensor& out, const Tensor& result,
                         TensorSpan inputs) {
  prepare_out(op, out, result.shape(), result.dtype(), inputs);
  return out.copy_(result);
}

const Tensor& assign_in_place(std::string_view op, const Tensor& self, const Tensor& result) {
  check_in_place(op, self, result.shape(), result.dtype());
  PLAIT_CHECK(self.device() == result.device(),
              "{}: expected all tensors to be on the same device, but got {} and {}", op,
              self.device(), result.device());
  return self.copy_(result);
}

void check_in_place(std::string_view op, const Tensor& self, const Dims& shape, DType dtype) {
  check_cast(op, dtype, self.dtype());
  check_writable(op, self);
  PLAIT_CHECK(self.shape() == shape,
              "{}: expected a result of the destination's shape {}, but got {}", op, self.shape(),
              shape);
}

}  // namespace plait

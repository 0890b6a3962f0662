// Ops that change a tensor's own layout.

#include "core/node.h"
#include "ops/shape/view_op.h"
#include "plait/grad_mode.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Gives `input` the layout and the history of the view that `make` takes of it.
template <typename Make>
const Tensor& become_view(std::string_view op, const Tensor& input, const Make& make) {
  const bool is_leaf = input.is_leaf();
  PLAIT_CHECK(!is_leaf || !input.requires_grad() || !is_grad_enabled(),
              "{}: a leaf Variable that requires grad is being used in an in-place operation; do "
              "this under no_grad()",
              op);
  PLAIT_CHECK(is_leaf || !is_inference_mode_enabled(),
              "{}: cannot change the shape of a tensor in a graph under inference_mode()", op);
  // Within a graph the step is recorded in every mode, or gradients would arrive in the wrong
  // shape.
  const GradMode mode(!is_leaf);
  const Tensor view = make();
  if (is_leaf) {
    input.impl().history.accumulator.reset();
  } else {
    set_origin(input, view.impl().history.edge);
  }
  input.impl().layout = view.impl().layout;
  return input;
}

}  // namespace

const Tensor& squeeze_(const Tensor& input, const std::optional<Dims>& dims) {
  return become_view("squeeze_", input,
                     [&] { return dims ? squeeze(input, *dims) : squeeze(input); });
}

const Tensor& unsqueeze_(const Tensor& input, int64_t dim) {
  return become_view("unsqueeze_", input, [&] { return unsqueeze(input, dim); });
}

const Tensor& transpose_(const Tensor& input, int64_t dim0, int64_t dim1) {
  return become_view("transpose_", input, [&] { return transpose(input, dim0, dim1); });
}

const Tensor& t_(const Tensor& input) {
  return become_view("t_", input, [&] { return t(input); });
}

}  // namespace plait

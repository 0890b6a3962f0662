#include "autograd/view_history.h"

#include <utility>

#include "autograd/history.h"
#include "core/pairs.h"
#include "ops/shape/strided.h"
#include "plait/ops/complex.h"

namespace plait {
namespace {

/// Where a tensor lies in its storage. Beside a real tensor, a complex one counts as its parts.
struct Place {
  Place(const Tensor& tensor, const Tensor& other)
      : is_in_parts(tensor.is_complex() && !other.is_complex()),
        layout(is_in_parts ? paired(tensor.impl().layout) : tensor.impl().layout) {}

  Tensor take(const Tensor& grad) const { return is_in_parts ? view_as_real(grad) : grad; }
  Tensor give(const Tensor& grad) const { return is_in_parts ? reshape_as_complex(grad) : grad; }

  bool is_in_parts;
  Layout layout;
};

class ViewOfBase final : public Node {
 public:
  ViewOfBase(Edge base_edge, const Tensor& base, const Tensor& view)
      : Node({std::move(base_edge)}, {&view, 1}), base_(base, view), view_(view, base) {}

  std::string name() const override { return "AsStridedBackward0"; }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    return {base_.give(strided_view_gradient(view_.take(grads[0]), view_.layout, base_.layout))};
  }

 private:
  Place base_;
  Place view_;
};

class WriteThroughView final : public Node {
 public:
  WriteThroughView(Edges edges, const Tensor& base, const Tensor& view)
      : Node(std::move(edges), {&base, 1}), base_(base, view), view_(view, base) {}

  std::string name() const override { return "CopySlices"; }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> needs) override {
    const Tensor grad = base_.take(grads[0]);
    const StridedBuffer buffer(base_.layout, view_.layout, grad.options());
    buffer.view(base_.layout).copy_(grad);
    if (!needs[0]) return {Tensor(), view_.give(buffer.view(view_.layout))};
    const Tensor written = needs[1] ? view_.give(buffer.view(view_.layout).clone()) : Tensor();
    buffer.view(view_.layout).zero_();
    return {base_.give(buffer.view(base_.layout)), written};
  }

 private:
  Place base_;
  Place view_;
};

}  // namespace

Edge edge_of_view(const Tensor& base, const Tensor& view) {
  Edge base_edge = origin_of(base);
  if (!base_edge) return {};
  return {std::make_shared<ViewOfBase>(std::move(base_edge), base, view)};
}

Edge edge_after_write(const Tensor& base, const Tensor& view, Edge written) {
  return {std::make_shared<WriteThroughView>(Edges{gradient_edge(base), std::move(written)}, base,
                                             view)};
}

}  // namespace plait

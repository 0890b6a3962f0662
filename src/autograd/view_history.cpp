#include "autograd/view_history.h"

#include <utility>

#include "autograd/history.h"
#include "ops/shape/strided.h"

namespace plait {
namespace {

class ViewOfBase final : public Node {
 public:
  ViewOfBase(Edge base_edge, const Tensor& base, const Tensor& view)
      : Node({std::move(base_edge)}, {&view, 1}),
        base_(base.impl().layout),
        view_(view.impl().layout) {}

  std::string name() const override { return "AsStridedBackward0"; }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    return {strided_view_gradient(grads[0], view_, base_)};
  }

 private:
  Layout base_;
  Layout view_;
};

class WriteThroughView final : public Node {
 public:
  WriteThroughView(Edges edges, const Tensor& base, const Tensor& view)
      : Node(std::move(edges), {&base, 1}), base_(base.impl().layout), view_(view.impl().layout) {}

  std::string name() const override { return "CopySlices"; }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> needs) override {
    const StridedBuffer buffer(base_, view_, grads[0].options());
    buffer.view(base_).copy_(grads[0]);
    if (!needs[0]) return {Tensor(), buffer.view(view_)};
    const Tensor written = needs[1] ? buffer.view(view_).clone() : Tensor();
    buffer.view(view_).zero_();
    return {buffer.view(base_), written};
  }

 private:
  Layout base_;
  Layout view_;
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

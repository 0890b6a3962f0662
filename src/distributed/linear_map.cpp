#include "distributed/linear_map.h"

#include <utility>

#include "autograd/history.h"
#include "core/split.h"
#include "plait/grad_mode.h"

namespace plait::distributed {
namespace {

class Transposed final : public Node {
 public:
  Transposed(std::string_view name, const Tensor& input, const Tensor& output, Map forward,
             Map transpose)
      : Node({gradient_edge(input)}, {&output, 1}),
        name_(name),
        forward_(std::move(forward)),
        transpose_(std::move(transpose)) {}

  std::string name() const override { return std::string(name_); }
  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    return {transpose_ ? linear_map(name_, grads[0], transpose_, forward_) : grads[0]};
  }

 private:
  std::string_view name_;
  Map forward_;
  Map transpose_;
};

}  // namespace

Tensor linear_map(std::string_view name, const Tensor& input, Map forward, Map transpose) {
  Tensor output = [&] {
    const NoGrad no_grad;
    const Proposals none;
    return forward(input).detach();
  }();
  if (is_grad_enabled() && input.requires_grad()) {
    set_origin(output, {std::make_shared<Transposed>(name, input, output, std::move(forward),
                                                     std::move(transpose))});
  }
  return output;
}

}  // namespace plait::distributed

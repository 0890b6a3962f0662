// The op that stands for a custom op's kernel in a graph. It writes to no input: the new values of
// those that the kernel mutates are further results.

#include <memory>
#include <utility>

#include "core/copy.h"
#include "core/pairs.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "ops/custom/custom.h"
#include "ops/lowering/lowering.h"
#include "plait/ops/creation.h"

namespace plait::library {
namespace {

TensorView view_of(const Tensor& tensor) {
  const Tensor memory = stored(tensor);
  const TensorImpl& impl = memory.impl();
  return {impl.storage->plain_buffer(), impl.dtype, impl.layout};
}

void copy(Backend& backend, const TensorView& destination, const TensorView& source) {
  if (destination.numel() > 0) copy_elements(backend, destination, source);
}

class Kernel final : public Cloneable<Kernel> {
 public:
  Kernel(const CustomOp& op, const Tensors& inputs, ResultSpecs results)
      : op_(std::make_shared<CustomOp>(op)),
        inputs_(specs_of(inputs)),
        results_(std::move(results)) {}

  std::string_view name() const override { return op_->name; }
  /// A kernel may draw random numbers or keep a state, so no graph may fold or skip it.
  bool has_effects() const override { return true; }

  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    ResultSpecs specs = results_;
    for (const size_t i : op_->mutates) specs.push_back(inputs_[i]);
    if (!is_lowered_) return specs;
    for (ResultSpec& spec : specs) {
      if (is_complex(spec.dtype)) spec.layout = paired(spec.layout);
      spec.dtype = traits_of(spec.dtype).stored_as;
    }
    return specs;
  }

  TensorList lower(const OpCall& call) const override {
    Kernel lowered = *this;
    lowered.is_lowered_ = true;
    return lower_stored(call, lowered);
  }

  /// The kernel gets copies, since it could keep its inputs for longer than a graph's memory lasts.
  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const override {
    if (backend.device().is_meta()) return;
    const TracePause pause;
    Tensors copies;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor memory = empty(inputs_[i].layout.numel(), {inputs_[i].dtype, backend.device()});
      copy(backend, view_of(copies.emplace_back(alias(memory, inputs_[i].layout))), inputs[i]);
    }
    Tensors values = run_kernel(*op_, copies);
    check_against_fake(values);
    for (const size_t i : op_->mutates) values.push_back(copies[i]);
    for (size_t i = 0; i < outputs.size(); ++i) copy(backend, outputs[i], view_of(values[i]));
  }

  TensorList jvp(const Tangents& /*tangents*/) const override { refuse_forward_mode(name()); }

 private:
  void check_against_fake(const Tensors& values) const {
    PLAIT_CHECK(values.size() == results_.size(),
                "{}: its fake gives {} results, but its kernel gave {}", name(), results_.size(),
                values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const Tensor& value = values[i];
      const ResultSpec& spec = results_[i];
      PLAIT_CHECK(value.shape() == spec.layout.shape && value.dtype() == spec.dtype &&
                      value.device() == *spec.device,
                  "{}: by its fake, result {} is {} of shape {} on {}, but its kernel gave {} of "
                  "shape {} on {}",
                  name(), i, spec.dtype, spec.layout.shape, *spec.device, value.dtype(),
                  value.shape(), value.device());
    }
  }

  std::shared_ptr<const CustomOp> op_;
  /// As the kernel gets them. A graph may store them in another order.
  ResultSpecs inputs_;
  ResultSpecs results_;
  /// Whether it is applied to the `stored` forms of the kernel's tensors.
  bool is_lowered_ = false;
};

}  // namespace

Tensors apply_kernel(const CustomOp& op, const Tensors& inputs, const ResultSpecs& results) {
  return write_back(op, inputs, plait::apply(Kernel(op, inputs, results), inputs));
}

}  // namespace plait::library

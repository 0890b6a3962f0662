#include <utility>

#include <algorithm>
#include "core/dispatch.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/program_op.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

class Update final : public Cloneable<Update, ProgramOp> {
 public:
  Update(std::string_view name, const Program& program, OperandSpan operands,
         TensorSpan destinations)
      : Cloneable(program, compute_dtype(destinations[0].dtype()), operands), name_(name) {
    for (const Tensor& destination : destinations) dtypes_.push_back(destination.dtype());
  }

  std::string_view name() const override { return name_; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const Layout layout = broadcast_layout(name_, inputs);
    ResultSpecs specs;
    for (const DType dtype : dtypes_) specs.push_back({layout, dtype});
    return specs;
  }

  TensorList lower(const OpCall& call) const override {
    if (!std::ranges::all_of(dtypes_, is_complex)) return {};
    Update real = *this;
    real.compute_ = real_dtype(compute_);
    for (DType& dtype : real.dtypes_) dtype = real_dtype(dtype);
    TensorList inputs;
    for (const Tensor& input : call.inputs) {
      inputs.push_back(input.is_complex() || input.dim() == 0 ? input : input.unsqueeze(-1));
    }
    return lower_stored({real, inputs, call.destinations, call.results, call.backend}, real);
  }

  TensorList jvp(const Tangents& /*tangents*/) const override {
    fail<NotImplementedError>("{}: cannot update tensors in place under forward mode", name_);
  }
  TensorList vmap(const Batch& batch) const override {
    return plait::apply(*this, batch.aligned(batch.results[0].layout.shape.rank()),
                        batch.destinations);
  }

 private:
  std::string_view name_;
  SmallVector<DType, 4> dtypes_;
};

}  // namespace

FusedUpdate::FusedUpdate(std::string name, std::span<const Expr> outputs)
    : name_(*new std::string(std::move(name))), program_(new Program(to_program(outputs))) {}

void FusedUpdate::operator()(OperandSpan operands, TensorSpan destinations) const {
  PLAIT_CHECK(!is_grad_enabled(), "{}: expected gradients to be off", name_);
  PLAIT_CHECK(destinations.size() == program_->outputs.size(),
              "{}: expected {} destinations, but got {}", name_, program_->outputs.size(),
              destinations.size());
  plait::apply(Update(name_, *program_, operands, destinations), tensors_of(operands),
               destinations);
}

}  // namespace plait

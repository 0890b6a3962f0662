#include "distributed/spatial/local.h"

#include "core/interceptor.h"
#include "ops/lowering/lowering.h"

namespace plait::distributed {
namespace {

class OnTile final : public Op {
 public:
  OnTile(std::unique_ptr<Op> op, ResultSpecs results)
      : op_(std::move(op)), results_(std::move(results)) {}

  /// A graph gives each run's random numbers to a clone.
  std::unique_ptr<Op> clone() const override {
    return std::make_unique<OnTile>(op_->clone(), results_);
  }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return results_; }

  std::string_view name() const override { return op_->name(); }
  bool runs_on(const Backend& backend, TensorSpan inputs,
               const ResultSpecs& results) const override {
    return op_->runs_on(backend, inputs, results);
  }
  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const override {
    op_->run(backend, inputs, outputs);
  }
  bool can_overwrite(size_t input) const override { return op_->can_overwrite(input); }
  std::optional<ProgramUse> program_use() const override { return op_->program_use(); }
  std::optional<KernelUse> kernel_use() const override { return op_->kernel_use(); }
  RandomStream* random_stream() override { return op_->random_stream(); }
  TensorList decompose(TensorSpan inputs) const override { return op_->decompose(inputs); }
  TensorList lower(const OpCall& call) const override { return op_->lower(call); }

 private:
  std::unique_ptr<Op> op_;
  ResultSpecs results_;
};

class Blank final : public Cloneable<Blank> {
 public:
  explicit Blank(ResultSpec result) : result_(std::move(result)) {}

  std::string_view name() const override { return "empty"; }
  bool only_allocates() const override { return true; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return {result_}; }
  TensorList lower(const OpCall& call) const override {
    return {allocate_lowered(result_, call.backend->device())};
  }

 private:
  ResultSpec result_;
};

}  // namespace

ResultSpec for_tile(const ResultSpec& whole, const Dims& shape) {
  ResultSpec tile = whole;
  tile.layout = whole.layout.is_contiguous() ? Layout::contiguous(shape)
                                             : Layout::dense_like(shape, whole.layout.strides);
  return tile;
}

TensorList run_local(std::unique_ptr<Op> op, TensorSpan inputs, ResultSpecs results,
                     TensorSpan destinations) {
  return plait::apply(OnTile(std::move(op), std::move(results)), inputs, destinations);
}

Tensor blank(ResultSpec result, const Tensor& model) {
  return apply_one(Blank(std::move(result)), {model});
}

}  // namespace plait::distributed

// A custom op under `vmap`.

#include "ops/custom/custom.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/views.h"

namespace plait::library {
namespace {

Tensors one_by_one(const CustomOp& op, const Tensors& inputs, const std::vector<bool>& is_batched,
                   int64_t size) {
  std::vector<Tensors> parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    parts.push_back(is_batched[i] ? unbind(inputs[i], 0) : Tensors(size, inputs[i]));
  }
  std::vector<Tensors> samples;
  for (int64_t index = 0; index < size; ++index) {
    Tensors sample;
    for (const Tensors& part : parts) sample.push_back(part[index]);
    const Tensors results = op(sample);
    if (index == 0) samples.resize(results.size());
    PLAIT_CHECK(results.size() == samples.size(),
                "{}: expected {} results for each sample of a vmap, but got {}", op.name,
                samples.size(), results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      PLAIT_CHECK(index == 0 || results[i].shape() == samples[i][0].shape(),
                  "{}: expected result {} to have one shape for all samples of a vmap, but got {} "
                  "and {}",
                  op.name, i, samples[i][0].shape(), results[i].shape());
      samples[i].push_back(results[i]);
    }
  }
  Tensors stacked;
  for (const Tensors& all : samples) stacked.push_back(stack(all, 0));
  return stacked;
}

/// The results, and then the new values of the inputs that are mutated. Both ways call ops, so the
/// results get a history outside the `vmap`.
Tensors for_all_samples(const CustomOp& op, const Batch& batch) {
  Tensors inputs(batch.inputs.begin(), batch.inputs.end());
  std::vector<bool> is_batched(batch.is_batched.begin(), batch.is_batched.end());
  for (const size_t i : op.mutates) {
    inputs[i] = batch.expanded(i).clone();
    is_batched[i] = true;
  }
  Tensors values = op.vmap ? op.vmap(inputs, is_batched, batch.size)
                           : one_by_one(op, inputs, is_batched, batch.size);
  for (size_t i = 0; i < values.size(); ++i) {
    PLAIT_CHECK(values[i].defined() && values[i].dim() > 0 && values[i].size(0) == batch.size,
                "{}: expected its vmap rule to give {} samples of result {}, but got shape {}",
                op.name, batch.size, i, values[i].defined() ? values[i].shape() : Dims());
  }
  for (const size_t i : op.mutates) values.push_back(inputs[i]);
  return values;
}

/// Without a fake, the results' shapes are known only once they are computed. So this op is applied
/// twice: first it computes them and gives nothing, and then it gives them.
class Samples final : public Cloneable<Samples> {
 public:
  Samples(const CustomOp& op, std::optional<Tensors>& found) : op_(op), found_(found) {}

  std::string_view name() const override { return op_.name; }

  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    // Forward mode asks about floating-point results only, and must refuse a mutation at once.
    if (!found_)
      return {ResultSpec::contiguous(0, op_.mutates.empty() ? DType::Bool : DType::Float32)};
    ResultSpecs specs;
    for (const Tensor& all : *found_) {
      specs.push_back(
          ResultSpec::contiguous({all.shape().begin() + 1, all.shape().end()}, all.dtype()));
    }
    return specs;
  }

  TensorList vmap(const Batch& batch) const override {
    if (found_) return {found_->begin(), found_->end()};
    found_ = for_all_samples(op_, batch);
    return {empty({batch.size, 0}, {batch.results[0].dtype, batch.inputs[0].device()})};
  }

  TensorList jvp(const Tangents& /*tangents*/) const override { refuse_forward_mode(name()); }

 private:
  // No copy of this op outlives its call: it has no gradient, and nothing for a graph to run.
  const CustomOp& op_;
  std::optional<Tensors>& found_;
};

}  // namespace

std::optional<Tensors> run_for_samples(const CustomOp& op, const Tensors& inputs) {
  std::optional<Tensors> found;
  const Samples samples(op, found);
  plait::apply(samples, inputs);
  if (!found) return std::nullopt;
  return write_back(op, inputs, plait::apply(samples, inputs));
}

}  // namespace plait::library

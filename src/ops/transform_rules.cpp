#include "ops/transform_rules.h"

#include <algorithm>

#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Empty results, through which the inputs get gradients of zeros.
TensorList without_samples(const Batch& batch) {
  TensorList outputs;
  for (size_t i = 0; i < batch.results.size(); ++i) {
    const ResultSpec all = batch.result(i);
    Tensor& output = outputs.emplace_back(empty(all.layout.shape, {all.dtype, batch.device}));
    for (const Tensor& input : batch.inputs) {
      if (!is_differentiable(output.dtype()) || !may_be_differentiated(input)) continue;
      output = output + input.flatten().narrow(0, 0, 0).sum().to(all.dtype).to(batch.device);
    }
  }
  return outputs;
}

}  // namespace

TensorList Tangents::linear(const Op& op) const {
  TensorList operands(inputs_.begin(), inputs_.end());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined() || !is_differentiable(operands[i].dtype())) continue;
    operands[i] = of(i).defined() ? of(i) : zeros({}, input(i).options()).expand(input_shape(i));
  }
  return plait::apply(op, operands);
}

TensorList Tangents::bilinear(const Op& op, int64_t bias_dim) const {
  Tensor bias = inputs_.size() > 2 ? of(2) : Tensor();
  Tensor total;
  for (size_t varied = 0; varied < 2; ++varied) {
    if (!of(varied).defined()) continue;
    TensorList operands{input(0), input(1)};
    operands[varied] = of(varied);
    if (inputs_.size() > 2) operands.push_back(std::exchange(bias, Tensor()));
    const Tensor term = plait::apply(op, operands)[0];
    total = total.defined() ? total + term : term;
  }
  if (total.defined()) return {total};
  Dims shape = Dims::filled(output().shape().size(), 1);
  shape[wrap_dim(op.name(), bias_dim, shape.rank())] = bias.numel();
  return {bias.view(shape)};
}

TensorList Tangents::selected(int64_t dim) const { return {gather(of(0), dim, output(1))}; }

bool Batch::batches_only(Positions positions) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_batched[i] && std::ranges::count(positions, i) == 0) return false;
  }
  return true;
}

Tensor Batch::expanded(size_t input) const {
  const Tensor& values = inputs[input];
  return is_batched[input] || !values.defined() ? values
                                                : values.expand(prefixed(size, values.shape()));
}

Tensor Batch::aligned(size_t input, int64_t sample_rank) const {
  const Tensor& values = inputs[input];
  if (!is_batched[input] || rank(input) >= sample_rank) return values;
  Dims shape = values.shape();
  while (shape.rank() <= sample_rank) shape.insert(shape.begin() + 1, 1);
  return values.view(shape);
}

TensorList Batch::aligned(int64_t sample_rank) const {
  TensorList operands;
  for (size_t i = 0; i < inputs.size(); ++i) operands.push_back(aligned(i, sample_rank));
  return operands;
}

Tensor Batch::merged(size_t input) const {
  return inputs[input].defined() ? expanded(input).flatten(0, 1) : Tensor();
}

Tensor Batch::unmerged(const Tensor& result, size_t output) const {
  return result.view(prefixed(size, results[output].layout.shape));
}

TensorList Batch::through(const Op& op) const {
  TensorList operands;
  for (size_t i = 0; i < inputs.size(); ++i) operands.push_back(expanded(i));
  return plait::apply(op, operands);
}

TensorList Batch::through_merged(const Op& op, Positions positions) const {
  if (!batches_only(positions)) return {};
  TensorList operands = inputs;
  for (const size_t i : positions) operands[i] = merged(i);
  TensorList outputs = plait::apply(op, operands);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = unmerged(outputs[i], i);
  return outputs;
}

TensorList Batch::one_by_one(const Op& op) const {
  if (size == 0) return without_samples(*this);
  std::vector<std::vector<Tensor>> samples;
  for (size_t i = 0; i < inputs.size(); ++i) {
    samples.push_back(is_batched[i] ? unbind(inputs[i], 0) : std::vector<Tensor>());
  }
  std::vector<std::vector<Tensor>> parts(results.size());
  TensorList operands = inputs;
  for (int64_t sample = 0; sample < size; ++sample) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_batched[i]) operands[i] = samples[i][sample];
    }
    const TensorList outputs = plait::apply(op, operands);
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(outputs[i]);
  }
  TensorList stacked;
  for (const std::vector<Tensor>& part : parts) stacked.push_back(stack(part, 0));
  return stacked;
}

ResultSpec Batch::result(size_t output) const {
  const ResultSpec& one = results[output];
  const Layout& layout = one.layout;
  return {{prefixed(size, layout.shape),
           prefixed(std::max<int64_t>(layout.numel(), 1), layout.strides)},
          one.dtype,
          Packing::Never,
          one.device};
}

DimSet Batch::shifted(DimSet dims) {
  DimSet result;
  for (int64_t dim = 0; dim + 1 < kMaxDims; ++dim) {
    if (dims.contains(dim)) result.insert(dim + 1);
  }
  return result;
}

Dims prefixed(int64_t first, const Dims& dims) {
  Dims result{first};
  result.append(dims.begin(), dims.end());
  return result;
}

}  // namespace plait

// Calls a custom op, and holds the user's code to its promises.

#include <algorithm>

#include "core/autocast_state.h"
#include "core/deferral.h"
#include "core/split.h"
#include "core/tracer.h"
#include "core/writable.h"
#include "ops/custom/custom.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"

namespace plait::library {
namespace {

/// The state in which a kernel or a fake runs, whether it is called eagerly or by a graph.
struct Isolation {
  TracePause unrecorded;
  Eagerly may_read_values;
  NoGrad no_grad;
  AutocastPause same_dtypes;
};

auto count_sharing(const Tensor& tensor, TensorSpan others) {
  return std::ranges::count_if(
      others, [&](const Tensor& other) { return other.impl().storage == tensor.impl().storage; });
}

void check_defined(const CustomOp& op, std::string_view what, const Tensors& tensors) {
  PLAIT_CHECK(std::ranges::all_of(tensors, &Tensor::defined),
              "{}: expected {} to be defined tensors", op.name, what);
}

void check_call(const CustomOp& op, const Tensors& inputs) {
  PLAIT_CHECK_AS(ValueError, op.kernel != nullptr, "{}: expected a kernel, but got none", op.name);
  PLAIT_CHECK_AS(ValueError, op.mutates.empty() || !op.setup_backward,
                 "{}: an op that mutates its inputs cannot have a gradient", op.name);
  check_defined(op, "the inputs", inputs);
  for (const Tensor& input : inputs) {
    PLAIT_CHECK(input.device() == inputs[0].device(),
                "{}: expected all tensors to be on the same device, but got {} and {}", op.name,
                inputs[0].device(), input.device());
    PLAIT_CHECK_AS(NotImplementedError, !is_split_tensor(input),
                   "{}: expected no tensor that is split over ranks; pass mesh.tile() of it",
                   op.name);
  }
  for (const size_t position : op.mutates) {
    PLAIT_CHECK_AS(IndexError, position < inputs.size(),
                   "{}: mutates input {}, but got only {} inputs", op.name, position,
                   inputs.size());
    check_writable(op.name, inputs[position]);
    PLAIT_CHECK(!is_grad_enabled() || !inputs[position].requires_grad(),
                "{}: mutates a tensor that requires a gradient, which autograd cannot follow; call "
                "it under no_grad()",
                op.name);
  }
}

/// The results as the fake describes them; nothing if there is none, or it cannot tell.
std::optional<ResultSpecs> fake_results(const CustomOp& op, const Tensors& inputs) {
  if (!op.fake) return std::nullopt;
  const Isolation isolation;
  Tensors models;
  for (const Tensor& input : inputs) {
    const Layout layout{input.shape(), input.strides()};
    models.push_back(
        alias(empty(layout.extent(), {input.dtype(), Device(DeviceType::Meta)}), layout));
  }
  const std::optional<Tensors> results = op.fake(models);
  if (!results) return std::nullopt;
  check_defined(op, "the results of its fake", *results);
  ResultSpecs specs = specs_of(*results);
  for (ResultSpec& spec : specs) spec.device = (inputs.empty() ? *results : inputs)[0].device();
  return specs;
}

/// Why no graph can hold this call; empty if one can.
std::string_view obstacle(const CustomOp& op, const Tensors& inputs,
                          const std::optional<ResultSpecs>& results) {
  if (!results) return "has no fake that gives its results' shapes";
  if (results->empty() && op.mutates.empty()) return "neither returns nor mutates a tensor";
  const auto is_shared = [&](size_t i) { return count_sharing(inputs[i], inputs) > 1; };
  return std::ranges::any_of(op.mutates, is_shared) ? "mutates memory that it gets twice" : "";
}

Tensors find_values(const CustomOp& op, const Tensors& inputs) {
  if (std::ranges::any_of(inputs, is_transformed)) {
    if (std::optional<Tensors> values = run_for_samples(op, inputs)) return std::move(*values);
  }
  const auto lacks_values = [](const Tensor& input) {
    return input.device().is_meta() || input.impl().storage->is_stand_in();
  };
  const bool is_abstract = std::ranges::any_of(inputs, lacks_values);
  // Only here does the kernel get the tensors themselves, so that nothing is copied.
  if (!is_abstract && active_tracer() == nullptr) return run_kernel(op, inputs);

  const std::optional<ResultSpecs> results = fake_results(op, inputs);
  PLAIT_CHECK_AS(NotImplementedError, results || !is_abstract,
                 "{}: tensors without values need a fake that gives the results' shapes; see "
                 "register_fake",
                 op.name);
  const std::string_view reason = obstacle(op, inputs, results);
  if (is_abstract || reason.empty()) return apply_kernel(op, inputs, *results);
  interrupt_trace(fmt::format("calls {}, which {}", op.name, reason));
  return run_kernel(op, inputs);
}

}  // namespace

ResultSpecs specs_of(TensorSpan models) {
  ResultSpecs specs;
  for (const Tensor& model : models) {
    specs.push_back({.layout = Layout::dense_like(model.shape(), model.strides()),
                     .dtype = model.dtype(),
                     .device = model.device()});
  }
  return specs;
}

Tensors write_back(const CustomOp& op, const Tensors& inputs, const TensorList& values) {
  const size_t results = values.size() - op.mutates.size();
  for (size_t i = 0; i < op.mutates.size(); ++i) inputs[op.mutates[i]].copy_(values[results + i]);
  return {values.begin(), values.begin() + results};
}

Tensors run_kernel(const CustomOp& op, const Tensors& inputs) {
  const Isolation isolation;
  Tensors mutated;
  for (const size_t position : op.mutates) {
    // The kernel may write through an address, which nothing would count.
    const TensorImpl& impl = mutated.emplace_back(inputs[position]).impl();
    impl.storage->count_write(impl.hides_writes);
  }
  Tensors given;
  std::vector<uint64_t> versions;
  for (const Tensor& input : inputs) {
    given.push_back(input.detach());
    versions.push_back(input.impl().storage->version());
  }

  Tensors results = op.kernel(given);

  for (size_t i = 0; i < inputs.size(); ++i) {
    PLAIT_CHECK(
        inputs[i].impl().storage->version() == versions[i] || count_sharing(inputs[i], mutated) > 0,
        "{}: wrote to its input tensor {}, but does not declare that it mutates it", op.name, i);
  }
  check_defined(op, "the results", results);
  for (size_t i = 0; i < results.size(); ++i) {
    PLAIT_CHECK(count_sharing(results[i], inputs) + count_sharing(results[i], results) == 1,
                "{}: result {} may not alias an input or another result; clone() it first", op.name,
                i);
    const Device device = (inputs.empty() ? results : inputs)[0].device();
    PLAIT_CHECK(results[i].device() == device, "{}: expected result {} on {}, but got it on {}",
                op.name, i, device, results[i].device());
    results[i] = alias(results[i]);
  }
  return results;
}

Tensors CustomOp::operator()(const Tensors& inputs) const {
  check_call(*this, inputs);
  return with_history(*this, inputs, find_values(*this, inputs));
}

}  // namespace plait::library

#include "transforms/forward_mode.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "core/autocast_state.h"
#include "core/pairs.h"
#include "core/split.h"
#include "ops/creation/copy.h"
#include "ops/decomposition.h"
#include "ops/shape/strided.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"

namespace plait::func {
namespace {

/// `backward` is linear in the gradient, so its own gradient by that is the product wanted.
TensorList through_backward(const Op& op, const Tangents& tangents) {
  std::vector<size_t> varied;
  Tensors primals;
  Tensors directions;
  for (size_t i = 0; i < tangents.inputs().size(); ++i) {
    if (!tangents.of(i).defined()) continue;
    varied.push_back(i);
    primals.push_back(tangents.input(i));
    directions.push_back(tangents.of(i));
  }
  std::vector<size_t> floating;
  size_t count = 0;
  const Vjp reverse = vjp(
      [&](const Tensors& variables) {
        TensorList inputs(tangents.inputs().begin(), tangents.inputs().end());
        for (size_t i = 0; i < varied.size(); ++i) inputs[varied[i]] = variables[i];
        Tensors values;
        for (const Tensor& output : plait::apply(op, inputs)) {
          if (is_differentiable(output.dtype())) {
            floating.push_back(count);
            values.push_back(output);
          }
          ++count;
        }
        return values;
      },
      primals);
  Tensors probes;
  for (const Tensor& value : reverse.results.values) probes.push_back(zeros_like(value));
  const Tensors found = vjp(reverse.pull_back, probes).pull_back(directions);
  TensorList results(count, Tensor());
  for (size_t i = 0; i < found.size(); ++i) results[floating[i]] = found[i];
  return results;
}

bool contains(const Tensors& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is_same(wanted); });
}

}  // namespace

struct ForwardMode::Tangent {
  /// It has the strides of `layout`.
  Tensor values;
  /// The elements of the storage that it belongs to, which are all that a tensor can reach.
  Layout layout;
  /// Whether it was made to be written. Otherwise it may be the user's, or another tensor's.
  bool is_own;

  Tensor view_for(const Tensor& tensor) const {
    const Layout& wanted = tensor.impl().layout;
    if (tensor.dtype() == values.dtype()) return view(wanted);
    if (tensor.is_complex()) return reshape_as_complex(view(paired(wanted)));
    return Tangent{view_as_real(values), paired(layout), is_own}.view(wanted);
  }

  Tensor view(Layout wanted) const {
    if (wanted == layout) return values;
    wanted.offset += values.impl().layout.offset - layout.offset;
    return restrided(values, std::move(wanted));
  }
};

struct ForwardMode::Branches final : Annex {
  using Annex::Annex;

  std::map<uint64_t, Tangent> tangents;
};

ForwardMode::Tangent* ForwardMode::find(const Tensor& tensor) const {
  auto* branches = static_cast<Branches*>(annex_of(tensor));
  if (branches == nullptr) return nullptr;
  const auto found = branches->tangents.find(tensor.impl().branch);
  return found == branches->tangents.end() ? nullptr : &found->second;
}

void ForwardMode::add(const Tensor& tensor, Tangent tangent) {
  if (annex_of(tensor) == nullptr) attach(tensor, std::make_unique<Branches>(number_));
  static_cast<Branches&>(*annex_of(tensor))
      .tangents.insert_or_assign(tensor.impl().branch, std::move(tangent));
}

bool ForwardMode::is_dual(const Tensor& tensor) const {
  const Tangent* held = find(tensor);
  return held != nullptr && real_dtype(held->values.dtype()) == real_dtype(tensor.dtype());
}

Tensor ForwardMode::tangent_of(const Tensor& tensor) const {
  return is_dual(tensor) ? find(tensor)->view_for(tensor) : Tensor();
}

void ForwardMode::give_tangent(const Tensor& result, const Tensor& tangent) {
  if (!tangent.defined() || !is_differentiable(result.dtype())) return;
  const Layout& layout = result.impl().layout;
  const bool suits = tangent.shape() == layout.shape && tangent.dtype() == result.dtype();
  Tensor values = suits ? with_strides(tangent, layout.strides)
                        : copy_as(tangent, {{layout.shape, layout.strides}, result.dtype()});
  add(result, {std::move(values), layout, false});
}

void ForwardMode::overwrite_tangent(const Tensor& destination, Tensor tangent) {
  if (!is_differentiable(destination.dtype()) || (!tangent.defined() && !is_dual(destination)))
    return;
  if (!is_dual(destination)) {
    // A real tensor on the same storage may reach one element more than a complex one can.
    const Tensor parts = real(destination);
    const Layout whole = whole_storage(parts);
    add(destination, {zeros(whole.shape, parts.options()), whole, true});
  }
  Tangent& held = *find(destination);
  const bool is_alone =
      held.values.shared_impl().use_count() == 1 && held.values.impl().storage.use_count() == 1;
  if (!held.is_own || !is_alone) {
    held.values =
        copy_as(held.values, {{held.layout.shape, held.layout.strides}, held.values.dtype()});
    held.is_own = true;
  }
  const Tensor view = held.view_for(destination);
  tangent.defined() ? view.copy_(tangent) : view.zero_();
}

Tensor ForwardMode::make_dual(const Tensor& primal, const Tensor& tangent) {
  PLAIT_CHECK_AS(ValueError,
                 is_differentiable(primal.dtype()) && is_differentiable(tangent.dtype()),
                 "make_dual: expected a floating-point primal and tangent, but got {} and {}",
                 primal.dtype(), tangent.dtype());
  PLAIT_CHECK(primal.shape() == tangent.shape() && primal.device() == tangent.device(),
              "make_dual: expected a tangent of the primal's shape {} on {}, but got {} on {}",
              primal.shape(), primal.device(), tangent.shape(), tangent.device());
  PLAIT_CHECK(!is_dual(primal) && !is_dual(tangent),
              "make_dual: expected a primal and a tangent that have no tangent at this level");
  PLAIT_CHECK_AS(NotImplementedError, !is_split_tensor(primal),
                 "make_dual: expected no tensor that is split over ranks; use mesh.gather() first");
  // A copy, since the primal may also be used as a constant.
  Tensor dual = primal.clone();
  give_tangent(dual, tangent);
  return dual;
}

bool ForwardMode::claims(const OpCall& call) const {
  if (is_inference_mode_enabled() && !began_in_inference_mode_) return false;
  const auto is_own = [&](const Tensor& tensor) { return is_dual(tensor); };
  return !call.is_view() && (std::ranges::any_of(call.inputs, is_own) ||
                             std::ranges::any_of(call.destinations, is_own));
}

TensorList ForwardMode::compute(OpCall& call) {
  const auto is_floating = [](const ResultSpec& spec) { return is_differentiable(spec.dtype); };
  const auto is_own = [&](const Tensor& tensor) { return is_dual(tensor); };
  std::optional<Beneath> beneath(std::in_place, *this);
  if (std::ranges::none_of(call.results, is_floating) ||
      std::ranges::none_of(call.inputs, is_own)) {
    return pass_down(call);
  }
  TensorList outputs;
  const auto run_once = [&]() -> const TensorList& {
    if (outputs.empty()) outputs = plait::apply(call.op, call.inputs);
    return outputs;
  };
  TensorList given;
  for (const Tensor& input : call.inputs) given.push_back(tangent_of(input));
  const Tangents tangents(call.inputs, std::move(given), run_once);
  TensorList found = call.op.jvp(tangents);
  if (found.empty() && call.op.gradient() != Gradient::None) {
    beneath.reset();
    if (TensorList parts = call.op.decompose(call.inputs); !parts.empty()) {
      return conformed(std::move(parts), call.results, call.inputs);
    }
    beneath.emplace(*this);
    found = through_backward(call.op, tangents);
  }
  run_once();
  for (size_t i = 0; i < found.size(); ++i) give_tangent(outputs[i], found[i]);
  return outputs;
}

TensorList ForwardMode::compute_in_place(const OpCall& call) {
  TensorList inputs(call.inputs.begin(), call.inputs.end());
  for (Tensor& input : inputs) {
    // Autograd may save it.
    if (is_grad_enabled() && is_overwritten(input, call.destinations)) input = input.clone();
  }
  ResultSpecs specs = call.op.infer(inputs);
  OpCall anew{call.op, inputs, {}, specs, call.backend};
  const TensorList results = compute(anew);
  const Beneath beneath(*this);
  for (size_t i = 0; i < results.size(); ++i) {
    overwrite_tangent(call.destinations[i].copy_(results[i]), tangent_of(results[i]));
  }
  return {call.destinations.begin(), call.destinations.end()};
}

TensorList ForwardMode::intercept(OpCall& call) {
  refuse_communication(call, "forward mode");
  const AutocastPause dtypes_are_settled;
  return call.is_in_place() ? compute_in_place(call) : compute(call);
}

autograd::Outcome ForwardMode::call_function(const std::shared_ptr<autograd::Function>& function,
                                             const Tensors& inputs) {
  const Beneath beneath(*this);
  autograd::JvpArguments arguments;
  for (const Tensor& input : inputs) arguments.tangents.push_back(tangent_of(input));
  autograd::Outcome outcome = autograd::run_function(function, inputs);
  if (std::ranges::none_of(arguments.tangents, &Tensor::defined)) return outcome;

  const autograd::ForwardContext& context = outcome.context;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& tangent = arguments.tangents[i];
    if (tangent.defined()) {
      // `jvp` may write to it, as `forward` did to the input.
      if (contains(context.dirty, inputs[i])) tangent = tangent.clone();
    } else if (inputs[i].defined() && is_differentiable(inputs[i].dtype()) &&
               context.materialize_grads) {
      tangent = zeros_like(inputs[i]);
    }
  }
  arguments.saved = context.saved_for_jvp;
  const Tensors found = function->jvp(arguments);
  PLAIT_CHECK(found.size() == outcome.results.size(),
              "{}.jvp: expected one tangent for each of {} results, but got {}", function->name(),
              outcome.results.size(), found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    Tensor& result = outcome.results[i];
    const Tensor tangent = contains(context.non_differentiable, result) ? Tensor() : found[i];
    PLAIT_CHECK(!tangent.defined() || tangent.shape() == result.shape(),
                "{}.jvp: expected a tangent of shape {} for result {}, but got {}",
                function->name(), result.shape(), i, tangent.shape());
    if (contains(context.dirty, result)) {
      overwrite_tangent(result, tangent);
      continue;
    }
    // The storage takes the tangent, so the result must have it to itself.
    const Layout& layout = result.impl().layout;
    const bool is_alone = annex_of(result) == nullptr && !is_overwritten(result, inputs) &&
                          layout.is_dense() && layout.numel() == whole_storage(result).numel();
    if (!is_alone) result = result.clone();
    give_tangent(result, tangent);
  }
  return outcome;
}

DualLevel::DualLevel() : mode_(std::make_unique<ForwardMode>()) {}

DualLevel::~DualLevel() = default;

Tensor DualLevel::make_dual(const Tensor& primal, const Tensor& tangent) const {
  PLAIT_CHECK(is_innermost(),
              "make_dual: cannot run within a transform that began after the dual level; enter the "
              "level within the function, or use func.jvp");
  const Beneath beneath(*mode_);
  return mode_->make_dual(primal, mode_->is_dual(tangent) ? tangent : tangent.clone());
}

Tensor DualLevel::primal(const Tensor& dual) const {
  if (!mode_->is_dual(dual)) return dual;
  const Beneath beneath(*mode_);
  return dual.clone();
}

Tensor DualLevel::tangent(const Tensor& dual) const {
  PLAIT_CHECK(is_innermost() || !is_batched(dual) || mode_->is_dual(dual),
              "unpack_dual: cannot run within a vmap that began after the dual level; unpack what "
              "the vmap returns, or use func.jvp");
  // Tensors share tangents until they are written.
  return mode_->is_dual(dual) ? mode_->tangent_of(dual).clone() : Tensor();
}

bool DualLevel::is_innermost() const { return top_pushed() == mode_.get(); }

Jvp jvp(const Function& function, const Tensors& primals, const Tensors& tangents, bool strict) {
  PLAIT_CHECK(primals.size() == tangents.size(),
              "jvp: expected a tangent for each of {} primals, but got {}", primals.size(),
              tangents.size());
  for (size_t i = 0; i < primals.size(); ++i) {
    PLAIT_CHECK(
        is_differentiable(primals[i].dtype()) && is_differentiable(tangents[i].dtype()) &&
            primals[i].shape() == tangents[i].shape(),
        "jvp: expected primal {} and its tangent to be floating-point and of one shape, but "
        "got {} {} and {} {}",
        i, primals[i].dtype(), primals[i].shape(), tangents[i].dtype(), tangents[i].shape());
  }
  ForwardMode mode;
  Tensors duals;
  std::unordered_set<const Storage*> taken;
  for (size_t i = 0; i < primals.size(); ++i) {
    const Beneath beneath(mode);
    duals.push_back(mode.make_dual(primals[i], tangents[i]));
    taken.insert(tangents[i].impl().storage.get());
  }
  Jvp result{function(duals), {}};
  for (const Tensor& value : result.results.values) {
    Tensor tangent = mode.tangent_of(value);
    // Tensors share tangents until they are written, but the caller's must be its own.
    if (tangent.defined() && !taken.insert(tangent.impl().storage.get()).second) {
      tangent = tangent.clone();
    }
    PLAIT_CHECK(tangent.defined() || !strict,
                "jvp: result {} is independent of the primals, which strict=True does not allow",
                result.tangents.size());
    result.tangents.push_back(tangent.defined() ? tangent : zeros_like(value));
  }
  return result;
}

}  // namespace plait::func

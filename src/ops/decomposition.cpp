#include "ops/decomposition.h"

#include <algorithm>
#include <utility>

#include "core/autocast_state.h"
#include "core/split.h"
#include "core/tensor_impl.h"
#include "ops/creation/copy.h"
#include "ops/shape/strided.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

void check_implemented(bool is_implemented, const OpCall& call) {
  PLAIT_CHECK_AS(NotImplementedError, is_implemented, "{}: not implemented for device {}",
                 call.op.name(), call.backend->device());
}

/// Does the work of a missing kernel. Autograd has seen the op itself, and a graph gets the parts.
class MissingKernels final : public Interceptor {
  bool claims(const OpCall& call) const override {
    return !call.is_view() && !call.op.runs_on(*call.backend, call.inputs, call.results);
  }

  TensorList intercept(OpCall& call) override {
    {
      const NoGrad no_grad;
      TensorList results = run_decomposed(call);
      if (!results.empty()) {
        return call.is_in_place() ? results
                                  : conformed(std::move(results), call.results, call.inputs);
      }
    }
    check_implemented(call.backend->falls_back(), call);
    return pass_down(call);
  }
};

MissingKernels missing_kernels;
const Standing kStanding(Tier::Fallback, missing_kernels);

}  // namespace

TensorList run_decomposed(const OpCall& call) {
  const AutocastPause same_dtypes_as_the_kernel;
  TensorList results = call.op.decompose(call.inputs);
  return results.empty() ? results : deliver(std::move(results), call.destinations);
}

TensorList require_decomposed(const OpCall& call) {
  TensorList results = run_decomposed(call);
  check_implemented(!results.empty(), call);
  return results;
}

TensorList deliver(TensorList results, TensorSpan destinations) {
  for (size_t i = 0; i < destinations.size(); ++i) results[i] = destinations[i].copy_(results[i]);
  return results;
}

TensorList conformed(TensorList values, const ResultSpecs& specs, TensorSpan inputs) {
  TensorList others(inputs.begin(), inputs.end());
  for (size_t i = 0; i < values.size(); ++i) {
    const Layout& wanted = specs[i].layout;
    Tensor result = values[i].to(specs[i].dtype);
    const TensorImpl& impl = result.impl();
    const auto shares_storage = [&](const Tensor& other) {
      return other.defined() && other.impl().storage == impl.storage;
    };
    if (!impl.layout.addresses_same_elements(wanted) || impl.storage->format() ||
        std::ranges::any_of(others, shares_storage)) {
      result = copy_as(result, {wanted, specs[i].dtype, Packing::LikeInputs});
    } else if (impl.layout.strides != wanted.strides) {
      result = unlinked(restrided(result, wanted));
    } else if (impl.history.base.defined()) {
      result = unlinked(std::move(result));
    }
    values[i] = others.emplace_back(std::move(result));
  }
  return values;
}

bool PreferDecompositions::claims(const OpCall& call) const {
  return !call.is_view() && std::ranges::none_of(call.inputs, is_split_tensor) &&
         std::ranges::none_of(call.destinations, is_split_tensor);
}

TensorList PreferDecompositions::intercept(OpCall& call) {
  TensorList results = run_decomposed(call);
  return results.empty() ? pass_down(call) : results;
}

}  // namespace plait

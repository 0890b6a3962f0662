#include "autograd/saved_tensor.h"

#include <utility>
#include <vector>

#include "autograd/holdings.h"
#include "autograd/transform.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait {
namespace {

thread_local std::vector<std::shared_ptr<Packer>> packers;

}  // namespace

void push_packer(Packer packer) {
  interrupt_trace("uses saved-tensor hooks, as activation checkpointing does");
  // The hooks would lose a tensor's samples or its tangent.
  PLAIT_CHECK_AS(
      NotImplementedError, top_pushed() == nullptr,
      "saved_tensors_hooks: they and activation checkpointing cannot be used within vmap "
      "or forward mode; put them around the transformed function");
  packers.push_back(std::make_shared<Packer>(std::move(packer)));
}

void pop_packer() {
  PLAIT_CHECK(is_packing(), "saved_tensors_hooks: there are no hooks to leave on this thread");
  const std::shared_ptr<Packer> popped = std::move(packers.back());
  packers.pop_back();
}

bool is_packing() { return !packers.empty(); }

struct SavedTensor::Packed {
  Node::Output kind;
  Unpacker unpack{};
  bool is_of_transform = autograd::is_within_transform();
};

SavedTensor::SavedTensor(Tensor detached)
    : values_(std::move(detached)), version_(values_.impl().storage->version()) {}

SavedTensor packed(SavedTensor saved) {
  const Tensor& values = saved.values_;
  if (!is_packing() || !values.defined()) return saved;
  SavedTensor result;
  result.packed_ = std::make_shared<SavedTensor::Packed>(
      SavedTensor::Packed{{values.shape(), values.dtype(), values.device()}});
  const std::shared_ptr<Packer> packer = packers.back();
  const NoGrad no_grad;
  result.packed_->unpack = (*packer)(values);
  return result;
}

Tensor SavedTensor::unpack(FunctionRef<Description()> describe) const {
  if (const std::shared_ptr<Packed> source = packed_) {
    // The hooks would lose its tangent or its samples.
    PLAIT_CHECK(!source->is_of_transform || !autograd::is_within_transform(),
                "{}: saved-tensor hooks and activation checkpointing cannot be used for a gradient "
                "that is taken within a func transform or a dual level",
                describe().owner);
    Tensor values = source->unpack().detach();
    const Node::Output& kind = source->kind;
    PLAIT_CHECK(values.shape() == kind.shape && values.dtype() == kind.dtype &&
                    values.device() == kind.device,
                "{}: {} was saved as a {} tensor of shape {} on {}, but came back as a {} tensor "
                "of shape {} on {}",
                describe().owner, describe().role, kind.dtype, kind.shape, kind.device,
                values.dtype(), values.shape(), values.device());
    return values;
  }
  if (!values_.defined()) return {};
  const uint64_t version = values_.impl().storage->version();
  PLAIT_CHECK(version == version_,
              "{}: one of the variables needed for gradient computation has been modified by an "
              "inplace operation: {}, a {} tensor of shape {}, is at version {}; expected version "
              "{}",
              describe().owner, describe().role, values_.dtype(), values_.shape(), version,
              version_);
  return values_;
}

void SavedTensor::show(Holdings& holdings) const {
  if (packed_.use_count() == 1) holdings.add_unpacker(packed_->unpack);
}

void fail_as_released(const std::string& node) {
  fail(
      "{}: Trying to backward through the graph a second time, after its saved tensors have been "
      "freed; pass retain_graph=True to the first call",
      node);
}

}  // namespace plait

#pragma once

#include <unordered_map>

#include "autograd/scope.h"
#include "ops/random/draw_log.h"
#include "ops/transform_rules.h"
#include "plait/func.h"
#include "transforms/level.h"

namespace plait::func {

/// One run of a function under `vmap`. A *batched* tensor has the layout of one sample, over a
/// storage without memory whose annex holds all *samples*, along a first dimension.
///
/// Autograd outside sees the ops on the samples. A `grad` within sees the ops on batched tensors,
/// and so finds a gradient for each sample, also of what the samples share.
class Batching final : public Level {
 public:
  Batching(int64_t size, Randomness randomness) : size_(size), randomness_(randomness) {}
  /// For a custom function's methods, which may find tensors from the others in their context.
  Batching(int64_t size, Randomness randomness, uint64_t resumed)
      : Level(resumed), size_(size), randomness_(randomness), began_(new_scope_number()) {}

  bool is_batched(const Tensor& tensor) const { return annex_of(tensor) != nullptr; }
  /// The batched tensor that stands for these samples.
  Tensor batched(const Tensor& samples);
  /// The samples of a batched tensor, or any other tensor repeated.
  Tensor samples(const Tensor& tensor) const;

  bool claims(const OpCall& call) const override;
  TensorList intercept(OpCall& call) override;
  void note_detach(const Tensor& source) override;
  Tensor all_values(const Tensor& tensor) const override;
  autograd::Outcome call_function(const std::shared_ptr<autograd::Function>& function,
                                  const Tensors& inputs) override;

 private:
  struct Samples;

  bool has_scope_within() const { return autograd::innermost_scope() != outer_scope_; }
  bool draws_anew(const Op& op) const;
  Tensor stand_in(const Tensor& samples);
  /// Has the storage of `tensor`, which is laid out as each of the samples, stand for them.
  void hold(const Tensor& tensor, const Tensor& samples);
  /// The samples of a batched tensor, with the history of its base.
  Tensor view_of_samples(const Tensor& tensor) const;
  /// Of the tensors on this storage that are no views, the one whose derivatives count.
  Tensor carrier_for(std::string_view op, const Tensor& destination) const;
  /// Gives each sample a copy of a storage that they have shared so far.
  void make_batched(std::string_view op, const Tensor& destination);

  /// For a custom function, whose results may be views of its inputs' samples.
  void note_twins(const Tensors& results, const Tensors& inputs) const;

  Batch batch_for(const OpCall& call);
  TensorList compute(const OpCall& call, const Batch& batch) const;
  TensorList run(const OpCall& call);

  autograd::Outcome call_rule(autograd::Function& function, const Tensors& inputs,
                              const autograd::BatchedResults& given);
  autograd::Outcome call_for_all_samples(const std::shared_ptr<autograd::Function>& function,
                                         const Tensors& inputs);

  int64_t size_;
  Randomness randomness_;
  const autograd::GradientScope* outer_scope_ = autograd::innermost_scope();
  uint64_t began_ = number_;
  DrawLog draws_;
  /// For storages that were made within the function and are not batched: the tensors that have
  /// been detached from. Their derivatives must go along if a write makes the storage batched.
  std::unordered_multimap<const Storage*, std::weak_ptr<TensorImpl>> detached_from_;
};

/// `vmap(function, options)(inputs)`. It reads `options.out_dims` after the function has run.
Results run_batched(const Function& function, const Tensors& inputs, const VmapOptions& options);

}  // namespace plait::func

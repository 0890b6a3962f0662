#pragma once

// What an op's `jvp` and `vmap` are given. Both are written in ops, which run beneath the transform
// that asks. An op without a rule runs as its decomposition. Without that too, `vmap` loops over
// the samples, and `jvp` differentiates the op's `backward` by the gradient.

#include <initializer_list>
#include <utility>

#include "core/function_ref.h"
#include "core/op.h"
#include "core/tensor_impl.h"
#include "plait/grad_mode.h"

namespace plait {

using Positions = std::initializer_list<size_t>;

/// Whether the tensor is batched or has a tangent.
inline bool is_transformed(const Tensor& tensor) {
  return tensor.defined() && !tensor.impl().storage->annexes().empty();
}

/// Whether the tensor stands for every sample of a `vmap`, and so has no values to read.
inline bool is_batched(const Tensor& tensor) {
  return is_transformed(tensor) && tensor.impl().storage->is_stand_in();
}

/// For an op that saves work where no derivative is wanted. `requires_grad` does not tell, as it
/// knows nothing of tangents, or of the gradients that are wanted outside a `vmap`.
inline bool may_be_differentiated(const Tensor& tensor) {
  return is_transformed(tensor) ||
         (tensor.defined() && is_grad_enabled() && tensor.requires_grad());
}

/// An op's inputs and their tangents, of which at least one is not zero.
class Tangents {
 public:
  Tangents(TensorSpan inputs, TensorList tangents, FunctionRef<const TensorList&()> outputs)
      : inputs_(inputs), tangents_(std::move(tangents)), outputs_(outputs) {}

  TensorSpan inputs() const { return inputs_; }
  const Tensor& input(size_t input) const { return inputs_[input]; }
  const Dims& input_shape(size_t input) const { return inputs_[input].shape(); }
  /// The op runs when one is first asked for.
  const Tensor& output(size_t output = 0) const { return outputs_()[output]; }
  /// Undefined where it is zero.
  const Tensor& of(size_t input) const { return tangents_[input]; }

  /// The rule of an op that is linear in its floating-point inputs, taken together.
  TensorList linear(const Op& op) const;
  /// The rule of a product of inputs 0 and 1. Any input 2 is added along this dimension of it.
  TensorList bilinear(const Op& op, int64_t bias_dim = -1) const;
  /// The rule of an op whose output 1 says where along `dim` it took each value of output 0.
  TensorList selected(int64_t dim) const;

 private:
  TensorSpan inputs_;
  TensorList tangents_;
  FunctionRef<const TensorList&()> outputs_;
};

/// An op's inputs for all samples. A batched one has the samples along a new first dimension.
/// Unless the op draws random numbers, there is at least one such.
class Batch {
 public:
  int64_t size = 0;
  TensorList inputs{};
  SmallVector<bool, 8> is_batched{};
  /// What the op gives for one sample.
  const ResultSpecs& results;
  /// Those of an op that writes in place, batched. A rule may write and return them.
  TensorList destinations{};
  /// That of the results.
  Device device{};
  /// Whether each sample gets random numbers of its own.
  bool draws_differently = false;

  /// Whether no input but these is batched.
  bool batches_only(Positions positions) const;
  /// The rank that one sample of an input has.
  int64_t rank(size_t input) const { return inputs[input].dim() - (is_batched[input] ? 1 : 0); }

  /// An input with the samples' dimension, which repeats it if it is not batched.
  Tensor expanded(size_t input) const;
  /// An input that broadcasts against batched samples of this rank.
  Tensor aligned(size_t input, int64_t sample_rank) const;
  /// All inputs so.
  TensorList aligned(int64_t sample_rank) const;
  /// An (N, ...) input as (size * N, ...).
  Tensor merged(size_t input) const;
  /// The reverse of that for a result.
  Tensor unmerged(const Tensor& result, size_t output = 0) const;

  /// The rule of an op that takes any leading dimensions: applies it to the expanded inputs.
  TensorList through(const Op& op) const;
  /// The rule of an op that treats the N of its results and of these inputs as a batch already. It
  /// gives nothing if another input is batched.
  TensorList through_merged(const Op& op, Positions positions) const;
  /// Applies the op to each sample in turn, which suits samples that are large.
  TensorList one_by_one(const Op& op) const;

  /// A result's spec for all samples.
  ResultSpec result(size_t output = 0) const;
  /// The same dimensions of a batched tensor.
  static DimSet shifted(DimSet dims);
};

/// `dims` after one more.
Dims prefixed(int64_t first, const Dims& dims);

}  // namespace plait

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "core/backend.h"
#include "core/check.h"
#include "core/kernel_type.h"
#include "core/layout.h"
#include "core/random_stream.h"
#include "core/tensor_view.h"
#include "plait/format.h"
#include "plait/small_vector.h"
#include "plait/tensor.h"

namespace plait {

class Batch;
class Tangents;
struct OpCall;

using TensorSpan = std::span<const Tensor>;
using TensorList = SmallVector<Tensor, 4>;

/// Whether a contiguous image-like result is stored channels-last behind its strides; see Storage.
enum class Packing : uint8_t {
  Never,
  /// Where an input of the same rank is.
  LikeInputs,
  /// Where the back end prefers it.
  Preferred,
};

/// One result of an op, as its shape rule gives it. The layout is the one PyTorch would give.
struct ResultSpec {
  Layout layout;
  DType dtype = DType::Float32;
  Packing packing = Packing::Never;
  /// Needed only if there are no inputs, or the result lies elsewhere.
  std::optional<Device> device{};
  /// For a contiguous result that is to keep a format; `packing` then has no say.
  std::optional<Format> format{};

  static ResultSpec contiguous(const Dims& shape, DType dtype, Packing packing = Packing::Never) {
    return {Layout::contiguous(shape), dtype, packing};
  }
  /// For (N, C, ...) results: channels-last strides if `model` has them, otherwise contiguous.
  static ResultSpec image_like(const Tensor& model, const Dims& shape, DType dtype,
                               Packing packing);
};

using ResultSpecs = SmallVector<ResultSpec, 3>;

/// Lets an op say what its gradient will read. Nothing else is kept alive.
class SaveRequest {
 public:
  /// Whether this input wants a gradient.
  virtual bool needs(size_t input) const = 0;
  /// An undefined input is allowed, and comes back undefined.
  virtual void save_input(size_t input) = 0;
  virtual void save_output(size_t output) = 0;

 protected:
  ~SaveRequest() = default;
};

/// What an op's gradient can read.
class BackwardContext {
 public:
  /// The gradient of an output; zeros if none arrived.
  virtual Tensor grad(size_t output = 0) const = 0;
  /// Whether a gradient arrived for this output.
  virtual bool has_grad(size_t output) const = 0;
  /// Whether this pass wants this input's gradient. It implies `SaveRequest::needs`.
  virtual bool needs(size_t input) const = 0;
  /// A saved tensor. Throws if it has been changed or freed since.
  virtual Tensor input(size_t input) const = 0;
  virtual Tensor output(size_t output = 0) const = 0;
  /// Known for every input, saved or not.
  virtual const Dims& input_shape(size_t input) const = 0;
  /// Zeros of an input's shape, split over ranks as that is.
  virtual Tensor zeros_for(size_t input, const TensorOptions& options) const = 0;

 protected:
  ~BackwardContext() = default;
};

/// How an op is differentiated.
enum class Gradient : uint8_t {
  /// Its results never require a gradient.
  None,
  /// By `save` and `backward`.
  Defined,
  /// Its decomposition runs in its place whenever a gradient is wanted. This suits the fused
  /// kernels of backward passes, which are differentiated only under `create_graph`.
  Decomposed,
};

/// What an op can do with tensors in NC1HWC0. Wherever this does not apply, it gets a row-major
/// copy.
enum class BlockedUse : uint8_t {
  None,
  /// It treats all elements alike, so it can run over the memory of equally blocked tensors.
  Elementwise,
  /// Its kernel takes a blocked 2-D image as its first input, and then gives one.
  Image,
};

/// An input whose values must lie in [lowest, end), or be `ignored`.
struct IndexBounds {
  size_t input;
  int64_t lowest;
  int64_t end;
  std::optional<int64_t> ignored{};
};

using IndexChecks = SmallVector<IndexBounds, 2>;

/// A Program, and what `run` binds it to. It and the op's name must live as long as the process.
struct ProgramUse {
  const Program& program;
  DType compute;
  Reducer reducer;
  /// For each of the Program's inputs: a number, or nothing where the op's next input goes.
  std::span<const std::optional<Scalar>> numbers;
};

/// A primitive together with its attributes. Ops live on the stack and are given to `apply`, which
/// clones them if they have to outlive the call.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  virtual std::unique_ptr<Op> clone() const = 0;

  /// Checks the inputs and describes the results. It never reads values. `apply` has already
  /// checked that the inputs share a device.
  virtual ResultSpecs infer(TensorSpan inputs) const = 0;

  /// Whether the results are layouts over the first input's storage. Then nothing runs.
  virtual bool is_view() const { return false; }

  /// Whether the back end has what `run` needs for this call. If not, the decomposition stands in.
  virtual bool runs_on(const Backend& /*backend*/, TensorSpan /*inputs*/,
                       const ResultSpecs& /*results*/) const {
    return true;
  }
  /// Computes the results. It is not called when all of them are empty.
  virtual void run(Backend& /*backend*/, ViewSpan /*inputs*/, ViewSpan /*outputs*/) const {}
  /// Whether `run` is right when an output is the very elements of this input. `apply` copies an
  /// input that overlaps an output in any other way.
  virtual bool can_overwrite(size_t /*input*/) const { return false; }

  virtual BlockedUse blocked_use() const { return BlockedUse::None; }

  /// What `run` does, for graphs to fuse, compare and save. Other ops are only run again.
  virtual std::optional<ProgramUse> program_use() const { return std::nullopt; }
  virtual std::optional<KernelUse> kernel_use() const { return std::nullopt; }
  /// Whether `run` leaves the results as they are allocated.
  virtual bool only_allocates() const { return false; }
  /// Whether a graph must run it although nothing reads its results.
  virtual bool has_effects() const { return false; }
  /// What its kernel will check of its indices; nothing if that is not known. By default, a
  /// kernel's integer inputs may be indices.
  virtual std::optional<IndexChecks> index_checks(TensorSpan inputs) const;
  /// Whether it talks to other processes. Then it may block, and its results are never constants.
  virtual bool communicates() const { return false; }
  /// Whether it copies between the host and a device.
  virtual bool transfers() const { return false; }
  /// The random numbers that it uses, which a graph replaces for each run.
  virtual RandomStream* random_stream() { return nullptr; }
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the stream is not written
  bool is_random() const { return const_cast<Op*>(this)->random_stream() != nullptr; }

  /// The same results from other ops, or an empty list if there is no such way.
  virtual TensorList decompose(TensorSpan /*inputs*/) const { return {}; }

  /// No kernel sees a complex or float8 tensor. For a call with one, this gives the results by ops
  /// on real views; see ops/lowering/lowering.h. An empty list refuses the call.
  virtual TensorList lower(const OpCall& /*call*/) const { return {}; }

  virtual Gradient gradient() const { return Gradient::None; }
  virtual void save(SaveRequest& /*request*/) const {}
  /// The gradients of the inputs, written in ops. Those that are not needed may be undefined, or
  /// left off the end. The engine undoes broadcasting and casts each to its input's dtype.
  virtual TensorList backward(const BackwardContext& /*context*/) const { return {}; }

  // The rules of the transforms; see ops/transform_rules.h. An empty list asks for the default.

  /// The tangent of each result; undefined where it is zero.
  virtual TensorList jvp(const Tangents& /*tangents*/) const { return {}; }
  /// The results for all samples at once, with the samples along a new first dimension.
  virtual TensorList vmap(const Batch& /*batch*/) const { return {}; }
};

/// Gives `Derived` its `clone`.
template <typename Derived, typename Base = Op>
class Cloneable : public Base {
 public:
  using Base::Base;
  std::unique_ptr<Op> clone() const final {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
};

/// Whether one of the back end's kernels takes this call.
bool has_kernel(const Backend& backend, const KernelUse& use, TensorSpan inputs,
                const ResultSpecs& results);

/// An op that each back end implements with kernels. `Attributes` is a plain struct from
/// ops/attributes/ with a `kName`, under which back ends register those. It describes itself; see
/// fields.h and kernel_type.h.
template <typename Derived, typename Attributes>
class StructuredOp : public Cloneable<Derived> {
 public:
  explicit StructuredOp(Attributes values = {}) : attributes(std::move(values)) {}

  std::string_view name() const override { return Attributes::kName; }
  bool runs_on(const Backend& backend, TensorSpan inputs, const ResultSpecs& results) const final {
    return has_kernel(backend, KernelUse::of(attributes), inputs, results);
  }
  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const final {
    backend.run_kernel(KernelUse::of(attributes), inputs, outputs);
  }

  std::optional<KernelUse> kernel_use() const final { return KernelUse::of(attributes); }
  RandomStream* random_stream() final { return random_stream_in(attributes); }

 protected:
  Attributes attributes;
};

/// The one door to every primitive: checks and infers, and sends the call down this thread's
/// interceptors to the device's kernel. Optional inputs are passed as undefined tensors.
///
/// With `destinations`, which must have the results' shapes and dtypes, it writes into those as an
/// in-place op does, and returns them.
TensorList apply(const Op& op, TensorSpan inputs, TensorSpan destinations = {});

inline TensorList apply(const Op& op, std::initializer_list<Tensor> inputs,
                        std::initializer_list<Tensor> destinations = {}) {
  return plait::apply(op, TensorSpan(inputs), TensorSpan(destinations));
}

/// For ops with one result.
inline Tensor apply_one(const Op& op, std::initializer_list<Tensor> inputs) {
  return std::move(plait::apply(op, inputs).front());
}

}  // namespace plait

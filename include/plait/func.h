#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "plait/tensor.h"
#include "plait/vmap_types.h"

// Transforms of functions. They nest in any order: `vmap(grad(loss), {.in_dims = {std::nullopt,
// 0}})` gives each sample's gradient of `loss(weight, sample)`.

namespace plait::func {

using Tensors = std::vector<Tensor>;

/// What a function gives. One tensor or a vector of them converts to it.
struct Results {
  Results(Tensor value) : values{std::move(value)} {}
  Results(Tensors differentiated = {}, Tensors others = {})
      : values(std::move(differentiated)), aux(std::move(others)) {}

  const Tensor& operator[](size_t index) const { return values.at(index); }

  Tensors values;
  /// Passed through, and not differentiated; `has_aux` in Python.
  Tensors aux;
};

using Function = std::function<Results(const Tensors&)>;

struct VmapOptions {
  SampleDims in_dims = {0};
  /// For the values, and then the `aux`.
  SampleDims out_dims = {0};
  Randomness randomness = Randomness::Error;
  /// The most samples that are computed at once.
  std::optional<int64_t> chunk_size{};
};

/// From a function of one sample, makes one of many. It runs once, and each op for all samples.
Function vmap(Function function, VmapOptions options = {});

/// The positions of the inputs that are differentiated.
using Argnums = std::vector<size_t>;

/// From a function whose one value is 0-d, makes one that gives its gradients.
Function grad(Function function, Argnums argnums = {0});
/// The same, with the function's value in front of its `aux`.
Function grad_and_value(Function function, Argnums argnums = {0});

struct Vjp {
  Results results;
  /// From a cotangent for each value, undefined for zero, gives the gradient of each primal.
  std::function<Tensors(const Tensors& cotangents)> pull_back;
};

/// Runs the function, and keeps what its gradients need.
Vjp vjp(const Function& function, const Tensors& primals);

struct Jvp {
  Results results;
  /// The derivative of each value in the given direction.
  Tensors tangents;
};

/// Runs the function in forward mode. A value that does not depend on the primals gets a tangent of
/// zeros, or with `strict` is an error.
Jvp jvp(const Function& function, const Tensors& primals, const Tensors& tangents,
        bool strict = false);

struct JacobianOptions {
  Argnums argnums = {0};
  /// For `jacrev`: the most rows that are computed at once.
  std::optional<int64_t> chunk_size{};
  /// For `jacfwd`, which runs the function under `vmap`.
  Randomness randomness = Randomness::Error;
};

/// These give a block for each value and, within that, for each of `argnums`. A block has the
/// dimensions of the value and then those of the input. Reverse mode suits few values, and forward
/// mode few inputs.
Function jacrev(Function function, JacobianOptions options = {});
Function jacfwd(Function function, JacobianOptions options = {});
/// `jacfwd` of `jacrev`.
Function hessian(Function function, const Argnums& argnums = {0});

class ForwardMode;

/// While it lives, this thread's ops compute tangents too; `autograd.forward_ad` in Python. Levels
/// and transforms must end in the reverse of the order in which they began.
class DualLevel {
 public:
  DualLevel();
  DualLevel(const DualLevel&) = delete;
  DualLevel& operator=(const DualLevel&) = delete;
  ~DualLevel();

  /// A copy of `primal` that has this tangent.
  Tensor make_dual(const Tensor& primal, const Tensor& tangent) const;
  /// The values without their tangent.
  Tensor primal(const Tensor& dual) const;
  /// Undefined if there is none.
  Tensor tangent(const Tensor& dual) const;
  /// Whether nothing that began after it is still running.
  bool is_innermost() const;

 private:
  std::unique_ptr<ForwardMode> mode_;
};

}  // namespace plait::func

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "plait/distributed/group.h"
#include "plait/nn/module.h"

namespace plait {
class Proposals;
}

namespace plait::distributed {

struct Grid;

/// Whether the tensor's values are spread over ranks. Its shape is that of the whole. Ops give the
/// results that they would give for the whole, and every rank must run the same ones. Results with
/// nothing left to split, such as a loss or a weight's gradient, are ordinary tensors.
bool is_split(const Tensor& tensor);

/// Until the end of the scope, `zeros`, `randn`, a coordinate grid and the like are split if they
/// are large, and have the split sizes of one of `models` or of a later split result. The first
/// call of a Mesh's method that takes a tensor or a shape ends this early.
class SplitLike {
 public:
  explicit SplitLike(const std::vector<Tensor>& models);
  SplitLike(const SplitLike&) = delete;
  SplitLike& operator=(const SplitLike&) = delete;
  ~SplitLike();

 private:
  std::unique_ptr<Proposals> proposals_;
};

/// The ranks of a group as a grid, in row-major order. The first axis splits a tensor's first
/// dimension, and the others split its last ones. Copying a Mesh copies the handle.
class Mesh {
 public:
  /// Every rank of the group must call it.
  explicit Mesh(int64_t data, const Dims& spatial = {}, const Group& group = {});

  /// The sizes of the axes, and this rank's place on each.
  const Dims& shape() const;
  const Dims& coordinates() const;
  Group group() const;

  /// Where `split` puts this rank's tile of such a tensor: its start and end in each dimension.
  std::vector<std::pair<int64_t, int64_t>> bounds(const Dims& shape) const;

  /// Keeps this rank's tile of a tensor that every rank has, and throws if their values differ.
  Tensor split(const Tensor& whole) const;
  /// Joins the ranks' tiles, of any sizes that fit together, and shares their memory unless that
  /// has gaps. With the whole `shape`, they must be those of `bounds`, and nothing is sent.
  Tensor wrap(const Tensor& tile, const std::optional<Dims>& shape = {}) const;
  /// The whole tensor, on every rank.
  Tensor gather(const Tensor& tensor) const;
  /// This rank's part, which shares its memory unless `tensor` is a view whose elements have to
  /// travel. Along an axis that splits nothing, ranks have the same.
  Tensor tile(const Tensor& tensor) const;
  /// `weight` for use on the tiles of `split`: its gradient is summed over those. Without this, an
  /// op on a tile refuses a weight that requires a gradient.
  Tensor share(const Tensor& weight, const Tensor& split) const;

  /// Gives every rank these tensors of the first rank, and the state of its default generator.
  /// From there on, a model computes on split tensors what it would in one process.
  void replicate(const std::vector<Tensor>& tensors) const;
  void replicate(const nn::Module& module) const;

 private:
  std::shared_ptr<const Grid> grid_;
};

}  // namespace plait::distributed

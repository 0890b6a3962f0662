#pragma once

#include <optional>
#include <vector>

#include "plait/distributed/collectives.h"

namespace plait::distributed {

/// Parameters of one dtype, whose gradients travel together.
class Bucket {
 public:
  struct Average {
    Tensor parameter;
    /// The one rank that gets it, or kEveryRank.
    int owner;
    /// Undefined on the other ranks.
    Tensor values{};
  };

  explicit Bucket(const Tensor& first) : dtype_(first.dtype()) {}

  bool takes(const Tensor& parameter, int64_t most_bytes) const {
    return parameter.dtype() == dtype_ && bytes_ < most_bytes;
  }
  void add(const Tensor& parameter, int owner);

  /// Nested passes may reach a parameter again, so after one of those the bucket waits for the end.
  void note_ready(const Tensor& parameter);
  bool is_ready() const { return !is_held_ && ready_ == averages_.size(); }

  /// It does nothing a second time. Unless this rank `contributes`, it counts as having no
  /// gradients.
  void start(const Group& group, int divisor, bool contributes = true);
  /// Those of the parameters that some rank has used. A rank that does not contribute gets none.
  std::vector<Average> finish(bool is_dry, bool contributes);

 private:
  DType dtype_;
  int64_t bytes_ = 0;
  std::vector<Average> averages_;
  size_t ready_ = 0;
  bool is_held_ = false;
  /// For each parameter, the share of the ranks that have a gradient.
  Tensor usage_;
  std::optional<Work> work_;
};

}  // namespace plait::distributed

#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "autograd/gradient_keeper.h"
#include "distributed/bucket.h"
#include "plait/distributed/data_parallel.h"

namespace plait::distributed {

/// What a DataParallel does during backward passes.
class Averager final : public GradientKeeper, public std::enable_shared_from_this<Averager> {
 public:
  explicit Averager(DataParallelOptions options);
  /// The one that averages this parameter's gradient over the group's ranks, or null.
  static std::shared_ptr<Averager> of(const Tensor& parameter, const Group& group);

  void track(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers);
  /// A wrapper that awaits the garbage collector must not stop its module from training alone.
  bool has_lost_its_job() const;

  void on_accumulated(const Tensor& leaf) override;

  // A gradient with an owner is averaged only there. No rank shows it as `grad`, until all have
  // been sent it because the program asks, or the owner's optimizer takes it.

  void set_owner(const Tensor& parameter, int owner);
  /// If it is withheld at that rank, it becomes `grad` there and the other ranks get zeros.
  void hand_to_owner(const Tensor& parameter, int owner);
  void release(const Tensor& leaf) override;

  /// Takes part in the other ranks' backward pass, with no gradients.
  void stand_in();
  void adopt_last_model(bool is_last) const;

  bool syncs = true;
  Join::Seat seat;
  bool divides_by_all = true;

 private:
  struct Pass {
    std::vector<Bucket> buckets{};
    std::unordered_map<const TensorImpl*, size_t> bucket_of{};
    size_t started = 0;
    int divisor;
    /// Whose buffers count.
    int leader = 0;
  };

  Pass begin_pass();
  void end_pass(Pass& pass, bool contributes);
  void release_all();

  DataParallelOptions options_;
  std::vector<Tensor> parameters_;
  std::vector<Tensor> buffers_;
  /// It holds the parameters, so that no address comes to mean another one.
  std::unordered_map<const TensorImpl*, std::pair<Tensor, int>> owners_;
  std::unordered_map<const TensorImpl*, Bucket::Average> withheld_;
  /// The backward pass under way.
  std::optional<Pass> pass_;
};

}  // namespace plait::distributed

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "plait/distributed/group.h"

namespace plait::distributed {

struct JoinOptions {
  Group group{};
  /// Whether all ranks throw once one has run out of inputs.
  bool throw_on_early_termination = false;
};

/// Lets ranks take different numbers of steps. Those that are done stand in for themselves in the
/// collectives of the others.
///
///     Join join;
///     averaging.take_part(join);
///     for (const Batch& batch : own_batches) train(batch);
///     join.finish();
class Join {
  struct State;

 public:
  /// The place of one thing that communicates. It does nothing once its Join has ended.
  class Seat {
   public:
    Seat() = default;

    /// Comes before each round of its collectives. Returns the group's ranks that still have
    /// inputs, or nothing outside a Join.
    std::optional<std::vector<int>> announce() const;
    /// With `throw_on_early_termination`, throws now if a rank is done.
    void check() const;

   private:
    friend class Join;
    Seat(std::weak_ptr<State> state, int number) : state_(std::move(state)), number_(number) {}

    std::weak_ptr<State> state_;
    int number_ = 0;
  };

  /// All of the group must make it, and add the same seats.
  explicit Join(const JoinOptions& options = {});

  /// On a rank that is done, `stand_in` runs whenever the others announce this seat. When all are
  /// done, `ending` is told whether this rank was among the last.
  Seat add(std::function<void()> stand_in, std::function<void(bool is_last)> ending);

  /// Call it when this rank's inputs are used up. It returns when those of all are.
  void finish();

 private:
  std::shared_ptr<State> state_;
};

}  // namespace plait::distributed

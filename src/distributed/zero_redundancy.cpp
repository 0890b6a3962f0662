#include "plait/distributed/zero_redundancy.h"

#include <algorithm>

#include "core/check.h"
#include "core/tensor_impl.h"
#include "distributed/communicate.h"
#include "io/format.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

constexpr std::string_view kName = "ZeroRedundancyOptimizer";

std::byte* bytes_of(const Tensor& tensor) {
  return static_cast<std::byte*>(tensor.impl().storage->plain_buffer());
}

void send_checkpoint(const Checkpoint& checkpoint, int destination, const Group& group) {
  std::vector<std::byte> stream;
  io::write_checkpoint(checkpoint, [&](std::span<const std::byte> bytes) {
    stream.insert(stream.end(), bytes.begin(), bytes.end());
  });
  const Tensor data = empty(std::ssize(stream), {DType::UInt8, Device()});
  std::ranges::copy(stream, bytes_of(data));
  send(full({}, data.numel(), {DType::Int64, Device()}), destination, group).wait();
  send(data, destination, group).wait();
}

Checkpoint receive_checkpoint(int source, const Group& group) {
  const Tensor size = empty({}, {DType::Int64, Device()});
  receive(size, source, group).wait();
  const Tensor data = empty(size.item<int64_t>(), {DType::UInt8, Device()});
  receive(data, source, group).wait();
  std::span<const std::byte> rest(bytes_of(data), data.numel());
  const auto read = [&](std::span<std::byte> room) {
    if (room.size() > rest.size()) return false;
    std::ranges::copy(rest.first(room.size()), room.begin());
    rest = rest.subspan(room.size());
    return true;
  };
  io::Origins origins;
  return io::read_checkpoint(read, rest.size(), kName, origins);
}

Checkpoint with_state(const Checkpoint& whole, Checkpoint::Dict state) {
  Checkpoint::Dict entries = whole.entries();
  std::ranges::find(entries, Checkpoint::Key("state"), &Checkpoint::Dict::value_type::first)
      ->second = std::move(state);
  return entries;
}

}  // namespace

ZeroRedundancyOptimizer::ZeroRedundancyOptimizer(std::unique_ptr<optim::Optimizer> optimizer,
                                                 std::vector<Tensor> parameters,
                                                 const ShardOptions& options)
    : group_(options.group), shards_(options), parameters_(std::move(parameters)) {
  PLAIT_CHECK_AS(ValueError, optimizer != nullptr, "{}: expected an optimizer, but got none",
                 kName);
  adopt(std::move(optimizer));
}

void ZeroRedundancyOptimizer::adopt(std::unique_ptr<optim::Optimizer> optimizer) {
  optimizer_ = std::move(optimizer);
  shards_.add(parameters_);
  load_state_dict(optimizer_->state_dict());
}

void ZeroRedundancyOptimizer::step() {
  consolidated_.reset();
  const auto update = [&] {
    if (has_left_a_join_) check_rates();
    optimizer_->step();
  };
  shards_.step(update, [&](const std::vector<int>& working) { share_options(working); });
}

void ZeroRedundancyOptimizer::check_rates() const {
  std::string rates = "after a Join (an idle rank's scheduler must catch up), with learning rates";
  for (size_t i = 0; i < group_count(); ++i) {
    rates += fmt::format(" {}", group_entry(i, "lr").as<double>());
  }
  agree(kName, rates, group_);
}

void ZeroRedundancyOptimizer::share_options(const std::vector<int>& working) {
  const Group group = group_for_gradients(kName, group_);
  const auto is_done = [&](int rank) { return !std::ranges::binary_search(working, rank); };
  for (int rank = 0; group.rank() == working[0] && rank < group.size(); ++rank) {
    if (is_done(rank)) send_checkpoint(optimizer_->state_dict().at("param_groups"), rank, group);
  }
  if (!is_done(group.rank())) return;
  const Checkpoint groups = receive_checkpoint(working[0], group);
  for (size_t i = 0; i < groups.items().size(); ++i) {
    for (const auto& [key, value] : groups.items()[i].entries()) {
      const auto& name = std::get<std::string>(key);
      if (name != "params") optimizer_->set_group_entry(i, name.c_str(), value);
    }
  }
}

void ZeroRedundancyOptimizer::take_part(Join& join) {
  shards_.take_seat(join.add([this] { step(); }, [this](bool) { has_left_a_join_ = true; }));
}

void ZeroRedundancyOptimizer::consolidate_state_dict(int to) {
  PLAIT_CHECK_AS(ValueError, to >= 0 && to < group_.size(),
                 "consolidate_state_dict: expected a rank from 0 to {}, but got {}",
                 group_.size() - 1, to);
  agree("consolidate_state_dict", fmt::format("to {}", to), group_);
  const Group group = group_for_gradients(kName, group_);
  const bool has_others = group.state()->is_connected();
  if (group.rank() != to) {
    if (has_others) send_checkpoint(optimizer_->state_dict().at("state"), to, group);
    return;
  }
  Checkpoint::Dict others;
  for (int rank = 0; has_others && rank < group.size(); ++rank) {
    if (rank == to) continue;
    const Checkpoint part = receive_checkpoint(rank, group);
    std::ranges::copy(part.entries(), std::back_inserter(others));
  }
  consolidated_ = std::move(others);
}

Checkpoint ZeroRedundancyOptimizer::state_dict() const {
  PLAIT_CHECK(consolidated_ || group_.size() == 1,
              "{}: the state is not consolidated on this rank; first call "
              "consolidate_state_dict({}) on every rank",
              kName, group_.rank());
  const Checkpoint own = optimizer_->state_dict();
  Checkpoint::Dict state = consolidated_.value_or(Checkpoint::Dict());
  std::ranges::copy(own.at("state").entries(), std::back_inserter(state));
  std::ranges::sort(state, {}, &Checkpoint::Dict::value_type::first);
  return with_state(own, std::move(state));
}

void ZeroRedundancyOptimizer::load_state_dict(const Checkpoint& state) {
  Checkpoint::Dict own = state.at("state").entries();
  size_t next = 0;
  for (const Checkpoint& group : state.at("param_groups").items()) {
    for (const Checkpoint& number : group.at("params").items()) {
      // The optimizer refuses a state with too many.
      if (next == parameters_.size() || shards_.owns(parameters_[next++])) continue;
      const Checkpoint::Key key = number.as<int64_t>();
      std::erase_if(own, [&](const auto& entry) { return entry.first == key; });
    }
  }
  optimizer_->load_state_dict(with_state(state, std::move(own)));
  consolidated_.reset();
}

}  // namespace plait::distributed

#include "distributed/spatial/routes.h"

#include <numeric>
#include <utility>

#include "distributed/communicate.h"
#include "distributed/spatial/segments.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/scatter.h"
#include "plait/ops/views.h"

namespace plait::distributed {

Routes::Routes(std::string_view op, const Tiling& table, const Tensor& addresses, Axes axes)
    : op_(op), grid_(*table.grid), axes_(axes) {
  const Segments segments(Layout::contiguous(table.shape), table);
  const int64_t ranks = grid_.count(axes);
  const int line = grid_.rank_at(grid_.coordinates, ~axes);
  std::vector<std::vector<int64_t>> places(ranks);
  int64_t next = 0;
  for (const int64_t address : addresses.to_vector<int64_t>()) {
    const Dims owner = segments.owner_of(address);
    if (grid_.rank_at(owner, ~axes) == line) places[grid_.rank_at(owner, axes)].push_back(next);
    ++next;
  }
  std::vector<int64_t> order;
  for (std::vector<int64_t>& some : places) {
    named_there_.push_back(std::ssize(some));
    order.insert(order.end(), some.begin(), some.end());
    some = {};
  }
  order_ = tensor(std::exchange(order, {})).to(addresses.device());

  const Dims one_each = Dims::filled(ranks, 1);
  const Tensor counts = tensor(std::vector(named_there_.begin(), named_there_.end()));
  for (const int64_t count : exchange(counts, one_each, one_each).to_vector<int64_t>()) {
    named_here_.push_back(count);
  }
  std::vector<int64_t> offsets = to_owners(addresses).to_vector<int64_t>();
  for (int64_t& offset : offsets) offset = segments.offset_in_tile(offset);
  offsets_ = tensor(offsets).to(addresses.device());
}

Tensor Routes::to_owners(const Tensor& values) const {
  return exchange(index_select(values, 0, order_), named_there_, named_here_);
}

Tensor Routes::from_owners(const Tensor& values) const {
  const Tensor arrived = exchange(values, named_here_, named_there_);
  return index_copy_(empty_like(arrived), 0, order_, arrived);
}

Tensor Routes::exchange(const Tensor& values, const Dims& sent, const Dims& received) const {
  Dims shape = values.shape();
  shape[0] = std::reduce(received.begin(), received.end());
  Tensor result = empty(shape, values.options());
  Plan plan{"lookup", joined(op_, grid_.group), false, std::string(op_)};
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (int64_t rank = 0, from = 0, to = 0; rank < sent.rank(); ++rank) {
    const Tensor given = values.narrow(0, std::exchange(from, from + sent[rank]), sent[rank]);
    const Tensor taken = result.narrow(0, std::exchange(to, to + received[rank]), received[rank]);
    const Dims place = grid_.place_of(rank, axes_);
    if (place == grid_.coordinates) {
      taken.copy_(given);
      continue;
    }
    const auto add = [&](Step::Kind kind, const Tensor& part, auto& slots, auto& parts) {
      if (part.numel() == 0) return;
      plan.add_message(kind, slots.emplace_back(plan.add(parts.emplace_back(part))),
                       grid_.rank_at(place), Plan::kTile,
                       fmt::format("{} of {}", op_, describe(part)));
    };
    add(Step::Kind::Receive, taken, plan.outputs, outputs);
    add(Step::Kind::Send, given, plan.inputs, inputs);
  }
  if (!plan.moves.empty()) start(std::move(plan), inputs, outputs).wait();
  return result;
}

}  // namespace plait::distributed

#include "distributed/spatial/routes.h"

#include <numeric>
#include <utility>

#include "distributed/spatial/exchange.h"
#include "distributed/spatial/segments.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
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
  Exchange messages("lookup", std::string(op_), grid_);
  for (int64_t rank = 0, from = 0, to = 0; rank < sent.rank(); ++rank) {
    const Tensor given = values.narrow(0, std::exchange(from, from + sent[rank]), sent[rank]);
    const Tensor taken = result.narrow(0, std::exchange(to, to + received[rank]), received[rank]);
    const Dims place = grid_.place_of(rank, axes_);
    if (place == grid_.coordinates) {
      taken.copy_(given);
    } else {
      messages.receive(place, {&taken, 1});
      messages.send(place, {&given, 1});
    }
  }
  messages.start();
  messages.wait();
  return result;
}

}  // namespace plait::distributed

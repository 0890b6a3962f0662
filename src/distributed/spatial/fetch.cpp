#include "distributed/spatial/fetch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "distributed/communicate.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/reshuffle.h"

namespace plait::distributed {
namespace {

/// The other ranks along `axes` whose part of `tiling` meets `box`.
std::vector<Dims> ranks_meeting(const Tiling& tiling, const Box& box, Axes axes) {
  const Grid& grid = *tiling.grid;
  if (is_empty(box)) return {};
  std::vector<Dims> places = {grid.coordinates};
  const auto spread = [&](Axes along, const Cut* cut) {
    for (const Dims& before : std::exchange(places, {})) {
      for (int64_t i = 0; i < grid.count(along); ++i) {
        Dims place = grid.place_of(i, along, before);
        if (cut == nullptr || !(tiling.part_at(*cut, place) & box[cut->dim]).empty()) {
          places.push_back(std::move(place));
        }
      }
    }
  };
  for (const Cut& cut : tiling.cuts) spread(cut.axes & axes, &cut);
  spread(axes & ~tiling.axes(), nullptr);
  std::erase_if(places, [&](const Dims& place) {
    return place == grid.coordinates || is_empty(overlap(tiling.box_at(place), box));
  });
  return places;
}

/// The cuts that `wanted` makes in this rank's tile, if it only adds some in other dimensions.
std::optional<Tiling> within_tile(const Tiles& source, const Tiling& wanted) {
  Tiling further{wanted.grid, source.local.shape()};
  std::vector<Cut> kept;
  for (const Cut& cut : wanted.cuts) {
    (source.tiling.cut_of(cut.dim) != nullptr ? kept : further.cuts).push_back(cut);
  }
  return kept == source.tiling.cuts ? std::optional(std::move(further)) : std::nullopt;
}

}  // namespace

Fetch::Fetch(std::string_view op, const Tiles& source, const Tiling& wanted)
    : own_(source.piece()) {
  const Tiling& held = source.tiling;
  if (held.cuts.empty() || held.cuts == wanted.cuts) return;
  const DType dtype = source.local.dtype();
  Exchange& exchange =
      exchange_.emplace("halo_exchange", fmt::format("{} of {}", op, describe(dtype, held.shape)),
                        *held.grid, layout_for_travel);
  for (const Dims& place : ranks_meeting(held, wanted.own_box(), held.axes())) {
    const Box box = overlap(held.box_at(place), wanted.own_box());
    arrived_.push_back({blank({layout_for_travel(shape_of(box)), dtype}, source.local), box});
    exchange.receive(place, std::array{arrived_.back().values}, " at " + to_string(box));
  }
  for (const Dims& place : ranks_meeting(wanted, own_.box, held.axes())) {
    const Box box = overlap(wanted.box_at(place), own_.box);
    exchange.send(place, std::array{own_.at(box)}, " at " + to_string(box));
  }
  exchange.start();
}

const std::vector<Piece>& Fetch::arrived() {
  if (exchange_) exchange_->wait();
  return arrived_;
}

void Fetch::paste(const Piece& destination) {
  const auto copy = [&](const Piece& piece) {
    const Box shared = overlap(piece.box, destination.box);
    if (!is_empty(shared)) destination.at(shared).copy_(piece.at(shared));
  };
  copy(own_);
  std::ranges::for_each(arrived(), copy);
}

Tensor Fetch::assemble(const Box& box) {
  if (std::ranges::equal(own_.box, box, &Range::contains)) {
    arrived();
    return own_.at(box);
  }
  const Tensor& model = own_.values;
  const Piece whole{
      blank(ResultSpec::image_like(model, shape_of(box), model.dtype(), Packing::LikeInputs),
            model),
      box};
  paste(whole);
  return whole.values;
}

Tensor fetched(std::string_view op, const Tiles& source, const Tiling& wanted) {
  if (source.tiling.cuts == wanted.cuts) return source.local;
  if (source.tiling.has_boxes() && wanted.has_boxes()) {
    return Fetch(op, source, wanted).assemble(wanted.own_box());
  }
  if (const std::optional<Tiling> further = within_tile(source, wanted)) {
    const Tiling fine = further->unmerged();
    const Piece tile{source.local.view(fine.shape), whole_box(fine.shape)};
    return tile.at(fine.own_box()).reshape(wanted.own_shape());
  }
  const Layout whole = Layout::contiguous(wanted.shape);
  return read_view(op, Segments(whole, source.tiling), source.local.contiguous(), whole, wanted);
}

Tiles retiled(std::string_view op, const Tiles& source, const Tiling& wanted) {
  return {fetched(op, source, wanted), wanted};
}

}  // namespace plait::distributed

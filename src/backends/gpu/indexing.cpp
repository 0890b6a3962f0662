// Gathers and scatters. Unless they are known to be sound, indices are checked before anything is
// written, which waits for the device.
// A scatter sorts its values by their destination, so that one thread combines those of each
// element, in the CPU's order.

#include "ops/attributes/indexing.h"

#include <algorithm>

#include "backends/gpu/kernels.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

/// `loops` has a size and three strides for each dimension, the fastest first.
constexpr std::string_view kWalk = R"(
#define WALK(number) \
  long in_table = 0, in_offsets = 0, in_values = 0; \
  for (Index d = 0, rest = number; d < rank; ++d) { \
    GLOBAL const long* loop = AS(long, loops) + 4 * d; \
    const Index size = (Index)loop[0], place = rest % size; \
    rest /= size; \
    in_table += place * loop[1]; \
    in_offsets += place * loop[2]; \
    in_values += place * loop[3]; \
  }
)";

constexpr Source kGather{Shape::Each, R"(
    WALK(i)
    move_element(values, in_values, table, in_table + AS(long, offsets)[in_offsets], table_type);)",
                         kWalk};

constexpr Source kDestinations{Shape::Each, R"(
    WALK(i)
    AS(long, keys)[i] = in_table + AS(long, offsets)[in_offsets];
    AS(long, payloads)[i] = in_values;)",
                               kWalk};

constexpr Source kScatter{Shape::Each, R"(
    Index entry = i / width;
    const long key = AS(long, keys)[entry];
    if (!distinct && entry > 0 && AS(long, keys)[entry - 1] == key) continue;
    WALK(i % width)
    Index end = entry + 1;
    if (!distinct && end < entries && AS(long, keys)[end] == key) {
      for (Index beyond = entries; end < beyond;) {
        const Index middle = end + (beyond - end) / 2;
        if (AS(long, keys)[middle] == key) end = middle + 1;
        else beyond = middle;
      }
    }
    if (how == NONE) {
      move_element(table, key + in_table, values, AS(long, payloads)[end - 1] + in_values, table_type);
      continue;
    }
    T total = LOAD(table, key + in_table);
#pragma unroll 8
    for (; entry < end; ++entry) total = (T)reduce(how, total, LOAD(values, AS(long, payloads)[entry] + in_values));
    STORE(table, key + in_table, total);)",
                          kWalk};

/// The distance into the table that the indices give, over the dimensions along which they vary.
TensorView checked_offsets(Context& context, const IndexMap& map, const TensorView& table,
                           ViewSpan indices) {
  const auto in = Expr::input;
  static const Program& is_stray = program_of(in(0) < in(1) || in(0) >= in(2));
  // Clamped, since a write that plait does not see could spoil even indices that were sound.
  static const Program& advance =
      program_of(in(3) + max(min(where(in(0) < 0, in(0) + in(1), in(0)), in(1) - 1), 0) * in(2));
  const bool checks = !context.job().has_sound_indices;
  const Dims shape = map.varying_shape(indices);
  const TensorView offsets = context.scratch(shape, DType::Int64);
  const TensorView strays = context.scratch(std::ssize(indices), DType::Int64);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const TensorView index = map.spread_over(shape, indices[i]);
    const int64_t size = table.shape[map.indexed[i]];
    context.map(
        advance, DType::Int64,
        {index, {size}, {table.strides[map.indexed[i]]}, {i > 0 ? offsets : TensorView(), 0}},
        offsets);
    if (!checks) continue;
    context.reduce(is_stray, Reducer::Max, DType::Int64, shape,
                   {index, {map.rules.wraps ? -size : 0}, {size}},
                   reshaped(narrowed(strays, 0, i, 1), Dims::filled(shape.size(), 1)));
  }
  if (!checks) return offsets;
  const std::vector<int64_t> found = context.read_integers(strays);
  if (const size_t i = std::ranges::find(found, 1) - found.begin(); i < found.size()) {
    map.fail_first(map.indexed[i], table.shape[map.indexed[i]],
                   context.read_integers(map.spread_over(shape, indices[i])));
  }
  return offsets;
}

/// Some of the selection's dimensions, as WALK takes them.
struct Walk {
  /// `dims` go from the slowest to the fastest.
  Walk(const IndexMap& map, const Dims& dims, const Layout& table, const Layout& offsets,
       const Layout& values) {
    for (int64_t i = dims.rank(); i-- > 0;) {
      const int64_t dim = dims[i];
      if (map.shape[dim] == 1) continue;
      const int64_t follower = map.follows[dim];
      loops.insert(loops.end(),
                   {map.shape[dim], follower == IndexMap::kNone ? 0 : table.strides[follower],
                    offsets.shape[dim] == 1 ? 0 : offsets.strides[dim], values.strides[dim]});
      count *= map.shape[dim];
    }
  }

  Launch& bind(Context& context, Launch&& launch) const {
    return launch.array("loops", context.constant(loops)).index("rank", std::ssize(loops) / 4);
  }

  std::vector<int64_t> loops;
  int64_t count = 1;
};

void gather(Context& context, const GatherAttributes& attributes, ViewSpan inputs,
            ViewSpan outputs) {
  const TensorView offsets = checked_offsets(context, attributes.map, inputs[0], inputs.subspan(1));
  const Walk walk(attributes.map, stride_order(outputs[0].strides), inputs[0], offsets, outputs[0]);
  walk.bind(context, {context, DType::Int32})
      .array("table", inputs[0])
      .array("offsets", offsets)
      .array("values", outputs[0])
      .each(kGather, walk.count);
}

Reducer reducer_for(Combine combine) {
  constexpr std::array kReducers = {Reducer::None, Reducer::Sum, Reducer::Product, Reducer::Max,
                                    Reducer::Min};
  return kReducers[static_cast<size_t>(combine)];
}

void scatter(Context& context, const ScatterAttributes& attributes, ViewSpan inputs,
             ViewSpan outputs) {
  const IndexMap& map = attributes.map;
  const TensorView& table = outputs[0];
  const bool is_empty = map.shape.product() == 0;
  const TensorView offsets =
      is_empty ? TensorView() : checked_offsets(context, map, table, inputs.subspan(2));
  if (address_of(inputs[0]) != address_of(table)) context.copy(table, inputs[0]);
  if (is_empty) return;

  // Along the dimensions that only the table follows, whole rows move together.
  Dims colliding;
  Dims rows;
  for (int64_t dim = 0; dim < map.shape.rank(); ++dim) {
    (map.follows[dim] == IndexMap::kNone || offsets.shape[dim] > 1 ? colliding : rows)
        .push_back(dim);
  }
  std::ranges::sort(rows, std::greater(),
                    [&](int64_t dim) { return table.strides[map.follows[dim]]; });
  const Layout values = inputs[1].broadcast_to(map.shape);
  const Walk entries(map, colliding, table, offsets, values);
  const Walk row(map, rows, table, offsets, values);
  Keyed destinations{context.scratch({1, entries.count}, DType::Int64),
                     context.scratch({1, entries.count}, DType::Int64)};
  entries.bind(context, {context, DType::Int32})
      .array("offsets", offsets)
      .array("keys", destinations.keys)
      .array("payloads", destinations.payloads)
      .each(kDestinations, entries.count);
  const bool needs_no_order =
      map.distinct || (attributes.combine == Combine::Overwrite && inputs[1].numel() == 1);
  if (!needs_no_order) destinations = sort_rows(context, destinations);
  row.bind(context, {context, compute_dtype(table.dtype)})
      .array("table", table)
      .array("values", inputs[1])
      .array("keys", destinations.keys)
      .array("payloads", destinations.payloads)
      .index("entries", entries.count)
      .index("width", row.count)
      .index("distinct", needs_no_order ? 1 : 0)
      .index("how", static_cast<int64_t>(reducer_for(attributes.combine)))
      .each(kScatter, entries.count * row.count);
}

const KernelRegistration<GatherAttributes, gather> kGatherKernel;
const KernelRegistration<ScatterAttributes, scatter> kScatterKernel;

}  // namespace
}  // namespace plait::gpu

#include "tiled/parts.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "distributed/spatial/window.h"
#include "ops/attributes/batch_norm.h"
#include "ops/attributes/convolution.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/flip.h"
#include "ops/attributes/indexing.h"
#include "ops/attributes/join.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/pad.h"
#include "ops/attributes/pooling.h"
#include "ops/attributes/reduction.h"
#include "ops/attributes/resampling.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/scan.h"
#include "ops/attributes/softmax.h"
#include "ops/attributes/sort.h"

namespace plait::tiled {
namespace {

using distributed::whole_box;
using distributed::window_of;
using Nodes = std::vector<Node>;

template <typename Attributes>
const Attributes& attributes_of(const Node& node) {
  return distributed::attributes_of<Attributes>(*node.kernel);
}

const Dims& shape_of(const Ref& ref) { return ref.layout.shape; }

void narrow(Ref& ref, const Box& box) { ref.layout = narrowed(ref.layout, box); }

void narrow(Ref& ref, int64_t dim, Range range) {
  ref.layout = ref.layout.narrowed(dim, range.begin, range.size());
}

/// For an operand that broadcasts against the first `rank` dimensions of the box, but for its last
/// `own` ones.
void narrow_broadcast(Ref& ref, const Box& box, int64_t rank, int64_t own = 0) {
  const int64_t shared = ref.layout.rank() - own;
  for (int64_t d = 0; d < shared; ++d) {
    if (shape_of(ref)[d] != 1) narrow(ref, d, box[rank - shared + d]);
  }
}

/// With other attributes, and with results that are narrowed to `box`.
template <typename Attributes>
Node changed(Node node, const Attributes& attributes, const Box& box) {
  node.kernel = distributed::with_attributes(*node.kernel, attributes);
  for (Ref& output : node.outputs) narrow(output, box);
  return node;
}

DimSet dims_where(const Node& node, const auto& holds) {
  DimSet dims;
  for (int64_t d = 0; d < outputs_of(node)[0].layout.rank(); ++d) {
    if (holds(d)) dims.insert(d);
  }
  return dims;
}

DimSet all_dims(const Node& /*node*/) { return DimSet::all(); }

DimSet all_but_channels(const Node& node) {
  return dims_where(node, [](int64_t dim) { return dim != 1; });
}

Node loop_part(Node node, const Box& box) {
  Loop& loop = node.loop.value();
  Box indices = whole_box(loop.shape);
  for (int64_t d = 0; d < loop.shape.rank(); ++d) {
    const bool is_reduced = shape_of(loop.outputs[0])[d] != loop.shape[d];
    if (!is_reduced) indices[d] = box[d];
  }
  loop.shape = distributed::shape_of(indices);
  for (Ref& input : loop.inputs) narrow(input, indices);
  for (Ref& output : loop.outputs) narrow(output, box);
  return node;
}

/// For kernels whose first input and results run together along the free dimensions.
Nodes in_step(const Node& node, const Box& box) {
  Node part = node;
  const DimSet free = free_dims(node);
  for (int64_t d = 0; d < std::ssize(box); ++d) {
    if (!free.contains(d)) continue;
    narrow(part.inputs[0], d, box[d]);
    for (Ref& output : part.outputs) narrow(output, d, box[d]);
  }
  return {part};
}

template <typename Attributes, bool kIsTransposed>
Nodes convolution(const Node& node, const Box& box) {
  const ConvolutionGeometry& whole = attributes_of<Attributes>(node).geometry;
  Box result = box;
  Box source = whole_box(shape_of(node.inputs[0]));
  source[0] = box[0];
  for (int64_t dim = 2; dim < std::ssize(box); ++dim) {
    const Range all{0, shape_of(node.outputs[0])[dim]};
    Range& part = result[dim];
    if (kIsTransposed) {
      // The fastest kernels want every tile to meet the strides as the whole does.
      const int64_t stride = whole.stride[dim - 2];
      part = all & Range{part.begin / stride * stride, ceil_div(part.end, stride) * stride};
    }
    // A kernel needs an input, so a part that reads only padding grows until it has one.
    for (; part != all; part = all & Range{part.begin - 1, part.end + 1}) {
      const Range read = kIsTransposed ? distributed::read_by_transpose(whole, dim, part)
                                       : window_of(whole, dim).inputs_of(part);
      if (read.empty()) continue;
      source[dim] = read;
      break;
    }
  }
  Node part = changed(node,
                      Attributes{kIsTransposed ? distributed::between(whole, result, source)
                                               : distributed::between(whole, source, result)},
                      result);
  narrow(part.inputs[0], source);
  return {part};
}

/// Pooling and resampling.
template <typename Attributes>
Nodes windows(const Node& node, const Box& box) {
  Attributes attributes = attributes_of<Attributes>(node);
  Box source = box;
  for (int64_t dim = 2; dim < std::ssize(box); ++dim) {
    auto& axis = *(attributes.axes.end() - std::ssize(box) + dim);
    if (box[dim].size() == axis.output) {
      source[dim] = {0, axis.input};
      continue;
    }
    source[dim] = window_of(axis, node.inputs[0].dtype).inputs_of(box[dim]);
    axis = distributed::between(axis, source[dim], box[dim]);
  }
  Node part = changed(node, attributes, box);
  narrow(part.inputs[0], source);
  return {part};
}

/// A copy for each side, since the two ends of the input are far apart.
Nodes wrapped_around(const Node& node, const Box& box) {
  const auto& attributes = attributes_of<PadAttributes>(node);
  std::vector<std::pair<Ref, Ref>> copies = {{node.outputs[0], node.inputs[0]}};
  for (int64_t dim = 0; dim < std::ssize(box); ++dim) {
    const PadAxis axis = attributes.axis(shape_of(node.inputs[0]), dim);
    for (const auto& unsplit : std::exchange(copies, {})) {
      for (const Range side : {Range{0, axis.begin()}, Range{axis.begin(), axis.end()},
                               Range{axis.end(), axis.output_size}}) {
        const Range part = side & box[dim];
        if (part.empty()) continue;
        auto& [destination, source] = copies.emplace_back(unsplit);
        narrow(destination, dim, part);
        narrow(source, dim, part.shifted(axis.source(part.begin) - part.begin));
      }
    }
  }
  Nodes parts;
  for (const auto& [destination, source] : copies) parts.push_back(copy_node(destination, source));
  return parts;
}

Nodes pad(const Node& node, const Box& box) {
  const auto& whole = attributes_of<PadAttributes>(node);
  if (whole.mode == PadMode::Circular) return wrapped_around(node, box);
  PadAttributes local = whole;
  local.shape = distributed::shape_of(box);
  Box source = whole_box(shape_of(node.inputs[0]));
  for (int64_t dim = 0; dim < std::ssize(box); ++dim) {
    const PadAxis axis = whole.axis(shape_of(node.inputs[0]), dim);
    // With the input's edge wherever the part has a border, so that it reflects at the same place.
    Range read{axis.input_size, 0};
    for (const int64_t end : {box[dim].begin, box[dim].end - 1}) {
      const int64_t nearest =
          std::min(std::max<int64_t>(end - axis.before, 0), axis.input_size - 1);
      for (const int64_t position : {nearest, axis.source(end)}) {
        if (position < 0) continue;
        read = {std::min(read.begin, position), std::max(read.end, position + 1)};
      }
    }
    source[dim] = read;
    local.before[dim] += read.begin - box[dim].begin;
  }
  Node part = changed(node, local, box);
  narrow(part.inputs[0], source);
  return {part};
}

Nodes cat(const Node& node, const Box& box) {
  const int64_t dim = attributes_of<CatAttributes>(node).dim;
  Node part = node;
  narrow(part.outputs[0], box);
  int64_t start = 0;
  for (Ref& input : std::exchange(part.inputs, {})) {
    if (input.layout.numel() == 0) continue;
    const int64_t size = shape_of(input)[dim];
    Box own = box;
    own[dim] = box[dim].shifted(-start) & Range{0, size};
    start += size;
    if (!is_empty(own)) narrow(part.inputs.emplace_back(std::move(input)), own);
  }
  return {part};
}

Nodes flip(const Node& node, const Box& box) {
  Node part = node;
  narrow(part.outputs[0], box);
  for (int64_t dim = 0; dim < std::ssize(box); ++dim) {
    const int64_t size = shape_of(node.inputs[0])[dim];
    const bool is_flipped = attributes_of<FlipAttributes>(node).dims.contains(dim);
    narrow(part.inputs[0], dim,
           is_flipped ? Range{size - box[dim].end, size - box[dim].begin} : box[dim]);
  }
  return {part};
}

Nodes matmul(const Node& node, const Box& box) {
  const auto& product = attributes_of<MatmulAttributes>(node);
  const int64_t rank = std::ssize(box);
  Node part = node;
  narrow(part.outputs[0], box);
  Ref& a = part.inputs[0];
  Ref& b = part.inputs[1];
  for (Ref* factor : {&a, &b}) narrow_broadcast(*factor, box, rank - 2, 2);
  narrow(a, a.layout.rank() - (product.transpose_a ? 1 : 2), box[rank - 2]);
  narrow(b, b.layout.rank() - (product.transpose_b ? 2 : 1), box[rank - 1]);
  if (part.inputs[2].defined()) narrow(part.inputs[2], 0, box[rank - 1]);
  return {part};
}

/// Narrows the table and the indices of a gather or a scatter to a box of its selection.
void select(Refs& inputs, size_t first_index, IndexMap& map, const Box& box) {
  map.shape = distributed::shape_of(box);
  for (int64_t d = 0; d < map.shape.rank(); ++d) {
    if (map.follows[d] != IndexMap::kNone) narrow(inputs[0], map.follows[d], box[d]);
  }
  for (size_t i = 1; i < inputs.size(); ++i) {
    narrow_broadcast(inputs[i], box, map.shape.rank() - (i < first_index ? 0 : map.trailing_dims));
  }
}

Nodes gather(const Node& node, const Box& box) {
  GatherAttributes attributes = attributes_of<GatherAttributes>(node);
  Node part = node;
  select(part.inputs, 1, attributes.map, box);
  return {changed(part, attributes, box)};
}

/// Those of the table that the selection has too, and all of.
DimSet scattered_alike(const Node& node) {
  const IndexMap& map = attributes_of<ScatterAttributes>(node).map;
  return dims_where(node, [&](int64_t dim) {
    const int64_t* followed = std::ranges::find(map.follows, dim);
    return followed != map.follows.end() &&
           map.shape[followed - map.follows.begin()] == shape_of(node.outputs[0])[dim];
  });
}

Nodes scatter(const Node& node, const Box& box) {
  ScatterAttributes attributes = attributes_of<ScatterAttributes>(node);
  Box selection = whole_box(attributes.map.shape);
  for (size_t d = 0; d < selection.size(); ++d) {
    const int64_t follower = attributes.map.follows[d];
    if (follower != IndexMap::kNone) selection[d] = selection[d] & box[follower];
  }
  Node part = node;
  select(part.inputs, 2, attributes.map, selection);
  // The table may be larger than the selection.
  part.inputs[0].layout = narrowed(node.inputs[0].layout, box);
  return {changed(part, attributes, box)};
}

Nodes arange(const Node& node, const Box& box) {
  ArangeAttributes attributes = attributes_of<ArangeAttributes>(node);
  const auto start_in = [&]<typename T>(T first) -> Scalar {
    return attributes.start.as<T>() + first * attributes.step.as<T>();
  };
  attributes.start = is_integer(node.outputs[0].dtype)
                         ? start_in(box[0].begin)
                         : start_in(static_cast<double>(box[0].begin));
  return {changed(node, attributes, box)};
}

struct Rule {
  DimSet (*free_dims)(const Node&);
  Nodes (*parts)(const Node&, const Box&);
  bool is_local = false;
};

template <typename Attributes>
std::pair<std::string_view, Rule> along_one_dim() {
  const auto others = [](const Node& node) {
    return dims_where(node, [&](int64_t d) { return d != attributes_of<Attributes>(node).dim; });
  };
  return {Attributes::kName, {others, in_step}};
}

DimSet layer_rows(const Node& node) {
  const int64_t rows = node.inputs[0].layout.rank() - attributes_of<LayerNormAttributes>(node).rank;
  return dims_where(node, [&](int64_t dim) { return dim < rows; });
}

DimSet samples(const Node& node) {
  return dims_where(node, [](int64_t dim) { return dim == 0; });
}

/// Null if there is none.
const Rule* rule_for(const Node& node) {
  using Transposed = ConvolutionDataGradientAttributes;
  static const auto& rules = *new std::unordered_map<std::string_view, Rule>{
      {ConvolutionAttributes::kName,
       {all_but_channels, convolution<ConvolutionAttributes, false>, true}},
      {Transposed::kName, {all_but_channels, convolution<Transposed, true>, true}},
      {MaxPoolAttributes::kName, {all_dims, windows<MaxPoolAttributes>}},
      {AvgPoolAttributes::kName, {all_dims, windows<AvgPoolAttributes>}},
      {ResampleAttributes::kName, {all_dims, windows<ResampleAttributes>, true}},
      {PadAttributes::kName, {all_dims, pad, true}},
      {CatAttributes::kName, {all_dims, cat, true}},
      {FlipAttributes::kName, {all_dims, flip, true}},
      {MatmulAttributes::kName, {all_dims, matmul}},
      {GatherAttributes::kName, {all_dims, gather}},
      {ScatterAttributes::kName, {scattered_alike, scatter}},
      {ArangeAttributes::kName, {all_dims, arange, true}},
      {BatchNormAttributes::kName, {all_but_channels, in_step, true}},
      {LayerNormAttributes::kName, {layer_rows, in_step}},
      {GroupNormAttributes::kName, {samples, in_step}},
      along_one_dim<SoftmaxAttributes>(),
      along_one_dim<ExtremeAttributes>(),
      along_one_dim<SortAttributes>(),
      along_one_dim<ScanAttributes>(),
      along_one_dim<RunningExtremeAttributes>(),
  };
  const std::optional<KernelUse> use = node.kernel->kernel_use();
  const auto* resample = attributes_if<ResampleAttributes>(node);
  if (!use || (resample != nullptr && resample->transposed)) return nullptr;
  const auto found = rules.find(use->name);
  return found == rules.end() ? nullptr : &found->second;
}

}  // namespace

DimSet free_dims(const Node& node) {
  if (node.loop) return DimSet::all();
  const Rule* rule = rule_for(node);
  return rule != nullptr ? rule->free_dims(node) : DimSet();
}

bool is_local(const Node& node) {
  if (node.loop) return node.loop->reducer == Reducer::None;
  const Rule* rule = rule_for(node);
  return rule != nullptr && rule->is_local;
}

std::vector<Node> parts_for(const Node& node, const Box& box) {
  if (node.loop) return {loop_part(node, box)};
  const Rule* rule = rule_for(node);
  return rule != nullptr ? rule->parts(node, box) : Nodes{node};
}

}  // namespace plait::tiled

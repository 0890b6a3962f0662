#include "tiled/schedule.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/blocked.h"
#include "core/dispatch.h"
#include "core/expression.h"
#include "ops/attributes/batch_norm.h"
#include "ops/attributes/require.h"
#include "ops/attributes/sample_norm.h"
#include "tiled/parts.h"

namespace plait::tiled {
namespace {

/// A pooling with at most so many windows is collected window by window.
constexpr int64_t kMostWindows = 256;
/// How many times as much a node's result depends on as its input does. Beyond the first the node
/// is worth a pass, and beyond the second it is to blame if no tiles fit.
constexpr double kFar = 1.25;
constexpr double kVeryFar = 8;
/// A statistic is collected in float64, beside a count.
constexpr int64_t kBytesWhileCollected = 16;

/// With dimensions of size 1 after its own, up to `rank`.
Ref extended(Ref ref, int64_t rank) {
  while (ref.defined() && ref.layout.rank() < rank) {
    ref.layout = split(ref.layout, ref.layout.rank() - 1, 1);
  }
  return ref;
}

/// With its channels, which are dimension `dim`, split into groups.
Ref grouped(Ref ref, int64_t dim, int64_t groups) {
  if (ref.defined()) ref.layout = split(ref.layout, dim, ref.layout.shape[dim] / groups);
  return ref;
}

/// Goes through the nodes in order, and replaces those that reach too far.
class Scheduler {
 public:
  Scheduler(Schedule& schedule, std::optional<Limits> limits)
      : schedule_(schedule),
        whole_(schedule.whole),
        limits_(limits),
        is_read_(holds_result(whole_.ir)) {
    for (const Node& node : whole_.ir.nodes) {
      each_read(node, [&](const Ref& ref) { is_read_[ref.buffer] = true; });
    }
  }

  void run() {
    for (Node& node : std::exchange(whole_.ir.nodes, {})) visit(std::move(node));
    size_t last = std::max<size_t>(schedule_.passes.size(), 1) - 1;
    for (const Ref& result : whole_.ir.results) last = std::max(last, first_pass(result.buffer));
    schedule_.passes.resize(last + 1);
    for (size_t i = 0; i < whole_.ir.results.size(); ++i) {
      const Ref result = whole_.ir.results[i];
      if (result.layout.numel() == 0) continue;
      const Ref sink = whole_.add(Buffer::Kind::Temporary, Layout::contiguous(result.layout.shape),
                                  result.dtype, whole_.device_of(result));
      schedule_.passes[last].push_back({.wish = now(copy_node(sink, result)), .output = i});
    }
  }

 private:
  Wish now(Node node) const { return {whole_.ir.nodes.size(), std::move(node)}; }

  /// The first pass that can compute the buffer.
  size_t& first_pass(BufferId buffer) {
    first_passes_.resize(whole_.ir.buffers.size());
    return first_passes_[buffer];
  }

  size_t first_pass(const Node& node) {
    size_t pass = 0;
    each_read(node, [&](const Ref& ref) { pass = std::max(pass, first_pass(ref.buffer)); });
    return pass;
  }

  void append(Node node) {
    const size_t pass = first_pass(node);
    each_write(node, [&](const Ref& ref) {
      first_pass(ref.buffer) = std::max(first_pass(ref.buffer), pass);
    });
    whole_.ir.nodes.push_back(std::move(node));
  }

  void visit(Node node) {
    if (limits_ && !is_local(node) && !inputs_of(node).empty()) {
      const double reach = reach_of_result(node);
      const double ratio = reach / std::max(reach_of_inputs(node), 1.0);
      if (reach >= static_cast<double>(limits_->reach) && ratio > kFar) {
        if (take_out(node)) return;
        if (ratio > kVeryFar) note_obstacle(node, reach);
      }
    }
    const bool checks = attributes_if<RequireAttributes>(node) != nullptr;
    const Ref first = outputs_of(node)[0];
    append(std::move(node));
    // Nothing else would ask for it.
    if (checks) keep(first);
  }

  /// The bytes that one element of the node's results depends on.
  double reach_of_result(const Node& node) const {
    const Box element = middle_of(outputs_of(node)[0].layout.shape, free_dims(node));
    std::vector<Wish> wishes;
    for (Node& part : parts_for(node, element)) wishes.push_back(now(std::move(part)));
    return TileGraph(whole_, std::move(wishes)).bytes();
  }

  /// The same for one element of each input.
  double reach_of_inputs(const Node& node) const {
    Loop reader{.program = {}, .inputs = inputs_of(node)};
    std::erase_if(reader.inputs, [](const Ref& ref) { return !ref.defined(); });
    for (Ref& ref : reader.inputs) ref.layout = narrowed(ref.layout, middle_of(ref.layout.shape));
    return TileGraph(whole_, {now({.name = node.name, .loop = reader})}).bytes();
  }

  void note_obstacle(const Node& node, double reach) {
    const auto memory = static_cast<double>(limits_.value().memory);
    if (reach < std::max(farthest_, memory / 2)) return;
    farthest_ = reach;
    const Ref& largest = *std::ranges::max_element(inputs_of(node), {}, bytes_of);
    schedule_.obstacle = Obstacle::at(
        node, fmt::format("cannot run tile by tile on a tensor of shape {}, and needs more than {} "
                          "of memory to run on all of it",
                          largest.layout.shape, in_megabytes(memory)));
  }

  /// Has earlier passes do the node's work, unless what they would keep is too large.
  bool take_out(const Node& node) {
    if (node.loop) return take_out_reduction(node);
    if (const auto* norm = attributes_if<GroupNormAttributes>(node)) {
      return take_out_group_norm(node, *norm);
    }
    if (attributes_if<BatchNormStatisticsAttributes>(node) != nullptr) {
      Dims shape = Dims::filled(node.inputs[0].layout.shape.size(), 1);
      shape[1] = node.inputs[0].layout.shape[1];
      return replace(node.outputs, widened(node.inputs[0]), collect_moments(shape));
    }
    if (const auto* pool = attributes_if<AvgPoolAttributes>(node)) {
      return take_out_pooling(node, pool->axes, *pool);
    }
    if (const auto* pool = attributes_if<MaxPoolAttributes>(node)) {
      if (!is_read_[node.outputs[1].buffer]) return take_out_pooling(node, pool->axes, {});
    }
    return take_out_kernel(node);
  }

  bool take_out_reduction(const Node& node) {
    Loop terms = node.loop.value();
    const Reducer reducer = std::exchange(terms.reducer, Reducer::None);
    const Ref total = terms.outputs[0];
    const Ref& model = *std::ranges::max_element(
        terms.inputs, {}, [](const Ref& input) { return input.layout.extent(); });
    terms.outputs[0] = sink_like(model, terms.compute);
    return replace({total}, {.name = node.name, .loop = terms},
                   collect_totals(total.layout.shape, reducer));
  }

  bool take_out_pooling(const Node& node, const PoolAxes& axes,
                        const std::optional<AvgPoolAttributes>& average) {
    const Dims& shape = node.outputs[0].layout.shape;
    const auto is_solid = [](const PoolAxis& axis) { return axis.dilation == 1; };
    return ImageShape::of(shape).positions <= kMostWindows && std::ranges::all_of(axes, is_solid) &&
           replace({node.outputs[0]}, widened(node.inputs[0]),
                   collect_windows(shape, axes, average));
  }

  bool take_out_group_norm(const Node& node, const GroupNormAttributes& norm) {
    const Ref input = grouped(node.inputs[0], 1, norm.groups);
    const int64_t rank = input.layout.rank();
    const Ref mean = extended(node.outputs[1], rank);
    const Ref variance = extended(node.outputs[2], rank);
    if (!replace({mean, variance}, widened(input), collect_moments(mean.layout.shape))) {
      return false;
    }
    const auto per_channel = [&](const Ref& vector) {
      return extended(grouped(vector, 0, norm.groups), rank - 1);
    };
    Dims channels = mean.layout.shape;
    channels[2] = input.layout.shape[2];
    const Ref scale = whole_.add(Buffer::Kind::Temporary, Layout::contiguous(channels), mean.dtype,
                                 whole_.device_of(mean));
    // `absent` stands in for a weight or a bias that is left out.
    const auto compute = [&](const Ref& result, const Expr& formula, Refs inputs, double absent) {
      const std::vector numbers(inputs.size(), absent);
      append({.name = node.name,
              .loop = Loop::of(to_program({&formula, 1}), mean.dtype, Reducer::None,
                               std::move(inputs), numbers, {result})});
    };
    const auto in = Expr::input;
    compute(scale, in(1) / sqrt(in(0) + norm.eps), {variance, per_channel(node.inputs[1])}, 1);
    compute(grouped(node.outputs[0], 1, norm.groups), (in(0) - in(1)) * in(2) + in(3),
            {input, mean, scale, per_channel(node.inputs[2])}, 0);
    return true;
  }

  /// Any kernel can run once if its operands fit, as attention may at a low resolution.
  bool take_out_kernel(Node node) {
    const auto is_streamed = [&](const Ref& ref) {
      return ref.defined() && bytes_of(ref) > 0 && !whole_.is_resident(ref.buffer);
    };
    int64_t bytes = 0;
    each_ref(node, [&](const Ref& ref) { bytes += is_streamed(ref) ? bytes_of(ref) : 0; });
    if (!has_room_for(bytes)) return false;
    for (Ref& input : node.inputs) {
      if (is_streamed(input)) input = keep(input);
    }
    const Refs outputs = node.outputs;
    for (Ref& output : node.outputs) {
      output = whole_.add(Buffer::Kind::Temporary,
                          Layout::dense_like(output.layout.shape, output.layout.strides),
                          output.dtype, whole_.device_of(output));
    }
    append(node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_streamed(outputs[i])) append(copy_node(outputs[i], keep(node.outputs[i])));
    }
    return true;
  }

  bool has_room_for(int64_t bytes) const {
    return schedule_.kept_bytes + bytes <= limits_.value().memory / 2;
  }

  /// Somewhere to write a tensor like `model`, in the order in which that lies in memory.
  Ref sink_like(const Ref& model, DType dtype) {
    const Buffer& buffer = whole_.ir.buffers[model.buffer];
    const std::optional<Layout> packed =
        buffer.is_packed ? channels_last_layout(model.layout, ImageShape::of(buffer.shape))
                         : std::nullopt;
    return whole_.add(Buffer::Kind::Temporary,
                      Layout::dense_like(model.layout.shape, packed.value_or(model.layout).strides),
                      dtype, buffer.device);
  }

  Node widened(const Ref& ref) { return copy_node(sink_like(ref, compute_dtype(ref.dtype)), ref); }

  /// New inputs like `models`, which the collector makes of the loop's result.
  Refs collect(const Refs& models, Node loop, MakeCollector collector) {
    const size_t pass = first_pass(loop);
    Refs kept;
    for (const Ref& model : models) {
      kept.push_back(whole_.add(Buffer::Kind::Input, Layout::contiguous(model.layout.shape),
                                model.dtype, whole_.device_of(model)));
      first_pass(kept.back().buffer) = pass + 1;
      schedule_.kept_bytes += bytes_of(model);
    }
    if (schedule_.passes.size() <= pass) schedule_.passes.resize(pass + 1);
    schedule_.passes[pass].push_back({now(std::move(loop)), std::move(collector), kept});
    return kept;
  }

  Ref keep(const Ref& ref) {
    return collect({ref}, copy_node(sink_like(ref, ref.dtype), ref),
                   collect_values(ref.layout.shape))[0];
  }

  /// Fills `outputs` with what the collector makes of the loop's result, if there is room.
  bool replace(const Refs& outputs, Node loop, MakeCollector collector) {
    int64_t bytes = 0;
    for (const Ref& output : outputs) bytes += kBytesWhileCollected * output.layout.numel();
    if (!has_room_for(bytes)) return false;
    schedule_.kept_bytes += bytes;
    const Refs kept = collect(outputs, std::move(loop), std::move(collector));
    for (size_t i = 0; i < kept.size(); ++i) append(copy_node(outputs[i], kept[i]));
    return true;
  }

  Schedule& schedule_;
  Whole& whole_;
  std::optional<Limits> limits_;
  std::vector<bool> is_read_;
  std::vector<size_t> first_passes_;
  double farthest_ = 0;
};

}  // namespace

Schedule Schedule::of(Whole whole, std::optional<Limits> limits) {
  Schedule schedule{std::move(whole)};
  Scheduler(schedule, limits).run();
  return schedule;
}

std::string in_megabytes(double bytes) { return fmt::format("{:.10g} MB", bytes / 1e6); }

}  // namespace plait::tiled

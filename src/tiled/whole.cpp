#include "tiled/whole.h"

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "core/host.h"
#include "core/interceptor.h"
#include "graph/capture.h"
#include "graph/passes.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/softmax.h"
#include "plait/grad_mode.h"

namespace plait::tiled {
namespace {

/// Has the nodes use a copy of each input that they write, and of each argument. Only that copy's
/// loop then views an argument, with the dimensions that its array has.
void shield_inputs(Whole& whole) {
  graph::Ir& ir = whole.ir;
  const std::vector<int32_t> writes = count_writes(ir);
  std::vector<BufferId> twins(ir.buffers.size(), graph::kNone);
  std::vector<Node> copies;
  for (const Ref& input : ir.inputs) {
    if (writes[input.buffer] == 0 && !whole.homes[input.buffer].argument) continue;
    Buffer twin = ir.buffers[input.buffer];
    twin.kind = Buffer::Kind::Temporary;
    twin.starts_undefined = bytes_of(input) != twin.bytes || twin.bytes == 0;
    twins[input.buffer] = ir.add(std::move(twin));
    if (input.layout.numel() == 0) continue;
    copies.push_back(copy_node({twins[input.buffer], input.dtype, input.layout}, input));
  }
  const auto redirect = [&](Ref& ref) {
    if (twins[ref.buffer] != graph::kNone) ref.buffer = twins[ref.buffer];
  };
  for (Node& node : ir.nodes) each_ref(node, redirect);
  std::ranges::for_each(ir.results, redirect);
  ir.nodes.insert(ir.nodes.begin(), copies.begin(), copies.end());
  whole.homes.resize(ir.buffers.size());
}

/// The size of the rows that a reshape has joined into this dimension, if it has.
std::optional<int64_t> joined_rows(const Layout& view, int64_t dim, const Dims& written_strides) {
  const int64_t stride = view.strides[dim];
  for (const int64_t block : written_strides) {
    if (stride == 0 || block <= stride || block % stride != 0) continue;
    const int64_t row = block / stride;
    if (row < view.shape[dim] && view.shape[dim] % row == 0) return row;
  }
  return std::nullopt;
}

/// Gives a node back the dimensions that a reshape has joined, where it treats those alike.
/// Otherwise a tile that passes through it would have to consist of whole rows.
void unflatten(Node& node, const std::vector<Dims>& written_strides) {
  if (node.loop) {
    for (int64_t dim = 0; dim < node.loop->shape.rank();) {
      std::optional<int64_t> row;
      each_ref(node, [&](const Ref& ref) {
        if (!row) row = joined_rows(ref.layout, dim, written_strides[ref.buffer]);
      });
      if (!row) {
        ++dim;
        continue;
      }
      each_ref(node, [&](Ref& ref) { ref.layout = split(ref.layout, dim, *row); });
      node.loop->shape = split(Layout::contiguous(node.loop->shape), dim, *row).shape;
    }
  }
  const auto* product = attributes_if<MatmulAttributes>(node);
  if (product == nullptr || product->transpose_a || node.inputs[1].layout.rank() != 2) return;
  Ref& rows = node.inputs[0];
  for (int64_t dim = 0; dim + 1 < rows.layout.rank();) {
    if (const auto row = joined_rows(rows.layout, dim, written_strides[rows.buffer])) {
      for (Ref* ref : {&rows, node.outputs.data()}) ref->layout = split(ref->layout, dim, *row);
    } else {
      ++dim;
    }
  }
}

void find_axes(Whole& whole, const Subject& subject) {
  graph::Ir& ir = whole.ir;
  std::vector<Dims> strides(ir.buffers.size());
  std::vector<std::vector<Layout>> views(ir.buffers.size());
  std::vector<int64_t> itemsizes(ir.buffers.size());
  const auto note_strides = [&](const Ref& ref) {
    Dims& known = strides[ref.buffer];
    for (int64_t d = 0; d < ref.layout.rank(); ++d) {
      const int64_t stride = ref.layout.strides[d];
      if (ref.layout.shape[d] > 1 && std::ranges::count(known, stride) == 0) {
        known.push_back(stride);
      }
    }
  };
  std::ranges::for_each(ir.inputs, note_strides);
  for (Node& node : ir.nodes) {
    const Dims result_shape = outputs_of(node)[0].layout.shape;
    unflatten(node, strides);
    each_write(node, note_strides);
    each_ref(node, [&](const Ref& ref) {
      views[ref.buffer].push_back(ref.layout);
      const int64_t before = std::exchange(itemsizes[ref.buffer], itemsize(ref.dtype));
      if (before == 0 || before == itemsize(ref.dtype) || whole.is_resident(ref.buffer)) return;
      subject.refuse({node.name, result_shape, "views memory as a dtype of another size"});
    });
  }
  for (const Ref& result : ir.results) {
    PLAIT_CHECK_AS(NotImplementedError,
                   whole.is_resident(result.buffer) || result.layout.numel() == 0 ||
                       itemsizes[result.buffer] == itemsize(result.dtype),
                   "tiled: expected no result that views memory as a dtype of another size");
    views[result.buffer].push_back(result.layout);
  }
  for (size_t i = 0; i < ir.buffers.size(); ++i) {
    if (itemsizes[i] == 0) continue;
    whole.homes[i].axes = {ir.buffers[i].bytes / itemsizes[i], strides[i], views[i]};
  }
}

void decompose_only(graph::Ir& ir, const std::vector<std::string>& names) {
  std::vector<std::string> kept;
  for (const Node& node : ir.nodes) {
    const std::optional<KernelUse> use = node.kernel ? node.kernel->kernel_use() : std::nullopt;
    if (use && std::ranges::count(names, use->name) == 0) kept.emplace_back(use->name);
  }
  decompose(ir, kept);
}

void check_dtypes(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    PLAIT_CHECK_AS(NotImplementedError, !is_lowered(tensor.dtype()),
                   "tiled: expected inputs and results of no complex or float8 dtype, but got {}",
                   tensor.dtype());
  }
}

[[noreturn]] void fail_at(const Obstacle& obstacle, const std::string& place) {
  fail<NotImplementedError>("tiled: {}{} {}", obstacle.op, place.empty() ? "" : " (" + place + ")",
                            obstacle.reason);
}

class Tripwire final : public Interceptor {
 public:
  explicit Tripwire(const Obstacle& obstacle) : obstacle_(obstacle) {}

  /// A node may have been given more dimensions than its op had.
  bool claims(const OpCall& call) const override {
    return call.op.name() == obstacle_.op &&
           call.results[0].layout.numel() == obstacle_.shape.product();
  }
  TensorList intercept(OpCall& /*call*/) override {
    is_tripped = true;
    fail_at(obstacle_, host().call_site());
  }

  bool is_tripped = false;

 private:
  const Obstacle& obstacle_;
};

}  // namespace

Ref Whole::add(Buffer::Kind kind, const Layout& layout, DType dtype, Device device) {
  const Ref ref{ir.add({kind, layout.numel() * itemsize(dtype), device, layout.shape, dtype}),
                dtype, layout};
  homes.push_back({{layout.numel(), layout.strides, {&layout, 1}}, ref});
  return ref;
}

Obstacle Obstacle::at(const Node& node, std::string reason) {
  Obstacle obstacle{node.name, outputs_of(node)[0].layout.shape, std::move(reason)};
  if (attributes_if<SoftmaxAttributes>(node) != nullptr ||
      attributes_if<LayerNormAttributes>(node) != nullptr) {
    obstacle.reducing_kernel = node.kernel->kernel_use().value().name;
  }
  return obstacle;
}

Whole Subject::trace(const std::vector<std::string>& decomposed) const {
  check_dtypes(examples);
  const NoGrad no_grad;
  graph::Script script = graph::capture(
      [&](const std::vector<Tensor>& inputs) {
        std::vector<Tensor> results = function(inputs);
        check_dtypes(results);
        // So that each is a result of the graph, even one that is an input or comes twice.
        for (Tensor& result : results) result = result.detach();
        return results;
      },
      examples, device);

  Whole whole{std::move(script.forward.ir), {}};
  graph::Ir& ir = whole.ir;
  Refs results;
  for (const size_t place : script.returned) {
    results.push_back(ir.results[script.outputs[place].index]);
  }
  ir.results = std::move(results);
  if (!decomposed.empty()) decompose_only(ir, decomposed);
  whole.homes.resize(ir.buffers.size());
  for (size_t i = 0; i < ir.inputs.size(); ++i) {
    const graph::Source& source = script.sources[script.forward.sources[i]];
    Whole::Home& home = whole.homes[ir.inputs[i].buffer];
    const bool is_argument = source.kind == graph::Source::Kind::Argument;
    PLAIT_CHECK_AS(NotImplementedError,
                   !home.input.defined() && (is_argument || source.tensor.defined()),
                   "tiled: expected a function that uses no gradients or optimizer, and writes no "
                   "weight that overlaps another");
    home.input = ir.inputs[i];
    if (is_argument) {
      home.argument = source.index;
    } else {
      // The tensor itself could get another shape or dtype.
      home.weight = source.tensor.detach();
    }
  }
  shield_inputs(whole);
  remove_dead_code(ir);
  for (const Node& node : ir.nodes) {
    if (!node.kernel) continue;
    if (node.kernel->is_random()) {
      refuse(Obstacle::at(node, "draws random numbers; for dropout, call eval() on the model"));
    }
    if (node.kernel->communicates()) refuse(Obstacle::at(node, "talks to other processes"));
  }
  find_axes(whole, *this);
  return whole;
}

void Subject::refuse(const Obstacle& obstacle) const {
  Tripwire tripwire(obstacle);
  try {
    const NoGrad no_grad;
    graph::capture(
        [&](const std::vector<Tensor>& inputs) {
          const Pushed watching(tripwire);
          return function(inputs);
        },
        examples, device);
  } catch (const std::exception&) {
    // Any other failure is that of a function which cannot run beneath an interceptor.
    if (tripwire.is_tripped) throw;
  }
  fail_at(obstacle, {});
}

}  // namespace plait::tiled

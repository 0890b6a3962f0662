#include "graph/dynamic/comparing.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "plait/autograd.h"
#include "plait/grad_mode.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/reduction.h"

namespace plait::graph {
namespace {

using Tensors = std::vector<Tensor>;

struct Interval {
  double least;
  double most;
};

Tensor random_tensor(const Signature& kind, Interval interval, uint64_t seed) {
  const DType widest = is_complex(kind.dtype) ? DType::Complex128 : DType::Float64;
  const Tensor values = empty(kind.shape, {widest, Device()});
  // Integers are 0, or else 0 or 1, which most tables have.
  if (!is_differentiable(kind.dtype)) interval = {0, interval.least < 0 ? 2.0 : 1.0};
  uniform_(values, interval.least, interval.most, Generator(seed));
  return (is_differentiable(kind.dtype) ? values : floor(values)).to(kind.dtype).to(kind.device);
}

/// One that returns all its outputs, takes no arguments, and shares nothing that it changes.
Script isolated(Script script, Interval interval) {
  for (size_t i = 0; i < script.forward.sources.size(); ++i) {
    Source& source = script.sources[script.forward.sources[i]];
    if (!script.forward.is_written[i] || source.kind != Source::Kind::Captured) continue;
    source.tensor = source.tensor.detach().clone().requires_grad_(source.tensor.requires_grad());
  }
  for (Source& source : script.sources) {
    source.reads_grad = false;
    if (source.kind == Source::Kind::Captured || source.kind == Source::Kind::Numbers) continue;
    const uint64_t seed = source.kind == Source::Kind::Argument ? source.index + 1 : 0;
    source.tensor = random_tensor(source.signature, interval, seed);
    source.tensor.requires_grad_(source.signature.requires_grad);
    source.kind = Source::Kind::Captured;
  }
  const Generator generator(0);
  for (Draw& draw : script.draws) draw.generator = generator;
  script.effects.clear();
  script.returned.resize(script.outputs.size());
  std::iota(script.returned.begin(), script.returned.end(), 0);
  return script;
}

/// All outputs, the gradients that they give, and the inputs that have been written.
Tensors trial_run(const Script& given, Interval interval) {
  const GradMode as_when_traced(given.backward != nullptr);
  const Trace trace(isolated(given, interval), std::make_shared<Workspace>());
  const Script& script = trace.script();
  const Trace::Binding binding = trace.bind({});
  PLAIT_CHECK(!binding.mismatch, "{}", binding.mismatch.value());
  Tensors results = trace.run(binding);
  if (script.backward) {
    Tensors outputs;
    Tensors weights;
    Tensors leaves;
    for (size_t i = 0; i < results.size(); ++i) {
      if (script.outputs[i].kind != Script::Output::Kind::Differentiable) continue;
      weights.push_back(random_tensor(Signature::of(outputs.emplace_back(results[i])), {-1, 1}, i));
    }
    for (const size_t i : script.backward->graph.sources) leaves.push_back(binding.sources[i]);
    const Tensors gradients = autograd::grad(outputs, leaves, weights);
    results.insert(results.end(), gradients.begin(), gradients.end());
  }
  for (size_t i = 0; i < binding.inputs.size(); ++i) {
    if (script.forward.is_written[i]) results.push_back(binding.inputs[i]);
  }
  return results;
}

bool is_close(const Tensor& a, const Tensor& b) {
  const NoGrad no_grad;
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (a.is_complex()) return is_close(view_as_real(a), view_as_real(b));
  if (is_float8(a.dtype())) return is_close(a.to(DType::Float16), b.to(DType::Float16));
  if (!a.is_floating_point() || a.numel() == 0) return equal(a, b);
  const double tolerance = itemsize(a.dtype()) < 4 ? 3e-2 : 1e-4;
  const auto largest = amax(abs(nan_to_num(a, 0, 0, 0))).item<double>();
  return allclose(a, b, 0, tolerance * largest, true);
}

bool is_copy(const Node& node) {
  if (node.loop)
    return node.loop->program.instructions.size() == 1 && node.loop->inputs.size() == 1;
  return node.name == "pad";
}

std::string names_in(const Script& script, bool with_copies) {
  std::string names;
  const auto add = [&](const Ir& ir) {
    for (const Node& node : ir.nodes) names += with_copies || !is_copy(node) ? node.name + " " : "";
  };
  add(script.forward.ir);
  if (script.backward) add(script.backward->graph.recorded.ir);
  return names;
}

}  // namespace

std::string ops_of(const Script& script) { return names_in(script, true); }

bool compute_the_same(const Script& first, const Script& second) {
  const auto agree = [&](Interval interval) -> std::optional<bool> {
    Tensors expected;
    try {
      expected = trial_run(first, interval);
      return std::ranges::equal(expected, trial_run(second, interval), is_close);
    } catch (const Error&) {
      return expected.empty() ? std::nullopt : std::optional(false);
    }
  };
  // Large and negative numbers tell more apart, but some ops refuse them.
  constexpr double kLarge = 30;
  const std::optional<bool> for_large = agree({-kLarge, kLarge});
  return for_large.value_or(true) && agree({for_large ? -1.0 : 0.0, 1}).value_or(false);
}

bool is_costly(const Script& script) {
  constexpr int64_t kMostBytes = int64_t{256} << 20;
  int64_t bytes = 0;
  for (const Buffer& buffer : script.forward.ir.buffers) {
    if (buffer.kind == Buffer::Kind::Temporary) bytes += std::min(buffer.bytes, kMostBytes);
  }
  return bytes >= kMostBytes;
}

bool differ_in_copies(const Script& first, const Script& second) {
  const auto shapes = [](const Script& script) {
    std::vector<Dims> found;
    for (const Ref& result : script.forward.ir.results) found.push_back(result.layout.shape);
    found.resize(found.size() - script.saved);
    return found;
  };
  return names_in(first, false) == names_in(second, false) && shapes(first) == shapes(second);
}

}  // namespace plait::graph

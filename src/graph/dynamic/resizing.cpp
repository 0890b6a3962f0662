#include "graph/dynamic/resizing.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "graph/ir_description.h"
#include "plait/grad_mode.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/reduction.h"

namespace plait::graph {
namespace {

using Tensors = std::vector<Tensor>;

constexpr const char* kOp = "trace with dynamic sizes";

/// What a script does beside running its graph. As text, it has to be the same at all sizes.
std::string outline_of(const Script& script) {
  std::string text = fmt::format("{} {}", script.draws.size(), fmt::join(script.returned, ","));
  for (const Script::Output& output : script.outputs) {
    text += fmt::format(" {}:{}", static_cast<int>(output.kind), output.index);
  }
  for (const Script::Effect& effect : script.effects) {
    text += fmt::format(" {}:{}:{}:{}", effect.source, effect.data.value_or(-1),
                        effect.grad.value_or(-1), effect.requires_grad.value_or(false));
  }
  return text;
}

/// The results that the function gives, and then the inputs that it has written.
Tensors trial_run(const Script& script, double least) {
  const Recorded& forward = script.forward;
  const Generator generator;
  Tensors inputs;
  for (size_t i = 0; i < forward.sources.size(); ++i) {
    PLAIT_CHECK(forward.overlaps[i].leader == i, "copies would not share memory");
    const Source& source = script.sources[forward.sources[i]];
    const Signature& kind = source.signature;
    if (source.kind == Source::Kind::Captured) {
      inputs.push_back(forward.is_written[i] ? source.tensor.clone() : source.tensor);
      continue;
    }
    Tensor values = empty(kind.shape, {DType::Float64, Device()});
    if (source.kind == Source::Kind::Numbers) {
      source.read({values.data_ptr_briefly<double>(), static_cast<size_t>(values.numel())});
    } else {
      generator.manual_seed(source.kind == Source::Kind::Argument ? source.index + 1 : 0);
      // Integers are 0 or 1, which most tables have.
      const bool is_real = is_differentiable(kind.dtype);
      uniform_(values, is_real ? least : 0, is_real ? 1 : 1 - least, generator);
      if (!is_real) values.copy_(floor(values));
    }
    if (is_complex(kind.dtype)) values = complex(values, 1 - values);
    inputs.push_back(values.to(kind.dtype).to(kind.device));
  }
  generator.manual_seed(0);
  std::vector<RandomStream> streams;
  while (streams.size() < script.draws.size()) streams.push_back(generator.next_stream());
  Workspace workspace;
  Tensors results = Executable(forward.ir).run(inputs, streams, workspace);
  results.resize(results.size() - script.saved);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (forward.is_written[i]) results.push_back(inputs[i]);
  }
  return results;
}

bool is_close(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (a.is_complex()) return is_close(view_as_real(a), view_as_real(b));
  if (is_float8(a.dtype())) return is_close(a.to(DType::Float16), b.to(DType::Float16));
  if (!a.is_floating_point() || a.numel() == 0) return equal(a, b);
  const double tolerance = itemsize(a.dtype()) < 4 ? 3e-2 : 1e-4;
  const auto largest = amax(abs(nan_to_num(a, 0, 0, 0))).item<double>();
  return allclose(a, b, 0, tolerance * largest, true);
}

}  // namespace

Checkpoint describe_script(const Script& script) {
  Checkpoint::List held;
  for (const size_t place : script.forward.sources) {
    const Source& source = script.sources[place];
    held.emplace_back(fmt::format("{} {} {} {}", place, static_cast<int>(source.kind), source.index,
                                  fmt::ptr(source.tensor.shared_impl().get())));
  }
  return Checkpoint::Dict{
      {"forward", describe_ir(script.forward.ir, kOp)},
      {"backward",
       script.backward ? describe_ir(script.backward->graph.recorded.ir, kOp) : Checkpoint()},
      {"held", std::move(held)},
      {"outline", outline_of(script)}};
}

Script resized(Script script, const Checkpoint& described, const Variables& variables,
               const Sizes& sizes) {
  Recorded& forward = script.forward;
  resize_ir(forward.ir, described.at("forward"));
  if (script.backward) {
    Backward backward = script.backward->graph;
    resize_ir(backward.recorded.ir, described.at("backward"));
    script.backward =
        std::make_shared<CompiledBackward>(std::move(backward), script.backward->workspace);
  }
  for (Source& source : script.sources) {
    if (source.kind != Source::Kind::Argument) continue;
    Signature& signature = source.signature;
    signature.shape =
        variables.shape_at(sizes, static_cast<int64_t>(source.index), signature.shape);
    signature.strides = Layout::contiguous(signature.shape).strides;
  }
  for (size_t i = 0; i < forward.sources.size(); ++i) {
    script.sources[forward.sources[i]].signature.strides = forward.ir.inputs[i].layout.strides;
  }
  return script;
}

bool compute_the_same(const Script& first, const Script& second) {
  if (outline_of(first) != outline_of(second)) return false;
  const NoGrad no_grad;
  // Negative numbers tell more apart, but some ops refuse them.
  for (const double least : {-1.0, 0.0}) {
    try {
      return std::ranges::equal(trial_run(first, least), trial_run(second, least), is_close);
    } catch (const Error&) {
      continue;
    }
  }
  return false;
}

}  // namespace plait::graph
